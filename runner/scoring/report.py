"""The outcome of each test in a run, whatever the report's format."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.formats.task import TestOutcome as TestOutcome

NO_TESTS = "it lists no test"
MAX_REPORT_BYTES = 64 << 20
MAX_DEPTH = 64
MAX_ID_CHARACTERS = 256 << 20
"""All ids together. A long group name is repeated in each of its ids, so a small report could fill memory."""


class ListedTest(NamedTuple):
    """One test as a report lists it. Its name may not be unique."""

    name: str
    outcome: TestOutcome
    message: str = ""


@dataclass(frozen=True)
class SuiteReport:
    outcomes: dict[str, TestOutcome] = field(default_factory=dict)
    """Empty when there is a problem, so that an unusable report can never count as passing."""
    problem: str | None = None
    partial: dict[str, TestOutcome] = field(default_factory=dict)
    """What a report said before a run broke off. It describes a base tree and judges no candidate."""
    should_fail: frozenset[str] = frozenset()
    """The tests that pass by failing, where the report tells."""
    messages: dict[str, str] = field(default_factory=dict)
    """What the tests that did not pass said, if the reader was asked for that."""


def report_of(rows: Iterable[ListedTest], problem: str | None = None) -> SuiteReport:
    outcomes: dict[str, TestOutcome] = {}
    messages: dict[str, str] = {}
    capacity = MAX_ID_CHARACTERS
    names = UniqueNames()
    for name, outcome, message in rows:
        capacity -= len(name)
        if capacity < 0:
            return SuiteReport(
                problem=f"its test ids are longer than {MAX_ID_CHARACTERS:,} characters in all"
            )
        test = names.unique(name)
        outcomes[test] = outcome
        if message:
            messages[test] = message
    if problem is None and not outcomes:
        problem = NO_TESTS
    if problem:
        return SuiteReport(problem=problem, partial=outcomes, messages=messages)
    return SuiteReport(outcomes, messages=messages)


class UniqueNames:
    """Numbers repeated names in order: `name`, `name #2`, `name #3`."""

    def __init__(self) -> None:
        self._last: dict[str, int] = {}

    def unique(self, name: str) -> str:
        chosen = name
        while chosen in self._last:
            self._last[name] += 1
            chosen = f"{name} #{self._last[name]}"
        self._last[chosen] = 1
        return chosen
