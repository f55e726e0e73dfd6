"""Holds agents to an earlier sweep's results, or to a rate, so that CI can fail on a fall."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from runner.attempt.naming import agent_facts, conditions_of, differing, name_all, named_differences
from runner.errors import BadInput
from runner.evidence.sources import Sealed, Sources
from runner.formats.text import counted, one_line
from runner.reports.figures import rate_of, task_counts
from runner.reports.model import (
    Change,
    ChangedTask,
    ChangeStatus,
    RateCheck,
    Regression,
    Report,
    RunRow,
    TaskRow,
)
from runner.reports.statistics import ALPHA, TaskCounts, fall_p, holm
from runner.reports.tables import fraction, p_value, percent, span

_Pairs = dict[str, tuple[TaskCounts, TaskCounts]]
"""One agent's counts before and now, by task digest."""


@dataclass
class Side:
    """One agent's runs in one report."""

    rows: list[RunRow] = field(default_factory=list)
    runs: list[Sealed] = field(default_factory=list)
    tasks: dict[str, TaskRow] = field(default_factory=dict)
    """By digest."""

    def counts(self, late_stops: bool = False) -> dict[str, TaskCounts]:
        """By task digest. A stop that has a replacement never counts."""
        digests = {row.task: row.task_digest for row in self.rows}
        counts = task_counts([row for row in self.rows if not row.replaced_by], late_stops=late_stops)
        return {digests[task]: each for task, each in counts.items()}


def sides(report: Report, sources: Sources) -> dict[str, Side]:
    """By agent, without tasks that failed calibration. Exploratory runs and reruns count only if it has no others."""
    usual, unspent = defaultdict[str, Side](Side), defaultdict[str, Side](Side)
    for group in report.groups:
        tasks = {task.digest: task for task in group.task_rows}
        for row in (row for row in group.runs if sources.calibrated.get(row.task_digest, True)):
            run = sources.runs[row.run_id]
            side = (unspent if run.contract.model and group.authority != "authoritative" else usual)[
                row.agent
            ]
            side.rows.append(row)
            side.runs.append(run)
            side.tasks[row.task_digest] = tasks[row.task_digest]
    return dict(sorted((unspent | usual).items()))


def judge(now: Mapping[str, Side], before: Mapping[str, Side] | None, minimum: float | None) -> Regression:
    changes, notes = ([], []) if before is None else _changes(before, now)
    rates = [] if minimum is None else _check_rates(now, minimum)
    found = {*(each.status for each in changes), *(each.status for each in rates)}
    return Regression(
        changes=changes,
        rates=rates,
        notes=notes,
        status="failed" if found & {"fell", "below"} else "undecided" if "stopped" in found else "passed",
    )


def _check_rates(agents: Mapping[str, Side], minimum: float) -> list[RateCheck]:
    if not agents:
        raise BadInput("There is no run to hold to --min-rate.")
    return [_check_rate(name, side, minimum) for name, side in agents.items()]


def _check_rate(agent: str, side: Side, minimum: float) -> RateCheck:
    rate, strict = (rate_of(list(side.counts(late).values())) for late in (False, True))
    target = f"the minimum of {minimum * 100:g}%"
    check = RateCheck(**dict(rate), agent=agent, minimum=minimum, status="stopped", verdict="")
    if rate.rate is None or rate.interval is None or strict.rate is None:
        check.verdict = f"Every attempt of {agent} stopped, so it cannot be held to {target}."
    elif strict.rate < minimum - 1e-9 <= rate.rate:
        check.verdict = (
            f"{agent} has {fraction(rate)}, but {fraction(strict)} if its late stops count as rejections, "
            f"which is below {target}. Mend the stops and run it again."
        )
    else:
        check.status = "below" if rate.rate < minimum - 1e-9 else "met"
        stands = "meets" if check.status == "met" else "is below"
        check.verdict = f"{agent} has {fraction(rate)}, which {stands} {target}."
        if rate.interval.low < minimum < rate.interval.high:
            check.verdict += (
                f" That is too little data to be sure of it: the 95% interval is {span(rate.interval)}."
            )
    return check


def _changes(before: Mapping[str, Side], now: Mapping[str, Side]) -> tuple[list[Change], list[str]]:
    """A change for each id that both have, and notes on the ids that only one has."""
    old, new = _by_id(before, "The baseline"), _by_id(now, "The report")
    ids = [name for name in new if name in old]
    if not ids:
        raise BadInput(
            f"Agents are paired by id, and none is in both. The baseline has {', '.join(old) or 'no run'}; "
            f"the report has {', '.join(new) or 'no run'}."
        )
    plain, strict = ([_paired(old[name], new[name], late) for name in ids] for late in (False, True))
    falls, strict_falls = (holm([fall_p(pairs.values()) for pairs in each]) for each in (plain, strict))
    rises = holm([fall_p((b, a) for a, b in pairs.values()) for pairs in plain])
    changes = []
    for name, pairs, fall, strict_fall, rise in zip(ids, plain, falls, strict_falls, rises, strict=True):
        if not {row.task_digest for row in old[name].rows} & {row.task_digest for row in new[name].rows}:
            raise BadInput(
                f"{name} tried no task that it tried in the baseline. Tasks are paired by digest, so run both "
                "sweeps on the same task folders."
            )
        status = _status(pairs, fall, strict_fall, rise, len(ids))
        changes.append(_change(name, old[name], new[name], pairs, status, fall))
    notes = [f"{name} is not in the baseline, so it is held to nothing." for name in new if name not in old]
    return changes, notes + [f"{name} is only in the baseline." for name in old if name not in new]


def _by_id(agents: Mapping[str, Side], whose: str) -> dict[str, Side]:
    found: dict[str, Side] = {}
    for side in agents.values():
        # Named alone, an agent gets no mark to tell it from a namesake.
        (name,) = name_all([side.runs[0].contract]).agents.values()
        if found.setdefault(name, side) is not side:
            raise BadInput(f"{whose} holds different agents with the id {name}. Give one sweep on each side.")
    return found


def _paired(old: Side, new: Side, late_stops: bool) -> _Pairs:
    before = old.counts(late_stops)
    return {task: (before[task], now) for task, now in new.counts(late_stops).items() if task in before}


def _status(pairs: _Pairs, fall: float, strict_fall: float, rise: float, agents: int) -> ChangeStatus:
    if fall < ALPHA:
        return "fell"
    if strict_fall < ALPHA or not pairs:
        return "stopped"
    if rise < ALPHA:
        return "rose"
    collapse = fall_p((before, TaskCounts(0, now.judged)) for before, now in pairs.values())
    return "too-little-data" if collapse * agents >= ALPHA else "no-fall"


def _change(agent: str, old: Side, new: Side, pairs: _Pairs, status: ChangeStatus, p: float) -> Change:
    names = new.tasks
    moved = {task: b.accepted / b.judged - a.accepted / a.judged for task, (a, b) in pairs.items()}
    first, last = old.runs[-1], new.runs[-1]
    differences = [
        *named_differences([agent_facts(run.contract) for run in (first, last)]),
        *differing(conditions_of(run.contract, run.result.protocol) for run in (first, last)),
    ]
    change = Change(
        agent=agent,
        status=status,
        verdict="",
        before=rate_of([before for before, _ in pairs.values()]),
        now=rate_of([now for _, now in pairs.values()]),
        tasks=len(pairs),
        unpaired_tasks=len({row.task_digest for row in (*old.rows, *new.rows)}) - len(pairs),
        p_adjusted=p,
        changed_tasks=[
            ChangedTask(
                task=names[task].task,
                title=names[task].title,
                before=rate_of(pairs[task][:1]),
                now=rate_of(pairs[task][1:]),
            )
            for task in sorted(filter(moved.get, moved), key=moved.__getitem__)
        ],
        differences=list(map(one_line, differences)),
    )
    change.verdict = " ".join(_sentences(change))
    return change


def _sentences(change: Change) -> Sequence[str]:
    agent, p = change.agent, f"adjusted p {p_value(change.p_adjusted)}"
    move = f"from {fraction(change.before)} to {fraction(change.now)} on {counted(change.tasks, 'task')}"
    finding = {
        "fell": f"{agent} fell {move}, which is more than chance explains ({p}).",
        "rose": f"{agent} rose {move}, which is more than chance explains.",
        "no-fall": f"{agent} went {move}. The data supports no fall ({p}).",
        "too-little-data": f"{agent} went {move}. That is too little data to tell: not even a fall to "
        f"{percent(0)} could be told from chance. Add tasks or attempts.",
        "stopped": f"Too many attempts of {agent} stopped to tell whether it fell. Mend the stops and run it again.",
    }[change.status]
    unpaired = f"Left out, as judged on one side at most: {counted(change.unpaired_tasks, 'task')}."
    differs = f"It differs from the baseline in {', '.join(change.differences)}."
    return [finding, *[unpaired] * bool(change.unpaired_tasks), *[differs] * bool(change.differences)]
