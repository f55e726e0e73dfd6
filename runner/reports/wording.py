"""Numbers as a report words them."""

import math
from collections.abc import Sequence

from runner.formats.text import counted, listed
from runner.reports.model import Rate
from runner.reports.statistics import Interval

NONE = "-"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"= {p:.3f}"


def fraction(rate: Rate) -> str:
    return f"{rate.accepted:,}/{rate.judged:,}" + ("" if rate.rate is None else f" ({percent(rate.rate)})")


def percent(value: float) -> str:
    """A percentage that is 0% or 100% only when the value is exactly that."""
    return f"{value:.0%}" if value in (0, 1) else f"{min(0.99, max(0.01, value)):.0%}"


def points_at_most(share: float) -> str:
    """An upper limit in percentage points, rounded up."""
    return counted(max(0, math.ceil(round(100 * share, 6))), "point")


def span(interval: Interval | None) -> str:
    return f"{percent(interval.low)} to {percent(interval.high)}" if interval else NONE


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NONE
    if seconds < 120:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    return f"{seconds / 60:.1f} min"


def amount(value: float | None) -> str:
    return NONE if value is None else f"{value:,.1f}".removesuffix(".0")


def joined(names: Sequence[str], most: int = 6) -> str:
    """The names as a sentence has them: `a, b and c`."""
    if len(names) > most or len(names) < 2:
        return listed(names, most)
    return f"{', '.join(names[:-1])} and {names[-1]}"
