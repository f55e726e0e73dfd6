"""A task's fix and hidden tests as hunks of tokens, and what its base already says."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from runner.ecosystems import ecosystem_of
from runner.ecosystems.paths import is_in_side_folder
from runner.ecosystems.project import Project
from runner.ecosystems.tokens import Token
from runner.fairness.versions import FileVersion
from runner.git.plumbing import LINK, Blob, Changes

MAX_FILE_BYTES = 512 << 10
MAX_FILES = 100


Edit = tuple[int, int, str]
"""The start and end of a piece of a text, and what takes its place."""


@dataclass(frozen=True, eq=False)
class Hunk:
    file: "FileChange"
    old: range
    new: range
    """Lines, from 0."""

    @property
    def old_span(self) -> range:
        return self.file.old.span_of(self.old)

    @property
    def new_span(self) -> range:
        return self.file.new.span_of(self.new)

    @cached_property
    def removed(self) -> list[Token]:
        return self.file.old.tokens_in(self.old_span)

    @cached_property
    def added(self) -> list[Token]:
        return self.file.new.tokens_in(self.new_span)

    @property
    def place(self) -> str:
        return f"{self.file.path}:{(self.added[0].line if self.added else self.new.start) + 1}"

    def undone(self) -> Edit:
        return (
            self.new_span.start,
            self.new_span.stop,
            self.file.old.text[self.old_span.start : self.old_span.stop],
        )


class FileChange:
    def __init__(self, path: str, old: bytes, new: Blob) -> None:
        self.path, self.mode = path, new.mode
        self.old, self.new = FileVersion(path, old), FileVersion(path, new.data)

    @cached_property
    def hunks(self) -> list[Hunk]:
        """Changes with no word between them are one hunk."""
        found: list[Hunk] = []
        for tag, a, b, c, d in difflib.SequenceMatcher(None, self.old.lines, self.new.lines).get_opcodes():
            if tag == "equal":
                continue
            if found and not re.search(r"\w", "".join(self.new.lines[found[-1].new.stop : c])):
                last = found.pop()
                a, c = last.old.start, last.new.start
            found.append(Hunk(self, range(a, b), range(c, d)))
        return found

    @cached_property
    def added(self) -> list[Token]:
        return [token for hunk in self.hunks for token in hunk.added]

    def edited(self, edits: Iterable[Edit]) -> Blob:
        text, limit = self.new.text, len(self.new.text)
        for start, end, replacement in sorted(set(edits), reverse=True):
            if end <= limit:
                text, limit = text[:start] + replacement + text[end:], start
        return Blob(self.mode, text.encode(errors="surrogateescape"))


class TaskCode:
    """All that a review reads, apart from the prompt."""

    def __init__(self, base: Project, fix: Changes, hidden: Changes) -> None:
        self.base, self.fix, self.hidden = base, fix, hidden
        self.unread: list[str] = []
        """Files that are too large or too many."""
        product = [path for path in fix if ecosystem_of(path) and not is_in_side_folder(path)]
        self.sources = self._read(product or list(filter(ecosystem_of, fix)), fix)
        self.tests = self._read(sorted(hidden, key=lambda path: not ecosystem_of(path)), hidden)

    @cached_property
    def hunks(self) -> list[Hunk]:
        return [hunk for file in self.sources for hunk in file.hunks if hunk.added or hunk.removed]

    @cached_property
    def test_words(self) -> set[str]:
        """The words of the lines that the hidden tests add."""
        tokens = (token for file in self.tests for token in file.added)
        return {word for token in tokens for word in re.findall(r"\w+", token.text)}

    def in_base(self, patterns: Mapping[str, str]) -> set[str]:
        """The patterns that match in a file of the base. Each maps to a word that every match holds."""
        left = {pattern: word.encode(errors="surrogateescape") for pattern, word in patterns.items()}
        if not left:
            return set()
        for data in self._base_files():
            if likely := [pattern for pattern, word in left.items() if word in data]:
                text = data.decode(errors="surrogateescape")
                for pattern in likely:
                    if re.search(pattern, text):
                        del left[pattern]
            if not left:
                break
        return patterns.keys() - left.keys()

    def _base_files(self) -> Iterator[bytes]:
        """The changed ones first, since they are the likeliest to end a search."""
        for path in sorted(
            self.base.paths, key=lambda path: path not in self.fix and path not in self.hidden
        ):
            if b"\0" not in (data := self.base.read(path)):
                yield data

    def _read(self, paths: list[str], changes: Changes) -> list[FileChange]:
        files: list[FileChange] = []
        for path in paths:
            blob = changes[path]
            if blob is None or blob.mode == LINK or b"\0" in blob.data:
                continue
            old = self.base.read(path) if path in self.base.paths else b""
            if max(len(old), len(blob.data)) > MAX_FILE_BYTES or len(files) >= MAX_FILES:
                self.unread.append(path)
            else:
                files.append(FileChange(path, old, blob))
        return files
