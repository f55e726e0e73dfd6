"""The measures on which agents are compared. A new one is a row of `MEASURES`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from runner.formats.text import dollars
from runner.reports.model import RunRow
from runner.reports.wording import duration, percent

_FULL_SCORE = math.log(1.5)
"""A task on which one agent used half as much again counts in full, and a runaway counts no more than that."""


@dataclass(frozen=True)
class Scale:
    """How the values of two agents at one task become a score."""

    kind: Literal["difference", "ratio"]
    lead: Callable[[float, float], float]
    """How far the first value is ahead of the second."""
    score: Callable[[float, float], float]
    """From a lead and a supposed true lead, a score of -1 or more whose mean is 0 if that is the truth."""
    widest: float
    """No interval of the lead reaches further from 0."""


def _log_saving(first: float, second: float) -> float:
    if first == second:
        return 0.0
    if not first or not second:
        return math.copysign(math.inf, second - first)
    return math.log(second / first)


SHARE = Scale(
    kind="difference",
    lead=lambda first, second: first - second,
    score=lambda lead, supposed: (lead - supposed) / (1 + supposed),
    widest=1.0,
)
"""For values from 0 to 1, of which more is better."""
AMOUNT = Scale(
    kind="ratio",
    lead=_log_saving,
    score=lambda lead, supposed: max(-1.0, min(1.0, (lead - supposed) / _FULL_SCORE)),
    widest=math.log(100_000),
)
"""For values of 0 or more, of which less is better."""


@dataclass(frozen=True)
class Measure:
    name: str
    scale: Scale
    value: Callable[[RunRow], float | None]
    """None where the run does not have it."""
    weight: int
    """Its part of the chance of a false finding, against the others' weights."""
    claim: str
    """What stands between the names of the winner and the loser."""
    show: Callable[[float], str]


def _if_accepted(value: Callable[[RunRow], float | None]) -> Callable[[RunRow], float | None]:
    """The value for accepted patches alone, since one that fixes nothing is easily small and clean."""
    return lambda run: value(run) if run.outcome == "accepted" else None


ACCEPTANCE = Measure(
    name="acceptance",
    scale=SHARE,
    value=lambda run: float(run.outcome == "accepted"),
    weight=60,
    claim="is accepted more often than",
    show=percent,
)
COST = Measure(
    name="cost",
    scale=AMOUNT,
    value=lambda run: run.estimated_cost_usd if run.cost_usd is None else run.cost_usd,
    weight=30,
    claim="costs less than",
    show=dollars,
)
TOKENS = Measure(
    name="tokens",
    scale=AMOUNT,
    value=lambda run: run.input_tokens + run.output_tokens or None,
    weight=2,
    claim="uses fewer tokens than",
    show=lambda tokens: f"{tokens:,.0f} tokens",
)
TIME = Measure(
    name="time",
    scale=AMOUNT,
    value=lambda run: run.seconds,
    weight=1,
    claim="takes less time than",
    show=duration,
)
READY = Measure(
    name="ready_to_merge",
    scale=SHARE,
    value=lambda run: run.ready_to_merge,
    weight=4,
    claim="is ready to merge more often than",
    show=percent,
)
CHECKS = Measure(
    name="checks",
    scale=SHARE,
    value=_if_accepted(lambda run: None if run.failed_checks is None else not run.failed_checks),
    weight=1,
    claim="passes the project's checks more often than",
    show=percent,
)
OWN_TESTS = Measure(
    name="own_tests",
    scale=SHARE,
    value=_if_accepted(lambda run: None if run.own_tests is None else run.own_tests == "prove-fix"),
    weight=1,
    claim="proves its fix with a test more often than",
    show=percent,
)
SIZE = Measure(
    name="size",
    scale=AMOUNT,
    value=_if_accepted(lambda run: run.size_ratio),
    weight=1,
    claim="changes fewer lines than",
    show=lambda ratio: f"{ratio:,.2f}x",
)
MEASURES = (ACCEPTANCE, READY, COST, TOKENS, TIME, CHECKS, OWN_TESTS, SIZE)


def price_of(means: Mapping[str, float]) -> str | None:
    """What an attempt costs, from its means by measure: in dollars, or else in tokens, or else in time."""
    for measure in (COST, TOKENS, TIME):
        if means.get(measure.name):
            return measure.show(means[measure.name])
    return None
