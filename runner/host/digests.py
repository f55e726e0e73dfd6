"""SHA-256 of files and trees, with a cache that notices any change of inode or ctime."""

import hashlib
import os
import stat
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runner.host.files import write_atomic
from runner.host.folders import cache_dir
from runner.host.log import cache_hit

# A file changed this recently could change again within one tick of a coarse file-system clock.
_SETTLE_NS = 2_000_000_000
_WORTH_THREADS_BYTES = 32 << 20


def file_sha256(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_checked(path: Path, data: bytes) -> None:
    """Write a record of the cache, with the digest by which `read_checked` notices damage."""
    write_atomic(path, hashlib.sha256(data).digest() + data)


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` wrote. None if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None


def content_digest(roots: Sequence[Path], *, cached: bool) -> str:
    """The digest of files and trees, wherever they lie. For a single file it is that file's SHA-256."""
    entries = [entry for index, root in enumerate(roots) for entry in _walk(str(index), os.fspath(root))]
    if not cached:
        return _digest(entries)
    states = [
        (n, s.st_dev, s.st_ino, s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for n, _, s in entries
    ]
    fingerprint = hashlib.sha256(repr(states).encode()).hexdigest()
    note = cache_dir("digests") / hashlib.sha256(b"\0".join(map(os.fsencode, roots))).hexdigest()
    seen, _, digest = (read_checked(note) or b"").decode().partition(" ")
    if cache_hit("digests", roots[0], seen == fingerprint):
        return digest
    settled = time.time_ns() - _SETTLE_NS
    digest = _digest(entries)
    if all(status.st_ctime_ns < settled for _, _, status in entries):
        write_checked(note, f"{fingerprint} {digest}".encode())
    return digest


_Entry = tuple[str, str, os.stat_result]


def _walk(name: str, path: str) -> Iterator[_Entry]:
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        for child in sorted(os.listdir(path)):
            yield from _walk(f"{name}/{child}", f"{path}/{child}")
    else:
        yield name, path, status


def _digest(entries: list[_Entry]) -> str:
    if len(entries) == 1 and "/" not in entries[0][0]:
        return _entry_digest(entries[0])
    if sum(status.st_size for _, _, status in entries) > _WORTH_THREADS_BYTES:
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            digests = list(pool.map(_entry_digest, entries))
    else:
        digests = [_entry_digest(entry) for entry in entries]
    lines = (f"{digest} {name}\0" for (name, _, _), digest in zip(entries, digests, strict=True))
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


def _entry_digest(entry: _Entry) -> str:
    _, path, status = entry
    if stat.S_ISREG(status.st_mode):
        return file_sha256(path)
    kind = f"link {os.readlink(path)}" if stat.S_ISLNK(status.st_mode) else "special"
    return hashlib.sha256(os.fsencode(kind)).hexdigest()
