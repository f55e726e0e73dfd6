"""A test that stays valid however often it is looked at while tasks are added.

Each task gives a score of -1 or more, which is above 0 where it speaks for a claim. A bettor starts with 1 and
bets a fixed share of its wealth on every score. If the scores' true mean is 0 or less, the chance that its wealth
ever reaches 1/p is at most p (Ville's inequality). That also holds for the mean wealth of several bettors, which
is the evidence. It does not depend on the order of the tasks.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable

_BETS = (0.15, 0.35, 0.55, 0.75, 0.9, 0.98)
"""Small bets find a small gap soonest, and large bets a large one."""
_HALVINGS = 14


class Evidence:
    """The evidence that the true mean of some scores is above 0."""

    def __init__(self, scores: Iterable[float] = ()) -> None:
        self._log_wealth = [0.0] * len(_BETS)
        for score, count in Counter(scores).items():
            self.add(score, count)

    def add(self, score: float, count: int = 1) -> None:
        self._log_wealth = [
            wealth + count * math.log1p(bet * score)
            for bet, wealth in zip(_BETS, self._log_wealth, strict=True)
        ]

    @property
    def p(self) -> float:
        """At most the chance of ever seeing this much evidence, if the true mean is 0 or less."""
        most = max(self._log_wealth)
        if most <= 0:
            return 1.0
        return min(
            1.0, math.exp(-most) * len(_BETS) / sum(math.exp(each - most) for each in self._log_wealth)
        )


def boundary(holds: Callable[[float], bool], low: float, high: float) -> float:
    """The highest number in a range for which a condition was seen to hold, or else the range's start.

    The condition must hold up to some point and not beyond it.
    """
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def fewest_wins(level: float) -> int:
    """The fewest tasks that can bring p below a level: so many wins, with no loss."""
    evidence, wins = Evidence(), 0
    while evidence.p >= level:
        evidence.add(1)
        wins += 1
    return wins
