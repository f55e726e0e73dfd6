"""Compares agents two at a time, task by task, on every measure."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from runner.formats.text import counted
from runner.reports.measures import ACCEPTANCE, COST, MEASURES, READY, SHARE, TOKENS, Measure
from runner.reports.model import Comparison, MeasureComparison, RunRow
from runner.reports.sequential import Evidence, boundary, fewest_wins
from runner.reports.statistics import ALPHA, Interval

Values = dict[str, dict[str, float]]
"""The mean of an agent's attempts at each task, by the task's fix and then its digest."""
Pairs = dict[str, tuple[float, float]]
"""The values of two agents, by fix."""


def task_values(runs: Sequence[RunRow], measure: Measure, *, late_stops: bool) -> Values:
    """The values of the judged attempts, and if asked also of those that stopped after the agent had started."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.counts(late_stops=late_stops) and (value := measure.value(run)) is not None:
            found[run.fix][run.task_digest].append(value)
    return {fix: {task: fmean(each) for task, each in tasks.items()} for fix, tasks in found.items()}


def mean_values(runs: Sequence[RunRow]) -> dict[str, float]:
    """By measure, the mean for an attempt that started, with each task weighing the same."""
    found = {}
    for measure in MEASURES:
        if by_fix := task_values(runs, measure, late_stops=True):
            found[measure.name] = fmean(fmean(tasks.values()) for tasks in by_fix.values())
    return found


def level_of(weight: int, agents: int) -> float:
    """The p below which one claim is a finding. The levels of all claims, in both directions, add up to `ALPHA`."""
    return ALPHA * weight / sum(measure.weight for measure in MEASURES) / (agents * (agents - 1))


def too_few_tasks(tasks: int, agents: int) -> str | None:
    if agents < 2 or tasks >= (needed := fewest_wins(level_of(ACCEPTANCE.weight, agents))):
        return None
    return f"There are too few tasks for a winner: {agents} agents need at least {needed}, and here they have {tasks}."


@dataclass(frozen=True)
class Claim:
    """That one agent is ahead of another on one measure, with the tasks that bear on it.

    It must hold both with late stops left out and with them counted, so that no agent gains by a stop.
    """

    measure: Measure
    judged: Pairs
    with_late_stops: Pairs
    level: float

    @property
    def views(self) -> list[Pairs]:
        return [self.judged] if self.judged == self.with_late_stops else [self.judged, self.with_late_stops]

    @cached_property
    def opposite(self) -> "Claim":
        judged, with_late_stops = (
            {fix: (second, first) for fix, (first, second) in pairs.items()}
            for pairs in (self.judged, self.with_late_stops)
        )
        return Claim(self.measure, judged, with_late_stops, self.level)

    def scores(self, pairs: Pairs, supposed: float = 0.0) -> list[float]:
        scale = self.measure.scale
        return [scale.score(scale.lead(*values), supposed) for values in pairs.values()]

    def mean_lead(self, pairs: Pairs) -> float:
        """The lead of one agent's mean over the other's."""
        return self.measure.scale.lead(*means(pairs)) if pairs else 0.0

    @cached_property
    def p(self) -> float:
        return max(Evidence(self.scores(pairs)).p for pairs in self.views)

    @property
    def is_ahead(self) -> bool:
        """Whether the means agree with the claim. An agent that is cheaper on most tasks can be dearer in all."""
        return all(self.mean_lead(pairs) > 1e-9 for pairs in self.views)

    @property
    def is_found(self) -> bool:
        return self.p < self.level and self.is_ahead

    @cached_property
    def least_lead(self) -> float:
        """The low end of the lead's interval: every smaller lead is ruled out, by the test that makes a finding."""

        def is_ruled_out(lead: float) -> bool:
            return all(Evidence(self.scores(pairs, lead)).p < self.level for pairs in self.views)

        return boundary(is_ruled_out, -self.measure.scale.widest, self.measure.scale.widest)

    def adjusted(self, p: float) -> float:
        """A p on the scale on which a finding needs less than `ALPHA`."""
        return min(1.0, p * ALPHA / self.level)


def means(pairs: Pairs) -> tuple[float, float]:
    return fmean(first for first, _ in pairs.values()), fmean(second for _, second in pairs.values())


class Agents:
    """The runs of the agents that are compared with each other."""

    def __init__(self, by_agent: Mapping[str, Sequence[RunRow]]) -> None:
        self.runs = by_agent
        self._values = {
            (agent, measure.name, late): task_values(runs, measure, late_stops=late)
            for agent, runs in by_agent.items()
            for measure in MEASURES
            for late in (False, True)
        }

    def claim(self, first: str, second: str, measure: Measure) -> Claim:
        weight = measure.weight
        if measure is TOKENS and self.price_measure(first, second) is TOKENS:
            weight += COST.weight
        if measure is READY and not any(self._pairs(first, second, each, True) for each in (COST, TOKENS)):
            weight += COST.weight + TOKENS.weight
        judged, with_late_stops = (self._pairs(first, second, measure, late) for late in (False, True))
        return Claim(measure, judged, with_late_stops, level_of(weight, len(self.runs)))

    def price_measure(self, first: str, second: str) -> Measure:
        """Cost, or tokens if one of two agents has no prices or both are free."""
        return COST if any(map(any, self._pairs(first, second, COST, True).values())) else TOKENS

    @cached_property
    def ranked(self) -> list[str]:
        """The agents by their mean lead over the others, task by task and with late stops as rejections."""
        leads = defaultdict(list)
        for first, second in itertools.combinations(self.runs, 2):
            if pairs := self._pairs(first, second, ACCEPTANCE, True):
                lead = SHARE.lead(*means(pairs))
                leads[first].append(lead)
                leads[second].append(-lead)

        def place(agent: str) -> float:
            if not self._values[agent, ACCEPTANCE.name, False]:
                return math.inf
            return -round(fmean(leads[agent] or [0]), 9)

        return sorted(sorted(self.runs), key=place)

    def _pairs(self, first: str, second: str, measure: Measure, late_stops: bool) -> Pairs:
        """Twins of one fix give one pair, from those of them that both agents have."""
        ours, theirs = (self._values[agent, measure.name, late_stops] for agent in (first, second))
        pairs = {}
        for fix, tasks in ours.items():
            if shared := [task for task in tasks if task in theirs.get(fix, ())]:
                pairs[fix] = (
                    fmean([tasks[task] for task in shared]),
                    fmean([theirs[fix][task] for task in shared]),
                )
        return pairs


def compare(agents: Agents, whole: Sequence[Comparison] | None = None) -> list[Comparison]:
    """A comparison of every two agents.

    On a part of the tasks, pass the comparisons on all of them. The part can then only confirm their findings,
    so that looking at parts adds no false one.
    """
    comparisons = []
    for first, second in itertools.combinations(agents.ranked, 2):
        claim = agents.claim(first, second, ACCEPTANCE)
        if claim.mean_lead(claim.judged) < -1e-9:
            first, second = second, first
        allowed = {(measure.name, agent) for measure in MEASURES for agent in (first, second)}
        if whole is not None:
            (same,) = (each for each in whole if {each.first, each.second} == {first, second})
            allowed &= {(name, each.winner) for name, each in same.measures.items()}
        comparisons.append(_comparison(agents, first, second, allowed))
    return comparisons


def _comparison(agents: Agents, first: str, second: str, allowed: Collection[tuple[str, str]]) -> Comparison:
    claims = {measure: agents.claim(first, second, measure) for measure in MEASURES}
    measures = {}
    for measure, claim in claims.items():
        if claim.judged and (measure is not COST or agents.price_measure(first, second) is COST):
            measures[measure.name] = _on_measure(claim, first, second, allowed)
    claim, found = claims[ACCEPTANCE], measures.get(ACCEPTANCE.name)
    leads = claim.scores(claim.judged)
    p = Evidence(leads).p
    judged = [{run.fix for run in agents.runs[agent] if not run.stop} for agent in (first, second)]
    verdict = _verdict(first, second, claim, bool(found and found.winner))
    if (ready := measures.get(READY.name)) and ready.winner and not (found and found.winner == ready.winner):
        verdict += f" But {ready.winner} {READY.claim} {second if ready.winner == first else first}."
    return Comparison(
        first=first,
        second=second,
        tasks=len(leads),
        unpaired_tasks=len(judged[0] | judged[1]) - len(leads),
        wins=sum(lead > 0 for lead in leads),
        losses=sum(lead < 0 for lead in leads),
        difference=found.estimate if found else None,
        interval=Interval(claim.least_lead, -claim.opposite.least_lead) if found else None,
        p=min(1.0, 2 * p),
        p_adjusted=claim.adjusted(p),
        p_adjusted_with_late_stops=claim.adjusted(Evidence(claim.scores(claim.with_late_stops)).p),
        winner=found.winner if found else None,
        verdict=verdict,
        measures=measures,
    )


def _on_measure(
    claim: Claim, first: str, second: str, allowed: Collection[tuple[str, str]]
) -> MeasureComparison:
    scale, opposite = claim.measure.scale, claim.opposite
    winner = None
    for agent, each in ((first, claim), (second, opposite)):
        if each.is_found and (claim.measure.name, agent) in allowed:
            winner = agent
    low, high = claim.least_lead, -opposite.least_lead
    first_mean, second_mean = means(claim.judged)
    interval: tuple[float, float | None]
    if scale is SHARE:
        estimate, interval = first_mean - second_mean, (low, high)
    else:
        # A lead is a saving, so its high end is the ratio's low one.
        estimate = math.exp((_balance(opposite) - _balance(claim)) / 2)
        interval = (
            0.0 if high == scale.widest else math.exp(-high),
            None if low == -scale.widest else math.exp(-low),
        )
    return MeasureComparison(
        tasks=len(claim.judged),
        first_mean=first_mean,
        second_mean=second_mean,
        kind=scale.kind,
        estimate=estimate,
        interval=interval,
        p_adjusted=claim.adjusted(min(claim.p, opposite.p)),
        winner=winner,
    )


def _balance(claim: Claim) -> float:
    """The lead at which the scores stop speaking for a larger one."""
    widest = claim.measure.scale.widest
    return boundary(lambda lead: sum(claim.scores(claim.judged, lead)) > 0, -widest, widest)


def _verdict(first: str, second: str, claim: Claim, has_winner: bool) -> str:
    if not claim.judged:
        return f"{first} and {second} were judged on no common task, so they cannot be compared."
    if has_winner:
        return f"{first} is better than {second} on these {counted(len(claim.judged), 'task')}."
    if claim.is_found:
        return f"{first} leads {second} on these tasks, but that is no finding, since all the tasks do not show it."
    if Evidence(claim.scores(claim.judged)).p < claim.level:
        return (
            f"On acceptance, the data cannot tell {first} and {second} apart: "
            "the lead does not hold when late stops count as rejections."
        )
    return f"On acceptance, the data cannot tell {first} and {second} apart."
