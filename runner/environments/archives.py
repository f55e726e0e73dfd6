"""Reads the files inside an archive of any kind that a package manager keeps. Its content tells its kind."""

import bz2
import contextlib
import gzip
import lzma
import os
import re
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any, Protocol

import zstandard

from runner.git import plumbing
from runner.host.files import is_disk_full
from runner.host.folders import cache_dir
from runner.host.programs import require_program

HEAD_BYTES = 512
"""How much of a file tells its kind."""
MAX_FILE_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 2 << 30
MAX_MEMBERS = 500_000
MAX_DEPTH = 8
"""A compressed tar file counts as two levels."""
_CHUNK_BYTES = 1 << 16
_MAX_BYTES_IN_MEMORY = 32 << 20

_SIGNATURES = {
    "tar": rb".{257}ustar|[^\0].{99}[0-7 ]{6}[0-7 \0]{2}.{40}[0-7 ]{6}[ \0]{2}[0-7\0]",
    "zip": rb"PK\x03\x04|#!.*\nPK\x03\x04",
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\0|\x5d\0\0..(?:\xff{8}|....\0{4})",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zlib": rb"\x78[\x01\x9c\xda]",
    "pip": rb"cc=\d,.{,16}\xa4body[\xc4-\xc6]",
    "git": rb"PACK\0\0\0[\x02\x03]",
    # 7-Zip, RAR, xar, Debian's and Red Hat's packages, cpio, LZ4, lzip, lzop and compress
    "other": rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|xar!\0|!<arch>\ndebian-binary|\xed\xab\xee\xdb"
    rb"|07070[127][0-9A-Fa-f]{70}|\x04\x22\x4d\x18|LZIP\x01|\x89LZO\0|\x1f\x9d[\x89-\x90]",
}
_KIND = re.compile(
    b"|".join(b"(?P<%s>%s)" % (kind.encode(), sign) for kind, sign in _SIGNATURES.items()), re.S
)
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
}
_READ_ERRORS = (
    OSError, EOFError, ValueError, OverflowError, RuntimeError, plumbing.GitError,
    tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError,
)  # fmt: skip

Member = tuple[str, bytes]
"""A file's name in its archive, and its content."""


class MemberFilter(Protocol):
    """Which files of an archive to read."""

    @property
    def names_in_history(self) -> Collection[str]:
        """Of a Git pack, every version of the files with these names is read."""

    def opens(self, name: str) -> bool:
        """Whether a file of this name could be wanted, or be an archive that is worth opening."""

    def wants(self, name: str, head: bytes) -> bool:
        """Whether to read a file that is no archive, given its first bytes."""


class PastLimit(Exception):
    """An archive is too large or too deeply nested to be read whole. The message says which."""


class Damaged(Exception):
    """A part of an archive cannot be read: it is cut short, corrupt or encrypted."""


def archive_kind(head: bytes) -> str | None:
    """The kind of archive or compression that starts with these bytes, if any."""
    found = _KIND.match(head)
    return found.lastgroup if found else None


def read_members(path: str, wanted: MemberFilter) -> Iterator[Member]:
    """The wanted files of an archive, and of the archives in it.

    Raises `PastLimit`, or `Damaged` once all that is readable has been given. Damage to an inner archive raises
    nothing, since packages hold broken archives for their own tests.
    """
    with open(path, "rb") as file:
        yield from _Reader(wanted).unpack(os.path.basename(path), file, 1)


class _Reader:
    """Reads one outermost archive, and counts all its levels against the same limits."""

    def __init__(self, wanted: MemberFilter) -> None:
        self._wanted = wanted
        self._scratch = str(cache_dir())
        self._bytes = 0
        self._members = 0

    def unpack(self, name: str, file: IO[bytes], depth: int) -> Iterator[Member]:
        if depth > MAX_DEPTH:
            raise PastLimit(f"it nests more than {MAX_DEPTH} levels deep")
        kind = archive_kind(head := file.read(HEAD_BYTES))
        file.seek(0)
        with _errors_as_damage():
            if kind == "tar":
                yield from self._tar(file, depth)
            elif kind == "zip":
                yield from self._zip(file, depth)
            elif kind == "git":
                yield from self._git_pack(file)
            elif kind == "pip":
                yield from self._content("", _cached_response(file, head), depth)
            elif kind == "zlib":
                # Its signature is so short that other files have it by chance.
                with contextlib.suppress(Damaged):
                    yield from self._content("", _inflated(file), depth)
            elif kind in _DECOMPRESSORS:
                inner = re.sub(r"\.(gz|bz2|xz|lzma|zst)$", "", name)
                yield from self._content(inner, _chunks(_DECOMPRESSORS[kind](file)), depth)
            else:
                yield from self._content("", _as_tar(file), depth)

    def _tar(self, file: IO[bytes], depth: int) -> Iterator[Member]:
        with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True) as archive:
            for member in archive:
                self._count(0, 1)
                if member.isfile() and self._wanted.opens(member.name):
                    content = archive.extractfile(member)
                    assert content
                    yield from self._content(member.name, _chunks(content), depth)

    def _zip(self, file: IO[bytes], depth: int) -> Iterator[Member]:
        try:
            with _errors_as_damage(), zipfile.ZipFile(file) as archive:
                for member in archive.infolist():
                    self._count(0, 1)
                    if not member.is_dir() and self._wanted.opens(member.filename):
                        with archive.open(member) as content:
                            yield from self._content(member.filename, _chunks(content), depth)
        except Damaged:  # bsdtar knows more methods of compression, and needs no table of contents.
            yield from self._content("", _as_tar(file), depth)

    def _git_pack(self, file: IO[bytes]) -> Iterator[Member]:
        if not self._wanted.names_in_history:
            return
        with tempfile.TemporaryDirectory(dir=cache_dir()) as folder:
            plumbing.init(git_dir := Path(folder))
            with (git_dir / "pack").open("wb") as copy:
                copy.writelines(_chunks(file))
            plumbing.git(git_dir, "index-pack", "--stdin", stdin=git_dir / "pack")
            listing = plumbing.git(git_dir, "cat-file", "--batch-all-objects", "--batch-check").splitlines()
            objects = [line.split() for line in listing]
            sizes = {object_id: int(size) for object_id, kind, size in objects if kind == b"blob"}
            commits = b"".join(object_id + b"\n" for object_id, kind, _ in objects if kind == b"commit")
            options = ("--objects", "--no-walk", "--missing=allow-any", "--stdin")
            for line in plumbing.git(git_dir, "rev-list", *options, stdin=commits).splitlines():
                object_id, _, path = line.partition(b" ")
                if (
                    object_id in sizes
                    and os.path.basename(os.fsdecode(path)) in self._wanted.names_in_history
                ):
                    self._count(sizes[object_id], 1)
                    _require_readable_size(sizes[object_id])
                    yield os.fsdecode(path), plumbing.git(git_dir, "cat-file", "blob", object_id.decode())

    def _content(self, name: str, chunks: Iterator[bytes], depth: int) -> Iterator[Member]:
        """One file of an archive if it is wanted, or its own files if it is an archive too."""
        damage = None
        with tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY, dir=self._scratch) as copy:
            head, is_archive = b"", None
            try:
                with _errors_as_damage():
                    for chunk in chunks:
                        self._count(copy.write(chunk), 0)
                        head += chunk[: HEAD_BYTES - len(head)]
                        if is_archive is None and len(head) == HEAD_BYTES:
                            is_archive = archive_kind(head) is not None
                            if not is_archive and not self._wanted.wants(name, head):
                                return
                        if is_archive is False:
                            _require_readable_size(copy.tell())
            except Damaged as error:
                damage = error
            copy.seek(0)
            if archive_kind(head):
                with contextlib.suppress(Damaged):
                    yield from self.unpack(name, copy, depth + 1)
            elif self._wanted.wants(name, head):
                yield name, copy.read()
        if damage:
            raise damage

    def _count(self, size: int, members: int) -> None:
        self._bytes += size
        self._members += members
        if self._bytes > MAX_UNPACKED_BYTES:
            raise PastLimit(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB")
        if self._members > MAX_MEMBERS:
            raise PastLimit(f"it holds over {MAX_MEMBERS:,} files")


def _require_readable_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise PastLimit(f"a file in it has over {MAX_FILE_BYTES >> 20} MiB")


@contextlib.contextmanager
def _errors_as_damage() -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        if is_disk_full(error):
            raise
        raise Damaged from error


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    # Unlike `read`, `read1` does not lose what it has decoded when it then meets damage.
    read = getattr(file, "read1", file.read)
    while chunk := read(_CHUNK_BYTES):
        yield chunk


def _inflated(file: IO[bytes]) -> Iterator[bytes]:
    """The data of a zlib stream. That is how Git keeps a loose object, whose header is left out."""
    inflater = zlib.decompressobj()
    header = re.compile(rb"\Ablob \d+\0")
    first = True
    while not inflater.eof and (data := inflater.unconsumed_tail or file.read(_CHUNK_BYTES)):
        chunk = inflater.decompress(data, _CHUNK_BYTES)
        yield header.sub(b"", chunk) if first else chunk
        first = False
    yield inflater.flush()


def _cached_response(file: IO[bytes], head: bytes) -> Iterator[bytes]:
    """The body of an HTTP response, which pip before 23.3 keeps inside a MessagePack record."""
    start = head.index(b"\xa4body") + len(b"\xa4body")
    width = 1 << (head[start] - 0xC4)
    file.seek(start + 1)
    left = int.from_bytes(file.read(width))
    while chunk := file.read(min(left, _CHUNK_BYTES)):
        left -= len(chunk)
        yield chunk


def _as_tar(file: IO[bytes]) -> Iterator[bytes]:
    """An archive as bsdtar rewrites it into a plain tar file."""
    file.seek(0)
    with tempfile.NamedTemporaryFile(dir=cache_dir()) as copy:
        copy.writelines(_chunks(file))
        copy.flush()
        argv = [str(require_program("bsdtar")), "-cf", "-", "--format", "pax", f"@{copy.name}"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as bsdtar:
            assert bsdtar.stdout
            yield from _chunks(bsdtar.stdout)
    if bsdtar.returncode != 0:
        raise Damaged
