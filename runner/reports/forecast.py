"""Forecasts how many more tasks would settle a choice between two agents, by playing out possible futures."""

import random
from collections.abc import Iterator, Sequence

from runner.reports.comparisons import Claim
from runner.reports.measures import SHARE
from runner.reports.sequential import Evidence

MAX_TASKS = 1000

_FUTURES = 41
_IMAGINED_LEADS = (1.0, -1.0, 0.0, 0.0, 0.0)
"""Added to the tasks that were seen, since a few tasks do not show all that can happen."""
_IMAGINED_SAVINGS = (1.0, -1.0)


def tasks_to_settle(acceptance: Claim, price: Claim | None, margin: float, worst: float) -> int:
    """The further tasks after which half of the futures have a decision, up to `MAX_TASKS`.

    An agent wins on price while it is behind by no more than the margin, and is shown to be less than the worst
    case behind. With no claim on price, only acceptance decides.
    """
    chance = random.Random(0)
    leads = acceptance.scores(min(acceptance.views, key=lambda pairs: abs(acceptance.mean_lead(pairs))))
    futures = [_future(chance, leads, acceptance.level, price, margin, worst) for _ in range(_FUTURES)]
    for tasks in range(1, MAX_TASKS):
        futures = [future for future in futures if not next(future)]
        if len(futures) < _FUTURES / 2:
            return tasks
    return MAX_TASKS


def _future(
    chance: random.Random,
    leads: Sequence[float],
    level: float,
    price: Claim | None,
    margin: float,
    worst: float,
) -> Iterator[bool]:
    """Whether there is a decision, after each further task."""
    savings = price.scores(price.judged) if price else []
    sides = (1, -1)
    better = {side: Evidence(side * lead for lead in leads) for side in sides}
    near = {side: Evidence(SHARE.score(side * lead, -worst) for lead in leads) for side in sides}
    cheaper = {side: Evidence(side * saving for saving in savings) for side in sides}
    total, tasks = sum(leads), len(leads)
    draws = zip(
        _urn(chance, [*leads, *_IMAGINED_LEADS]), _urn(chance, [*savings, *_IMAGINED_SAVINGS]), strict=True
    )
    for lead, saving in draws:
        total, tasks, settled = total + lead, tasks + 1, False
        for side in sides:
            if lead:
                better[side].add(side * lead)
                settled |= better[side].p < level
            if price:
                near[side].add(SHARE.score(side * lead, -worst))
                cheaper[side].add(side * saving)
                is_close = side * total / tasks >= -margin - 1e-9
                settled |= is_close and cheaper[side].p < price.level and near[side].p < level
        yield settled


def _urn(chance: random.Random, balls: list[float]) -> Iterator[float]:
    """Draws that each make their like more likely (Polya's urn), so that futures differ as far as the truth may."""
    while True:
        balls.append(chance.choice(balls))
        yield balls[-1]
