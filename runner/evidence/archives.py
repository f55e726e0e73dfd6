"""One file for a task, a run or a sweep: a gzipped tar of plain files and folders, and nothing else.

The code that checks each member also writes it, so no second parser can read the archive differently.
"""

import contextlib
import gzip
import io
import os
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from runner.errors import BadInput
from runner.evidence.journal import scratch_journal
from runner.evidence.strays import is_stray
from runner.formats.task import ORIGIN
from runner.host.digests import content_digest, read_checked, write_checked
from runner.host.files import locked, new_folder, partial_name, remove, require_new
from runner.host.folders import cache_dir
from runner.host.log import cache_hit

MAX_MEMBERS = 500_000
MAX_DEPTH = 32
MAX_BYTES = 64 << 30
FREE_BYTES = 256 << 20
MAX_RATIO = 100
"""An archive may expand to FREE_BYTES plus this many times its own size."""

_GZIP = b"\x1f\x8b"
_BLOCK_BYTES = 4096
_CHUNK_BYTES = 64 << 10

_Parts = tuple[str, ...]


class _Unsafe(Exception):
    """Why an archive is refused."""


def is_archive(path: Path) -> bool:
    """Whether a file is an archive, by its content and not by its name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(512)
    return head.startswith(_GZIP) or head[257:263] in (b"ustar\0", b"ustar ")


def pack(folder: Path, file: Path) -> None:
    """Write `file` whole or not at all. The same content always gives the same bytes."""
    require_new(file)
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder.")
    if file.is_relative_to(folder):
        raise BadInput(f"The archive {file} would lie inside {folder}. Name a file outside it.")
    entries = list(_entries(folder, folder.name))
    cost = sum(member.size + _BLOCK_BYTES for _, member in entries)
    if len(entries) > MAX_MEMBERS or cost > MAX_BYTES:
        raise BadInput(f"{folder} passes the limit of {MAX_MEMBERS:,} files or {MAX_BYTES >> 30} GiB.")
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(file)
    try:
        _write(entries, partial, level=6)
        # The log of an agent that flooded its output shrinks so far that it would be refused as a bomb.
        if cost > _allowance(partial.stat().st_size):
            _write(entries, partial, level=0)
        require_new(file)
        partial.rename(file)
    finally:
        partial.unlink(missing_ok=True)


def unpack(file: Path, folder: Path) -> None:
    """Make `folder` from the archive, without its one top folder. Every member is checked first."""
    require_new(folder)
    try:
        with file.open("rb") as raw:
            names = {parts: member.isdir() for parts, member, _ in _members(raw)}
            if not names:
                raise _Unsafe("it is empty")
            # Apple's tar and Finder put files of their own beside the top folder.
            tops = {parts[0] for parts in names if not is_stray(parts[0])}
            skip = 1 if len(tops) == 1 and names.get(tuple(tops), True) else 0
            with new_folder(folder) as partial:
                for parts, member, archive in _members(raw):
                    if parts[0] in tops or not skip:
                        _extract(archive, member, partial.joinpath(*parts[skip:]))
    except _Unsafe as fault:
        raise BadInput(f"The archive {file} is refused: {fault}.") from None
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        raise BadInput(f"{file} is not a whole tar archive: {error}.") from None


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Path]:
    """The folder itself, or for an archive a fresh copy of its content that lasts as long as the block."""
    if not is_archive(path):
        yield path
        return
    with scratch_journal() as journal:
        unpack(path, journal.work / "unpacked")
        yield journal.work / "unpacked"


def cached(path: Path) -> Path:
    """The folder itself, or for an archive a lasting copy of its content, which a contract can name."""
    if not is_archive(path):
        return path
    folder = cache_dir("unpacked") / content_digest([path], cached=True)[:16]
    if not cache_hit("unpacked", path, _is_as_unpacked(folder)):
        with locked(folder.with_suffix(".lock")):
            if not _is_as_unpacked(folder):
                remove(folder)
                unpack(path, folder)
                write_checked(folder.with_suffix(".digest"), content_digest([folder], cached=False).encode())
    return folder


def _is_as_unpacked(folder: Path) -> bool:
    recorded = read_checked(folder.with_suffix(".digest"))
    return folder.is_dir() and recorded == content_digest([folder], cached=True).encode()


def _allowance(archive_bytes: int) -> int:
    return min(MAX_BYTES, FREE_BYTES + MAX_RATIO * archive_bytes)


def _entries(path: Path, name: str) -> Iterator[tuple[Path, tarfile.TarInfo]]:
    status, member = path.lstat(), tarfile.TarInfo(name)
    if name.count("/") >= MAX_DEPTH:
        raise BadInput(f"{path} lies more than {MAX_DEPTH} folders deep.")
    if stat.S_ISDIR(status.st_mode):
        member.type, member.mode = tarfile.DIRTYPE, 0o700 if path.name == "private" else 0o755
        yield path, member
        for child in sorted(path.iterdir()):
            if not is_stray(child.name):
                yield from _entries(child, f"{name}/{child.name}")
    elif not stat.S_ISREG(status.st_mode):
        raise BadInput(f"{path} is a link or a special file; an archive holds only plain files.")
    elif not name.endswith(f"/{ORIGIN}"):
        member.size = status.st_size
        yield path, member


def _write(entries: list[tuple[Path, tarfile.TarInfo]], file: Path, level: int) -> None:
    with (
        file.open("wb") as raw,
        gzip.GzipFile("", "wb", level, raw, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        for path, member in entries:
            with path.open("rb") if member.isreg() else contextlib.nullcontext() as content:
                archive.addfile(member, content)


class _Metered:
    """Bounds what tarfile reads by itself: it would load a header of any length into memory."""

    def __init__(self, stream: io.BufferedIOBase, allowance: int) -> None:
        self._stream, self._allowance = stream, allowance
        self.seek, self.tell = stream.seek, stream.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _CHUNK_BYTES:
            raise _Unsafe("it has an oversized header")
        if self.tell() > self._allowance:
            raise _Unsafe(f"it expands to more than {self._allowance:,} bytes")
        return self._stream.read(size)


def _members(raw: io.BufferedReader) -> Iterator[tuple[_Parts, tarfile.TarInfo, tarfile.TarFile]]:
    allowance = _allowance(os.fstat(raw.fileno()).st_size)
    raw.seek(0)
    stream = _Metered(gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw, allowance)
    is_folder: dict[_Parts, bool] = {}
    cost = 0
    with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:") as archive:
        for count, member in enumerate(archive, 1):
            parts = _checked(member)
            _claim(is_folder, parts, member)
            cost += member.size
            if max(count, len(is_folder)) > MAX_MEMBERS + 1:
                raise _Unsafe(f"it has more than {MAX_MEMBERS:,} members")
            if cost + _BLOCK_BYTES * (len(is_folder) - 1) > allowance:
                raise _Unsafe(f"it expands to more than {allowance:,} bytes")
            if parts:
                yield parts, member, archive
    # tarfile takes a damaged header for the end. Reading on finds that, and checks gzip's own sum.
    stream.seek(archive.offset)
    while rest := stream.read(_CHUNK_BYTES):
        if rest.strip(b"\0"):
            raise _Unsafe("it has data after its last member")


def _checked(member: tarfile.TarInfo) -> _Parts:
    name = member.name
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if name.startswith("/"):
        raise _Unsafe(f"{name[:200]!r} is an absolute path")
    if ".." in parts:
        raise _Unsafe(f"{name[:200]!r} leads out of its folder")
    if member.issym() or member.islnk():
        raise _Unsafe(f"{name[:200]!r} is a link")
    if not (member.isdir() or member.isreg()) or member.issparse() or member.size < 0:
        raise _Unsafe(f"{name[:200]!r} is neither a plain file nor a folder")
    if "\0" in name or len(parts) > MAX_DEPTH or len(os.fsencode(name)) > 700:
        raise _Unsafe(f"the name {name[:200]!r} is too long or holds a NUL")
    return parts


def _claim(is_folder: dict[_Parts, bool], parts: _Parts, member: tarfile.TarInfo) -> None:
    """Record a member's name, and refuse one that repeats, unless it is a folder."""
    for depth in range(len(parts) + 1):
        folder = depth < len(parts) or member.isdir()
        known = is_folder.get(parts[:depth])
        if (known is not None and not (known and folder)) or not (depth or folder):
            raise _Unsafe(f"{member.name[:200]!r} collides with another member")
        is_folder[parts[:depth]] = folder


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    if member.isdir():
        path.mkdir(0o700 if path.name == "private" else 0o777, parents=True, exist_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    content = archive.extractfile(member)
    assert content is not None
    with path.open("xb") as file:
        shutil.copyfileobj(content, file, _CHUNK_BYTES // 2)
