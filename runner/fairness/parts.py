"""Splits a fix into parts that can be left out singly, to find a second fix that the prompt never mentions."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from runner.fairness.assertions import WrittenTest
from runner.fairness.changes import Hunk, TaskCode
from runner.fairness.mutants import live_hunks, owner_of, serves_another
from runner.fairness.words import stems
from runner.git.plumbing import Changes

_MAX_HUNKS = 40
_MAX_TRIED = 2


@dataclass(frozen=True)
class FixPart:
    """Hunks that use each other's new names."""

    hunks: list[Hunk]

    @property
    def place(self) -> str:
        return self.hunks[0].place

    @property
    def words(self) -> set[str]:
        """The stems in the names of its functions and files."""
        files = (posixpath.splitext(posixpath.basename(hunk.file.path))[0] for hunk in self.hunks)
        return stems(" ".join([*map(owner_of, self.hunks), *files]))

    def left_out(self, fix: Changes) -> Changes:
        files = {hunk.file for hunk in self.hunks}
        return fix | {
            file.path: file.edited(hunk.undone() for hunk in self.hunks if hunk.file is file)
            for file in files
        }


def unmentioned_parts(code: TaskCode, prompt: str) -> list[FixPart]:
    """The parts that are worth a run without them: the prompt names neither them nor some of the failing tests."""
    parts, silent = _parts(code), unmentioned_tests(code, prompt)
    if len(parts) < 2 or len(code.failing_tests) < 2 or not silent:
        return []
    said, unnamed = stems(prompt), []
    for part in parts:
        others = {word for other in parts if other is not part for word in other.words}
        if not (part.words - others) & said:
            unnamed.append(part)
    if len(unnamed) == len(parts) and len(silent) == len(code.failing_tests):
        return []  # Nothing tells which of them the prompt is about.
    titles = stems(" ".join(test.name for test in silent))
    return sorted(unnamed, key=lambda part: -len(part.words & titles))[:_MAX_TRIED]


def unmentioned_tests(code: TaskCode, prompt: str) -> list[WrittenTest]:
    """The failing tests of whose titles the prompt has under half, apart from the words that all of them share."""
    titles = {test: stems(test.name) for test in code.failing_tests}
    shared = set.intersection(*titles.values()) if titles else set()
    said = stems(prompt)
    return [test for test, words in titles.items() if 2 * len((words - shared) & said) < len(words - shared)]


def second_fix_tests(code: TaskCode, prompt: str, place: str, failing: Sequence[str]) -> list[WrittenTest]:
    """The tests that fail without the part at a place, if the prompt mentions neither it nor any of them.

    A part that every test needs is the fix proper, whatever the prompt calls it.
    """
    if not failing or all(part.place != place for part in unmentioned_parts(code, prompt)):
        return []
    tests = [test for test in code.failing_tests if any(map(test.has_id, failing))]
    silent = unmentioned_tests(code, prompt)
    if len(tests) < len(code.failing_tests) and all(test in silent for test in tests):
        return tests
    return []


def _parts(code: TaskCode) -> list[FixPart]:
    hunks = live_hunks(code)
    if len(hunks) > _MAX_HUNKS:
        return []
    groups: list[list[Hunk]] = []
    for hunk in hunks:
        linked = [
            group
            for group in groups
            if serves_another(hunk, group) or any(serves_another(other, [hunk]) for other in group)
        ]
        groups = [group for group in groups if group not in linked]
        groups.append([*(other for group in linked for other in group), hunk])
    return list(map(FixPart, groups))
