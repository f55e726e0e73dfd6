"""Takes index tokens out of what an installer wrote: out of files, their names, links and archives."""

import contextlib
import gzip
import mmap
import os
import shutil
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path

from runner.environments import archives
from runner.environments.tokens import Span, Tokens
from runner.formats.environment import Environment
from runner.host.files import partial_name, write_atomic


class _EveryFile:
    names_in_history = ()

    def opens(self, name: str) -> bool:
        return True

    def wants(self, name: str, head: bytes) -> bool:
        return True


def scrub_environment(environment: Environment, tokens: Tokens) -> None:
    """Leave no token in a new environment, in its lock files or in its record."""
    record = environment.manifest
    record.scrubbed = True
    if not tokens:
        return
    scrub_folder(environment.shared, tokens)
    scrub_folder(environment.generated, tokens)
    for lock in filter(Path.is_file, environment.locks.rglob("*")):
        write_atomic(lock, tokens.with_placeholders(lock.read_bytes()))
    generated = (_blanked_name(path, tokens) for path in record.generated)
    record.generated = [path for path in generated if os.path.lexists(environment.generated / path)]
    record.spec.packages = sorted(_blanked_name(name, tokens) for name in record.spec.packages)


def scrub_folder(folder: Path, tokens: Tokens) -> None:
    for path in _entries(folder):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            if (target := _blanked_name(os.readlink(path), tokens)) != os.readlink(path):
                path.unlink()
                path.symlink_to(target)
        elif stat.S_ISREG(mode):
            _scrub_file(path, tokens)
        if (name := _blanked_name(path.name, tokens)) != path.name and os.path.lexists(path):
            path.rename(path.with_name(name))


def holds_token(environment: Environment, tokens: Tokens) -> bool:
    """Whether a file that an agent could read has a password or a random word of the settings."""
    for folder in (environment.shared, environment.generated):
        for parent, _, names in os.walk(folder):
            files = (Path(parent, name) for name in names)
            if any(_file_holds_token(path, tokens) for path in files if stat.S_ISREG(path.lstat().st_mode)):
                return True
    return False


def _entries(folder: Path) -> Iterator[Path]:
    """All that lies in a folder, each subfolder after its contents. Any that is closed is opened to its owner."""
    _allow(folder, stat.S_IRWXU)
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(Path(entry.path))
        yield Path(entry.path)


def _allow(path: Path, rights: int) -> None:
    if (mode := stat.S_IMODE(path.lstat().st_mode)) & rights != rights:
        path.chmod(mode | rights)


def _scrub_file(path: Path, tokens: Tokens) -> None:
    _allow(path, stat.S_IRUSR)
    with _mapped(path) as data:
        kind = archives.archive_kind(data[: archives.HEAD_BYTES])
        spans = tokens.spans(data) if kind in (None, "tar") else []
    if spans:
        _blank(path, spans)
    if kind == "gzip":
        _scrub_compressed(path, tokens)
    # No other archive can be rewritten. One that holds a token is a cache, or else the tests show that it is missed.
    if kind and _file_holds_token(path, tokens):
        path.unlink()


def _blank(path: Path, spans: list[Span]) -> None:
    with _replacement(path) as copy:
        shutil.copyfile(path, copy)
        with copy.open("r+b") as file:
            for start, end in spans:
                file.seek(start)
                file.write(b"x" * (end - start))


def _scrub_compressed(path: Path, tokens: Tokens) -> None:
    """Yarn keeps the addresses of its packages in such a file, which it needs in order to run scripts."""
    try:
        with gzip.open(path) as file:
            data = file.read(archives.MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return
    if len(data) <= archives.MAX_FILE_BYTES and not archives.archive_kind(data) and tokens.spans(data):
        with _replacement(path) as copy:
            copy.write_bytes(gzip.compress(tokens.blanked(data), mtime=0))


@contextlib.contextmanager
def _replacement(path: Path) -> Iterator[Path]:
    """A new file that takes the place, mode and times of another, which may be a hard link into a cache."""
    yield (copy := partial_name(path))
    shutil.copystat(path, copy)
    copy.replace(path)


def _file_holds_token(path: Path, tokens: Tokens) -> bool:
    with _mapped(path) as data:
        if tokens.certainly_in(data):
            return True
        if not archives.archive_kind(data[: archives.HEAD_BYTES]):
            return False
    # What cannot be read whole is a package as it was published: an installer's own records are small and sound.
    with contextlib.suppress(archives.PastLimit, archives.Damaged):
        return any(tokens.certainly_in(data) for _, data in archives.read_members(str(path), _EveryFile()))
    return False


@contextlib.contextmanager
def _mapped(path: Path) -> Iterator[bytes | mmap.mmap]:
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size < 1 << 20:
            yield file.read()
        else:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                yield data


def _blanked_name(name: str, tokens: Tokens) -> str:
    return os.fsdecode(tokens.blanked(os.fsencode(name)))
