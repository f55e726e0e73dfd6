"""Tells whether two tasks are one fix: a commit and its merge, a rebased or cherry-picked commit, or an edited copy.

Counting a fix twice makes a comparison look surer than it is. Merging two fixes only wastes a task, but no single
likeness is enough for that: projects repeat subjects, one-line changes and the shape of their tests.
"""

import contextlib
import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from runner.errors import BadInput
from runner.formats import task as names
from runner.tasks.folder import Task, read_task

_MOST, _HALF = 0.8, 0.5
_FILE = re.compile(rb'^diff --git "?a/(.*?)"? "?b/.*$', re.MULTILINE)
_HUNK = re.compile(rb"^@@ -(\d+).*$", re.MULTILINE)
_BINARY = re.compile(rb"^index \w+\.\.(\w+).*\nGIT binary patch", re.MULTILINE)
_WORD = re.compile(rb"[\w\x80-\xff]")
_PROSE = re.compile(rb"\.(md|rst|adoc)$|(^|/)(change(s|log)|history|news|authors)(\.txt)?$", re.IGNORECASE)
_PULL_REQUEST = re.compile(r"\s*\(#\d+\)")

Line = tuple[bytes, bytes]
"""A path, and a line that was added to it or removed from it, with its sign."""


@dataclass(frozen=True)
class PatchEdits:
    """What a patch changes."""

    lines: set[Line] = field(default_factory=set)
    hunks: dict[Line, int] = field(default_factory=dict)
    """Each path and whole hunk, context included, with the number of the line at which it starts."""

    @cached_property
    def paths(self) -> set[bytes]:
        return {path for path, _ in self.hunks}

    @cached_property
    def file_names(self) -> set[bytes]:
        return {path.rpartition(b"/")[2] for path in self.paths}

    @cached_property
    def texts(self) -> set[bytes]:
        return {text for _, text in self.lines}


@dataclass(frozen=True)
class Fix:
    repository: str
    commit: str | None
    subject: str
    source: PatchEdits
    tests: PatchEdits
    fail_to_pass: set[str]


def patch_edits(patch: bytes, *, with_prose: bool = True) -> PatchEdits:
    """The edits of a patch that Git wrote. Prose such as a changelog is often all that copies of a fix differ in."""
    edits = PatchEdits()
    for path, diff in _sections(_FILE, patch):
        if not with_prose and _PROSE.search(path):
            continue
        if binary := _BINARY.search(diff):
            edits.lines.add((path, binary[1]))
            edits.hunks[path, binary[1]] = 0
        for start, hunk in _sections(_HUNK, diff):
            lines = [_plain(line) for line in hunk.split(b"\n") if line]
            edits.hunks[path, b"\n".join(lines)] = int(start)
            added, removed = ({line[1:] for line in lines if line[:1] == sign} for sign in (b"+", b"-"))
            for sign, texts in ((b"+", added - removed), (b"-", removed - added)):
                edits.lines.update((path, sign + text) for text in texts if _WORD.search(text))
    return edits


def fix_of(task: Task) -> Fix:
    reference, source = task.reference_patch(), task.spec.source
    code = patch_edits(reference, with_prose=False)
    return Fix(
        repository=source.repository,
        commit=source.commit,
        subject=_PULL_REQUEST.sub("", task.spec.title).casefold(),
        source=code if code.hunks else patch_edits(reference),
        tests=patch_edits((task.path / names.HIDDEN_TESTS).read_bytes()),
        fail_to_pass=set(task.required().fail_to_pass),
    )


def read_fixes(folders: Iterable[Path]) -> dict[str, Fix]:
    """The fixes of the tasks in these folders, by the task's digest. One that cannot be read is passed over."""
    fixes = {}
    for folder in folders:
        with contextlib.suppress(BadInput, OSError):
            task = read_task(folder)
            fixes[task.spec.digest] = fix_of(task)
    return fixes


def is_same_fix(one: Fix, other: Fix) -> bool:
    if one.repository != other.repository and (one.commit is None or one.commit != other.commit):
        return False
    same_test_fails = not one.fail_to_pass.isdisjoint(other.fail_to_pass)
    same_tests = same_test_fails and _likeness(one.tests.lines, other.tests.lines) >= _MOST
    same_subject = bool(one.subject) and one.subject == other.subject
    if one.source.paths.isdisjoint(other.source.paths):
        # The file was moved, as it may be on an older branch.
        same_name = not one.source.file_names.isdisjoint(other.source.file_names)
        return same_tests and (same_name or _overlap(one.source.texts, other.source.texts) >= _MOST)
    if same_tests:
        return True  # The fix itself may have been written anew.
    source = _overlap(one.source.lines, other.source.lines)
    tests = _overlap(one.tests.texts, other.tests.texts)
    if _overlap(one.source.hunks.keys(), other.source.hunks.keys()) >= _MOST:
        # A file may hold the same few lines twice, and each copy be mended by a commit of its own.
        same_place = not one.source.hunks.items().isdisjoint(other.source.hunks.items())
        if same_place or tests >= _MOST or (same_test_fails and same_subject):
            return True
    if not same_test_fails:
        return same_subject and source >= _HALF and tests >= _MOST
    if same_subject:
        return source > 0 and tests >= _HALF
    return min(source, tests) >= _HALF and max(source, tests) >= _MOST


def is_contained(fix: Fix, commit: PatchEdits) -> bool:
    """Whether a commit makes the whole of a fix and of its tests, so that freezing it would give a second copy."""
    if not (fix.source.hunks and fix.tests.lines):
        return False
    return fix.source.hunks.keys() <= commit.hunks.keys() and fix.tests.lines <= commit.lines


def first_copies(fixes: Mapping[str, Fix]) -> dict[str, str]:
    """For each key, the key of the task that stands for its fix, which is its own unless it is a copy.

    A task is compared only with those that stand for a fix, and the smallest come first. So a merge of two fixes
    joins one of them, and never joins them to each other.
    """
    standing: list[str] = []
    first = {}
    for key in sorted(fixes, key=lambda each: len(fixes[each].source.lines) + len(fixes[each].tests.lines)):
        first[key] = next((other for other in standing if is_same_fix(fixes[key], fixes[other])), key)
        if first[key] == key:
            standing.append(key)
    return first


def _plain(line: bytes) -> bytes:
    """A line of a hunk with its sign, and without what a formatter changes: white space and the kind of quotes."""
    return line[:1] + b"".join(line[1:].split()).replace(b"'", b'"')


def _sections(header: re.Pattern[bytes], text: bytes) -> Iterable[tuple[bytes, bytes]]:
    """What each header captures, and the text from there to the next header."""
    parts = header.split(text)
    return zip(parts[1::2], parts[2::2], strict=True)


def _overlap(one: Set[object], other: Set[object]) -> float:
    """The share of the smaller set that the larger holds."""
    return len(one & other) / max(1, min(len(one), len(other)))


def _likeness(one: Set[object], other: Set[object]) -> float:
    """The share of the larger set that the smaller holds."""
    return len(one & other) / max(1, len(one), len(other))
