"""A task's fix and hidden tests as hunks of tokens, and what its base already says."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from runner.ecosystems import ecosystem_of
from runner.ecosystems.paths import is_in_side_folder
from runner.ecosystems.project import Project
from runner.ecosystems.tokens import Token
from runner.fairness.assertions import Assertion, WrittenTest, assertions_in, excerpt, tests_in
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


_version = lru_cache(maxsize=16)(FileVersion)
"""Parsing is slow, and a review reads the same files several times."""


class FileChange:
    def __init__(self, path: str, old: bytes, new: Blob) -> None:
        self.path, self.mode = path, new.mode
        self.old, self.new = _version(path, old), _version(path, new.data)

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

    @cached_property
    def written_tests(self) -> list[WrittenTest]:
        return tests_in(self.new)

    @cached_property
    def assertions(self) -> list[Assertion]:
        return assertions_in(self.new, self.written_tests) if ecosystem_of(self.path) else []

    def edited(self, edits: Iterable[Edit]) -> Blob:
        text, limit = self.new.text, len(self.new.text)
        for start, end, replacement in sorted(set(edits), reverse=True):
            if end <= limit:
                text, limit = text[:start] + replacement + text[end:], start
        return Blob(self.mode, text.encode(errors="surrogateescape"))


class TaskCode:
    """All that a review reads, apart from the prompt."""

    def __init__(
        self,
        base: Project,
        fix: Changes,
        hidden: Changes,
        fail_to_pass: Sequence[str] = (),
        failures: Mapping[str, str] | None = None,
    ) -> None:
        self.base, self.fix, self.hidden, self.fail_to_pass = base, fix, hidden, fail_to_pass
        self.failures = failures or {}
        """What the fail-to-pass tests say on the base."""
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

    @cached_property
    def failing_tests(self) -> list[WrittenTest]:
        """The tests in the changed files that fail without the fix, as far as their ids show their names."""
        ids = "\n".join(self.fail_to_pass)
        return [test for file in self.tests for test in file.written_tests if test.has_id(ids)]

    @cached_property
    def new_assertions(self) -> list[Assertion]:
        """The added and changed assertions, without those that are known to pass on the base."""
        found: list[Assertion] = []
        for file in self.tests:
            lines = {token.line for token in file.added}
            found += [each for each in file.assertions if not lines.isdisjoint(each.lines)]
        failing = set(self.failing_tests)
        found = [each for each in found if not failing or each.test in failing]
        # What comes before a test's first failure has passed.
        first = {each.test: each.lines.start for each in reversed(found) if self.is_seen_to_fail(each)}
        return [each for each in found if each.lines.start >= first.get(each.test, 0)]

    def is_seen_to_fail(self, assertion: Assertion) -> bool:
        """Whether a failure of its test on the base quotes what an assertion expects."""
        test = assertion.test
        messages = (
            text for name, text in self.failures.items() if test and (test.has_id(name) or test.has_id(text))
        )
        return any(map(assertion.is_quoted_in, messages))

    @cached_property
    def expected(self) -> set[Token]:
        """The literals with which any assertion in the changed tests compares a result."""
        return {token for file in self.tests for each in file.assertions for token in each.expected}

    @cached_property
    def new_numbers(self) -> dict[str, tuple[FileChange, int]]:
        """Where the fix first has each number that its files did not have, apart from 0, 1 and 2."""
        old = {text for file in self.sources for text in file.old.numbers_in(file.old.tokens).values()}
        found: dict[str, tuple[FileChange, int]] = {}
        for file in self.sources:
            live = (token for token in file.added if not file.new.is_inert(token))
            for start, text in file.new.numbers_in(live).items():
                if text not in old and float(text.replace("_", "")) not in (0, 1, 2):
                    found.setdefault(text, (file, start))
        return found

    def excerpt(self, assertion: Assertion) -> str | None:
        """An assertion as a prompt can quote it, or None if it is too long."""
        return excerpt(assertion, next(file for file in self.tests if file.new is assertion.file).assertions)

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
