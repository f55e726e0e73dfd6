"""Searches what a candidate can read for a task's answer. It compares content, never version numbers."""

import contextlib
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.ecosystems import PACKAGE_FOLDERS, SUFFIX_FAMILIES, compiled_copies
from runner.leaks.code import code_lines, plain_lines, squeezed

_MAX_FILE_BYTES = 8 << 20
_MIN_LINE_BYTES = 16
"""A shorter line, spaces aside, could be anyone's."""
_MIN_BYTES_IN_ANY_FILE = 160
"""This much of an answer gives it away even in a file that is no copy of the one that it changes."""
_MIN_SIMILARITY = 0.3
_WINDOW = 3
_PROSE = re.compile(r"(\.(md|rst|txt|lock|adoc)|(^|/)[A-Z_-]+|-lock\.json)$")
_ARCHIVES = (".whl", ".zip", ".egg")

Listings = dict[tuple[Path, frozenset[str]], dict[str, list[str]]]
"""The files of each toolchain by name, which scans that follow one another can share."""


@dataclass(frozen=True)
class Answer:
    """What one changed file holds after the commit and did not before."""

    path: str
    lines: frozenset[bytes]
    """New lines that are long enough to tell."""
    windows: frozenset[bytes]
    """Each change with its neighbours, by which short lines and deletions are known."""
    body: frozenset[bytes]
    """All the file's lines of code, by which a copy of it is known."""
    written: frozenset[bytes]
    """The same lines with their comments, and the lines that hold only a comment."""


@dataclass(frozen=True)
class Leak:
    path: Path
    of: str
    whole: bool


def answer_of(path: str, before: bytes, after: bytes) -> Answer | None:
    if _PROSE.search(path) or b"\0" in after or len(after) > _MAX_FILE_BYTES:
        return None
    old, new = code_lines(path, before), code_lines(path, after)
    known = b"".join(old)
    lines = frozenset(
        line for line in set(new) - set(old) if len(line) >= _MIN_LINE_BYTES and line not in known
    )
    windows = frozenset(seam for seam in _windows(new) - _windows(old) if len(seam) >= _MIN_LINE_BYTES)
    return (
        Answer(path, lines, windows, frozenset(new), frozenset(plain_lines(after)))
        if lines or windows
        else None
    )


def may_be_a_copy(answer: Answer, lines: list[bytes]) -> bool:
    """Whether a file shares enough lines with the answer's for its comments to be worth taking out."""
    shared = answer.body.intersection(lines) | answer.written.intersection(lines)
    return sum(map(len, shared)) >= _MIN_SIMILARITY / 2 * sum(map(len, answer.body))


def share_held(answer: Answer, name: str, code: list[bytes]) -> float:
    """How much of the answer a file of that name gives away, from 0 to 1."""
    size = sum(map(len, answer.lines))
    shared = answer.body.intersection(code)
    similarity = sum(map(len, shared)) / sum(map(len, answer.body))
    long_lines = sum(len(line) >= _MIN_LINE_BYTES for line in shared)
    same_name = name == os.path.basename(answer.path)
    twin = len(answer.body) >= 2 and answer.body == set(code)
    if (long_lines >= 3 and similarity >= _MIN_SIMILARITY) or (same_name and similarity > 0.6) or twin:
        if size:
            return sum(map(len, answer.lines.intersection(code))) / size
        return len(answer.windows & _windows(code)) / len(answer.windows)
    if size < _MIN_BYTES_IN_ANY_FILE or not (long_lines or any(len(line) > 500 for line in code)):
        return 0
    # A bundle holds the code among much else, perhaps on one line.
    held = _characters_in(answer, b"".join(code))
    return held / size if held >= max(_MIN_BYTES_IN_ANY_FILE, size / 2) else 0


QUOTED_FIX = "prompt.md spells out most of the fix"
"""How a task records that `quoted_in` holds."""


def quoted_in(prompt: str, answers: Sequence[Answer]) -> bool:
    """Whether a prompt spells out most of the fix."""
    text = squeezed(prompt.encode()).replace(b"\n", b"")
    held = sum(_characters_in(answer, text) for answer in answers)
    return held > sum(len(line) for answer in answers for line in answer.lines) / 2


def scan(
    answers: Sequence[Answer],
    *,
    environment: Sequence[Path],
    toolchains: Sequence[Path],
    skip: frozenset[str] = frozenset(),
    listings: Listings | None = None,
) -> list[Leak]:
    """Find copies of the answers: in an environment by content, and in toolchains, which are large, by file name."""
    by_suffix: dict[str, list[Answer]] = {}
    by_name: dict[str, list[Answer]] = {}
    for answer in answers:
        suffix = _suffix(answer.path)
        for kin in next((family for family in SUFFIX_FAMILIES if suffix in family), {suffix}):
            by_suffix.setdefault(kin, []).append(answer)
        by_name.setdefault(os.path.basename(answer.path), []).append(answer)
    searches = [(path, by_suffix.get(_suffix(path), [])) for root in environment for path in _files(root)]
    for root in toolchains:
        for name, paths in _listing(root, skip, {} if listings is None else listings).items():
            if name in by_name or name.endswith(_ARCHIVES):
                searches += [(path, by_name.get(name, [])) for path in paths]
    leaks: dict[str, Leak] = {}
    for path, wanted in searches:
        for name, data, sought in _contents(path, wanted, by_name):
            lines = plain_lines(data)
            for answer in sought:
                code = code_lines(answer.path, data) if may_be_a_copy(answer, lines) else lines
                if path not in leaks and (share := share_held(answer, os.path.basename(name), code)):
                    leaks[path] = Leak(Path(path), answer.path, whole=share == 1)
    return [leaks[path] for path in sorted(leaks)]


def package_of(path: Path) -> Path:
    """The installed package that a file belongs to, or the file itself."""
    for folder in (path, *path.parents):
        home = folder.parent.parent if folder.parent.name.startswith("@") else folder.parent
        if home.name in PACKAGE_FOLDERS:
            return folder
    return path


def with_compiled(path: Path) -> list[Path]:
    """A file, and the bytecode that says the same."""
    return [path, *compiled_copies(path)]


def _windows(lines: list[bytes]) -> set[bytes]:
    return {b"\n".join(lines[start : start + _WINDOW]) for start in range(max(1, len(lines) - _WINDOW + 1))}


def _characters_in(answer: Answer, text: bytes) -> int:
    return sum(len(line) for line in answer.lines if line in text)


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1]


def _files(root: Path, skip: frozenset[str] = frozenset()) -> Iterator[str]:
    if root.is_file():
        yield str(root)
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != "__pycache__" and f"{folder}/{name}" not in skip]
        yield from (f"{folder}/{name}" for name in names)


def _listing(root: Path, skip: frozenset[str], listings: Listings) -> dict[str, list[str]]:
    key = root, frozenset(folder for folder in skip if folder.startswith(f"{root}/"))
    if key not in listings:
        listings[key] = {}
        for path in _files(*key):
            listings[key].setdefault(path.rpartition("/")[2], []).append(path)
    return listings[key]


def _contents(
    path: str, wanted: list[Answer], by_name: dict[str, list[Answer]]
) -> Iterator[tuple[str, bytes, list[Answer]]]:
    if not wanted and not path.endswith(_ARCHIVES):
        return
    # What the runner cannot open, the candidate cannot either.
    with contextlib.suppress(OSError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode):
            return
        if path.endswith(_ARCHIVES):
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    sought = by_name.get(os.path.basename(member.filename))
                    if sought and member.file_size <= _MAX_FILE_BYTES:
                        yield member.filename, archive.read(member), sought
        elif status.st_size <= _MAX_FILE_BYTES:
            yield path, Path(path).read_bytes(), wanted
