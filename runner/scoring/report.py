"""The outcome of each test in a run, whatever the report's format."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from runner.formats.task import Outcome as Outcome

Row = tuple[str, Outcome]

NO_TESTS = "it lists no test"
MAX_REPORT_BYTES = 64 << 20
MAX_DEPTH = 64
MAX_ID_CHARACTERS = 256 << 20
"""All ids together. A long group name is repeated in each of its ids, so a small report could fill memory."""


@dataclass(frozen=True)
class Report:
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """Empty when there is a problem, so that an unusable report can never count as passing."""
    problem: str | None = None
    partial: dict[str, Outcome] = field(default_factory=dict)
    """What a report said before a run broke off. It describes a base tree and judges no candidate."""


def report_of(rows: Iterable[Row], problem: str | None = None) -> Report:
    outcomes: dict[str, Outcome] = {}
    capacity = MAX_ID_CHARACTERS
    names = UniqueNames()
    for name, outcome in rows:
        capacity -= len(name)
        if capacity < 0:
            return Report(problem=f"its test ids are longer than {MAX_ID_CHARACTERS:,} characters in all")
        outcomes[names.unique(name)] = outcome
    if problem is None and not outcomes:
        problem = NO_TESTS
    return Report(problem=problem, partial=outcomes) if problem else Report(outcomes)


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
