"""One agent's row, and the comparison of two agents, as pure functions of their runs."""

import itertools
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence

from runner.formats.text import counted
from runner.reports.model import AgentRow, Comparison, PassAtK, Rate, RunRow, StopCount
from runner.reports.statistics import (
    ALPHA,
    TaskCounts,
    effective_size,
    holm,
    mean_interval,
    pass_at_k,
    sign_flip_p,
    tasks_for_a_winner,
    wilson,
)

_USUAL_KS = (1, 2, 3, 5, 10)


def task_counts(runs: Sequence[RunRow], *, late_stops: bool = False) -> dict[str, TaskCounts]:
    """By task. `late_stops` counts as a rejection each stop that the agent may have caused."""
    judged = Counter(run.task for run in runs if run.stop is None or (late_stops and run.stop.late))
    accepted = Counter(run.task for run in runs if run.outcome == "accepted")
    return {task: TaskCounts(accepted[task], count) for task, count in judged.items()}


def rate_of(by_task: Sequence[TaskCounts]) -> Rate:
    accepted, judged = sum(counts.accepted for counts in by_task), sum(counts.judged for counts in by_task)
    if not judged:
        return Rate(accepted=0, judged=0, rate=None, interval=None)
    rate = accepted / judged
    return Rate(accepted=accepted, judged=judged, rate=rate, interval=wilson(rate, effective_size(by_task)))


def agent_row(runs: Sequence[RunRow], k: int) -> AgentRow:
    by_task = list(task_counts(runs).values())
    judged = [run for run in runs if run.stop is None]
    reviewed = [run.reviews for run in runs if run.reviews]
    minutes = [[each.minutes for each in reviews if each.minutes is not None] for reviews in reviewed]
    types = [sorted({each.failure_type for each in reviews if each.failure_type}) for reviews in reviewed]
    cost, unknown = total_cost(runs)
    accepted = sum(counts.accepted for counts in by_task)
    return AgentRow(
        **dict(rate_of(by_task)),
        agent=runs[0].agent,
        model=runs[0].model,
        tasks=len({run.task for run in runs}),
        with_late_stops=rate_of(list(task_counts(runs, late_stops=True).values())),
        pass_at_k=_passes(by_task, sorted({*_USUAL_KS, k})),
        failures=dict(Counter(name for run in judged for name in run.failures).most_common()),
        stops=_stop_counts(runs),
        median_seconds=_median([run.seconds for run in judged if run.seconds is not None]),
        median_tokens=_median([run.input_tokens + run.output_tokens for run in judged if run.model]),
        input_tokens=sum(run.input_tokens for run in runs),
        output_tokens=sum(run.output_tokens for run in runs),
        most_tokens=max(run.input_tokens + run.output_tokens for run in runs),
        runs=len(runs),
        cost_usd=cost,
        runs_without_cost=unknown,
        cost_per_accepted_usd=round(cost / accepted, 9)
        if cost is not None and accepted and not unknown
        else None,
        retries=sum(run.retries for run in runs),
        replaced=sum(run.replaced_by is not None for run in runs),
        reviewed=len(reviewed),
        median_review_minutes=_median([sum(spent) for spent in minutes if spent]),
        failure_types=dict(Counter(itertools.chain(*types)).most_common()),
    )


def total_cost(runs: Sequence[RunRow]) -> tuple[float | None, int]:
    """The sum of the known costs, and the number of runs with a model whose cost is unknown."""
    known = [run.cost_usd for run in runs if run.cost_usd is not None]
    unknown = sum(run.cost_usd is None for run in runs if run.model)
    return round(sum(known), 9) if known else None, unknown


def compare(by_agent: Mapping[str, Sequence[RunRow]]) -> list[Comparison]:
    """Every pair. A winner must win both with late stops left out and with them counted as rejections."""
    plain = {agent: task_counts(runs) for agent, runs in by_agent.items()}
    strict = {agent: task_counts(runs, late_stops=True) for agent, runs in by_agent.items()}
    pairs = [
        (a, b) if sum(_differences(plain[a], plain[b])) > -1e-9 else (b, a)
        for a, b in itertools.combinations(by_agent, 2)
    ]
    gaps = [_differences(plain[a], plain[b]) for a, b in pairs]
    strict_gaps = [_differences(strict[a], strict[b]) for a, b in pairs]
    p_values = [sign_flip_p(each) for each in gaps]
    adjusted, strict_adjusted = holm(p_values), holm([sign_flip_p(each) for each in strict_gaps])
    comparisons = []
    for index, (first, second) in enumerate(pairs):
        differences, ahead = gaps[index], adjusted[index] < ALPHA
        stays_ahead = ahead and strict_adjusted[index] < ALPHA and sum(strict_gaps[index]) > 0
        comparisons.append(
            Comparison(
                first=first,
                second=second,
                tasks=len(differences),
                unpaired_tasks=len(plain[first].keys() ^ plain[second].keys()),
                wins=sum(gap > 0 for gap in differences),
                losses=sum(gap < 0 for gap in differences),
                difference=statistics.fmean(differences) if differences else None,
                interval=mean_interval(differences),
                p=p_values[index],
                p_adjusted=adjusted[index],
                p_adjusted_with_late_stops=strict_adjusted[index],
                winner=first if stays_ahead else None,
                verdict=_verdict(first, second, len(differences), ahead, stays_ahead),
            )
        )
    return comparisons


def too_few_tasks(tasks: int, agents: int) -> str | None:
    if agents < 2 or tasks >= (needed := tasks_for_a_winner(agents)):
        return None
    return f"There are too few tasks for a winner: {agents} agents need at least {needed}, and here they have {tasks}."


def _verdict(first: str, second: str, tasks: int, ahead: bool, stays_ahead: bool) -> str:
    if not tasks:
        return f"{first} and {second} were judged on no common task, so they cannot be compared."
    if stays_ahead:
        return f"{first} is better than {second} on these {counted(tasks, 'task')}."
    reason = ": the lead does not hold when late stops count as rejections" if ahead else ""
    return f"The data cannot tell {first} and {second} apart{reason}."


def _differences(first: Mapping[str, TaskCounts], second: Mapping[str, TaskCounts]) -> list[float]:
    paired = ((counts, second[task]) for task, counts in first.items() if task in second)
    return [a.accepted / a.judged - b.accepted / b.judged for a, b in paired]


def _passes(by_task: Sequence[TaskCounts], ks: Sequence[int]) -> list[PassAtK]:
    chances = {k: [pass_at_k(counts, k) for counts in by_task if counts.judged >= k] for k in ks}
    return [PassAtK(k=k, rate=statistics.fmean(each), tasks=len(each)) for k, each in chances.items() if each]


def _stop_counts(runs: Sequence[RunRow]) -> list[StopCount]:
    stops = [run.stop for run in runs if run.stop]
    late = Counter((stop.stage, stop.code) for stop in stops if stop.late)
    return [
        StopCount(stage=stage, code=code, count=count, late=late[stage, code])
        for (stage, code), count in Counter((stop.stage, stop.code) for stop in stops).most_common()
    ]


def _median(values: Sequence[float]) -> float | None:
    return statistics.median(values) if values else None
