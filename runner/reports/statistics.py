"""The statistics of a report. Tasks are the independent unit: attempts of one task are not."""

import functools
import itertools
import math
import operator
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

ALPHA = 0.05
_Z = statistics.NormalDist().inv_cdf(1 - ALPHA / 2)


class TaskCounts(NamedTuple):
    """One agent's attempts at one task."""

    accepted: int
    judged: int


class Interval(NamedTuple):
    low: float
    high: float


def wilson(rate: float, size: float) -> Interval:
    spread = _Z * _Z / size
    half = _Z * math.sqrt(rate * (1 - rate) / size + spread / (4 * size))
    low, high = ((rate + spread / 2 + side) / (1 + spread) for side in (-half, half))
    return Interval(0.0 if rate == 0 else low, 1.0 if rate == 1 else high)


def effective_size(task_counts: Sequence[TaskCounts]) -> float:
    """How many independent attempts these are worth, after Korn and Graubard.

    With one attempt for each task, or with a single task, that is all of them.
    """
    tasks, judged = len(task_counts), sum(counts.judged for counts in task_counts)
    if tasks in (1, judged):
        return judged
    rate = sum(counts.accepted for counts in task_counts) / judged
    least = judged**2 / sum(counts.judged**2 for counts in task_counts)
    if rate in (0, 1):
        return least
    clustered = sum((won - rate * tried) ** 2 for won, tried in task_counts) / judged**2 * tasks / (tasks - 1)
    design_effect = max(1.0, clustered / (rate * (1 - rate) / (judged - 1)))
    return max(least, judged / design_effect * (t_critical(judged - 1) / t_critical(tasks - 1)) ** 2)


def pass_at_k(counts: TaskCounts, k: int) -> float:
    """The chance that at least one of k attempts, drawn from those made, is accepted."""
    return 1 - math.comb(counts.judged - counts.accepted, k) / math.comb(counts.judged, k)


def mean_interval(differences: Sequence[float]) -> Interval | None:
    """Student's interval for the mean; None when the differences show no spread to estimate."""
    if len(differences) < 2 or (deviation := statistics.stdev(differences)) < 1e-12:
        return None
    half = t_critical(len(differences) - 1) * deviation / math.sqrt(len(differences))
    mean = statistics.fmean(differences)
    return Interval(max(-1.0, mean - half), min(1.0, mean + half))


def sign_flip_p(differences: Sequence[float]) -> float:
    """The exact two-sided permutation test of paired differences in rate.

    Differences are put on a grid, so that sums can be counted. It loses nothing for up to 8 attempts at up
    to 200 tasks, or 6 attempts at more.
    """
    grid = 840 if len(differences) <= 200 else 60
    steps = [step for difference in differences if (step := round(difference * grid))]
    unit = math.gcd(*steps) or 1
    tail = min(sum(step for step in steps if step > 0), -sum(step for step in steps if step < 0)) // unit
    chances = [1.0] + [0.0] * tail
    for step in steps:
        shifted = [0.0] * (abs(step) // unit) + chances
        chances = [chance / 2 for chance in map(operator.add, chances, shifted)]
    return min(1.0, 2 * sum(chances))


def fall_p(pairs: Iterable[tuple[TaskCounts, TaskCounts]]) -> float:
    """The exact one-sided test that the second counts are lower, on these very tasks: Fisher's, stratified by task.

    If nothing has changed, a task's accepted attempts were as likely to fall on either side.
    """
    # Each task is counted from the fewest accepted attempts that its second side could have had.
    spreads, observed = [], 0
    for before, now in pairs:
        accepted, judged = before.accepted + now.accepted, before.judged + now.judged
        least, most = max(0, accepted - before.judged), min(accepted, now.judged)
        ways = (
            _log_comb(now.judged, count) + _log_comb(before.judged, accepted - count)
            for count in range(least, most + 1)
        )
        spreads.append([math.exp(each - _log_comb(judged, accepted)) for each in ways])
        observed += now.accepted - least
    chances = [1.0] + [0.0] * observed
    for spread in spreads:
        chances = [
            sum(map(operator.mul, spread, reversed(chances[max(0, total + 1 - len(spread)) : total + 1])))
            for total in range(observed + 1)
        ]
    return min(1.0, round(sum(chances), 12))


def _log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def tasks_for_a_winner(agents: int) -> int:
    """The fewest tasks on which one of so many agents can be shown better than another."""
    return next(tasks for tasks in itertools.count(1) if math.comb(agents, 2) * 2 / 2**tasks < ALPHA)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false winner among all the pairs stays at the level."""
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


@functools.cache
def t_critical(degrees: int) -> float:
    """The two-sided critical value of Student's t, by bisection on the angle of its closed form."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _t_within(middle, degrees) < 1 - ALPHA else (low, middle)
    return math.sqrt(degrees) * math.tan(low)


def _t_within(angle: float, degrees: int) -> float:
    odd, cosine = degrees % 2, math.cos(angle)
    term, total = cosine**odd, 0.0
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total
