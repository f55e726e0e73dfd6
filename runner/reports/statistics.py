"""The rate of one agent, and its interval. Tasks are the independent unit: attempts of one task are not."""

import functools
import math
import statistics
from collections.abc import Sequence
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


def mean_rate(task_counts: Sequence[TaskCounts]) -> float:
    """The share of accepted attempts, with each task weighing the same."""
    return statistics.fmean(counts.accepted / counts.judged for counts in task_counts)


def effective_size(task_counts: Sequence[TaskCounts]) -> float:
    """How many independent attempts the mean rate is worth, after Korn and Graubard.

    With one attempt for each task, or with a single task, that is all of them.
    """
    tasks, judged = len(task_counts), sum(counts.judged for counts in task_counts)
    if tasks in (1, judged):
        return judged
    rate = mean_rate(task_counts)
    if rate in (0, 1):
        return tasks
    most = tasks**2 / sum(1 / counts.judged for counts in task_counts)
    clustered = statistics.variance(counts.accepted / counts.judged for counts in task_counts) / tasks
    design_effect = max(1.0, clustered / (rate * (1 - rate) / (most - 1)))
    return max(tasks, most / design_effect * (t_critical(round(most) - 1) / t_critical(tasks - 1)) ** 2)


def pass_at_k(counts: TaskCounts, k: int) -> float:
    """The chance that at least one of k attempts, drawn from those made, is accepted."""
    return 1 - math.comb(counts.judged - counts.accepted, k) / math.comb(counts.judged, k)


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
