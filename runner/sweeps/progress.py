"""A sweep's progress, its time left, and its streaks of stops."""

import time
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from runner.formats.base import Record
from runner.workers.requests import Fault, WorkReply

State = Literal["running", "done", "paused", "interrupted"]


class OutcomeCounts(Record):
    accepted: int = 0
    rejected: int = 0
    stopped: int = 0
    cost_usd: float | None = None
    """Of the attempts whose cost is known."""


class Summary(OutcomeCounts):
    """`planned` is the sum of the three outcomes, `spent_elsewhere`, `skipped` and `remaining`."""

    state: State = "running"
    planned: int
    """With the replacements."""
    replaced: int = 0
    """Stopped attempts that have, or are to have, one of the plan's replacements."""
    cut_short: int = 0
    """Attempts that the cap stopped. Each is made again, and uses none of the plan's replacements."""
    spent_elsewhere: int = 0
    """The ledger has them, but this folder does not."""
    skipped: int = 0
    """Attempts that are not to be made: their task failed calibration, their agent is retired, or none is needed."""
    remaining: int
    seconds_left: int | None = None
    stops: dict[str, int] = Field(default_factory=dict)
    """By code."""
    agents: dict[str, OutcomeCounts] = Field(default_factory=dict)
    failed_calibration: dict[str, list[str]] = Field(default_factory=dict)
    """The surprises, by task."""
    cause: Fault | None = None
    """Why it paused."""

    def add_replacement(self, *, for_cap: bool) -> None:
        if for_cap:
            self.cut_short += 1
        else:
            self.replaced += 1
        self.planned += 1
        self.remaining += 1

    def add(self, agent: str, reply: WorkReply) -> None:
        assert reply.outcome is not None
        self.remaining -= 1
        for counts in (self, self.agents[agent]):
            setattr(counts, reply.outcome, getattr(counts, reply.outcome) + 1)
            if reply.cost_usd is not None:
                counts.cost_usd = round((counts.cost_usd or 0) + reply.cost_usd, 9)
        if reply.fault:
            self.stops[reply.fault.code] = self.stops.get(reply.fault.code, 0) + 1


class TimeEstimate:
    """Estimates the time left from the attempts that this process has seen end."""

    def __init__(self) -> None:
        self._began: float | None = None
        self._ended = 0

    def begin(self) -> None:
        self._began = self._began or time.monotonic()

    def end(self, remaining: int) -> int:
        assert self._began is not None
        self._ended += 1
        return round((time.monotonic() - self._began) / self._ended * remaining)


class Streaks:
    """Runs of stops with one code.

    Each agent, server and worker has its own, or a healthy one's verdicts would hide a dead one's stops.
    """

    def __init__(self) -> None:
        self._streaks: dict[str, tuple[str | None, int]] = {}

    def add(self, scopes: Sequence[str], code: str | None) -> int:
        """Record a stop, or with None a verdict. Returns the longest streak that it is part of."""
        for scope in scopes:
            last, length = self._streaks.get(scope, (None, 0))
            if code is None:
                self._streaks[scope] = (None, 0)
            else:
                self._streaks[scope] = (code, length + 1 if code == last else 1)
        return max(self._streaks[scope][1] for scope in scopes)
