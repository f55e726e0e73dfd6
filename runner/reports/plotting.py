"""Where each agent stands in the plot of acceptance against cost."""

import math
from dataclasses import dataclass

from runner.formats.text import dollars
from runner.reports.measures import COST, TOKENS
from runner.reports.model import AgentRow, Group
from runner.reports.wording import amount


@dataclass(frozen=True)
class Point:
    row: AgentRow
    across: float
    """From 0 to 1."""
    cost: str


@dataclass(frozen=True)
class Plot:
    unit: str
    ticks: dict[float, str]
    points: list[Point]


def cost_plot(group: Group) -> Plot | None:
    """In dollars if every agent's cost is known, and otherwise in tokens. None if nothing was used."""
    rows = [row for row in group.agents if row.rate is not None]
    priced = all(COST.name in row.means for row in rows) and any(row.means[COST.name] for row in rows)
    costs = [row.means.get((COST if priced else TOKENS).name, 0) for row in rows]
    if not any(costs):
        return None
    power = 10.0 ** math.floor(math.log10(max(costs)))
    end = next(step * power for step in (1, 2, 4, 6, 8, 10, 20) if step * power >= max(costs))
    words = dollars if priced else amount
    return Plot(
        unit="dollars" if priced else "tokens",
        ticks={share: words(share * end) for share in (0, 0.5, 1)},
        points=[
            Point(row, cost / end, words(cost) if priced else f"{cost:,.0f} tokens")
            for row, cost in zip(rows, costs, strict=True)
        ],
    )
