"""A report's figures as words and tables, shared by the terminal, Markdown and the page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from runner.formats.text import counted, dollars, one_line
from runner.reports.model import AgentRow, Comparison, Group, Rate, Report
from runner.reports.statistics import Interval

MAX_ROWS = 20
NONE = "-"
_TITLES = {
    "authoritative": "Authoritative runs",
    "exploratory": "Exploratory runs",
    "non-model": "Non-model runs",
}


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Line:
    text: str
    role: Literal["heading", "finding", "warning", "note"]


def blocks(report: Report) -> Iterator[Line | Table]:
    """The whole report in order, for a format that is read from top to bottom."""
    for group in report.groups:
        yield Line(f"{title(group)}: {extent(group)}", "heading")
        yield agents_table(group)
        yield from (Line(note, "warning") for note in group.notes)
        others = (costs_table, differences_table, stops_table, replacements_table, reviews_table)
        yield from (table for make in others if (table := make(group)).rows)
        yield from (Line(f"{each.verdict} {evidence(each)}", "finding") for each in group.comparisons)
    if total := total_cost(report):
        yield Line(total, "finding")
    for heading, table in (
        (f"Missing from this report: {counted(len(report.missing), 'attempt')}", missing_table(report)),
        (f"Left out of every figure: {len(report.left_out):,}", left_out_table(report)),
    ):
        if table.rows:
            yield Line(heading, "heading")
            yield Table(table.headers, table.rows[:MAX_ROWS])
            if len(table.rows) > MAX_ROWS:
                yield Line(f"{len(table.rows) - MAX_ROWS:,} more rows are in --json and --html.", "warning")
    yield Line("Before you rely on this", "heading")
    yield from (Line(note, "note") for note in report.notes)


def title(group: Group) -> str:
    conditions = ", ".join(f"{name} {value}" for name, value in group.conditions.items())
    return (
        _TITLES[group.authority]
        + ("" if group.ranked else ", unranked")
        + (conditions and f" ({conditions})")
    )


def extent(group: Group) -> str:
    sizes = {"run": group.runs, "task": group.tasks, "agent": group.agents}
    return ", ".join(counted(len(items), noun) for noun, items in sizes.items())


def agents_table(group: Group) -> Table:
    headers = ("agent", "accepted", "95% interval", f"pass@{group.k}", "failures", "stops", "time", "tokens")
    rows = [
        (
            row.agent,
            fraction(row),
            span(row.interval),
            passes(row, group.k),
            listed_counts(row.failures),
            f"{sum(stop.count for stop in row.stops):,}",
            duration(row.median_seconds),
            amount(row.median_tokens),
        )
        for row in group.agents
    ]
    return Table(headers, rows)


def costs_table(group: Group) -> Table:
    """Empty when no cost is known."""
    rows = [
        (
            row.agent,
            known_cost(row.cost_usd, row.runs_without_cost) if row.model else NONE,
            dollars(row.cost_per_accepted_usd) if row.model and row.accepted else NONE,
            f"{row.input_tokens:,}",
            f"{row.output_tokens:,}",
            f"{row.retries:,}",
        )
        for row in group.agents
    ]
    priced = any(row.cost_usd is not None for row in group.agents)
    headers = ("agent", "cost", "per accepted patch", "input tokens", "output tokens", "retries")
    return Table(headers, rows if priced else [])


def known_cost(cost: float | None, unknown_runs: int) -> str:
    partly = cost is not None and unknown_runs
    return dollars(cost) + (f", and {counted(unknown_runs, 'run')} of unknown cost" if partly else "")


def total_cost(report: Report) -> str:
    return (
        ""
        if report.cost_usd is None
        else f"Total cost: {known_cost(report.cost_usd, report.runs_without_cost)}."
    )


def differences_table(group: Group) -> Table:
    """Agents are named in the cells, since only cells are escaped in every format."""
    rows = []
    for setting, by_agent in group.differences.items():
        for value in dict.fromkeys(by_agent.values()):
            rows.append((setting, value, ", ".join(agent for agent in by_agent if by_agent[agent] == value)))
    return Table(("differs in", "pinned as", "for"), rows)


def replacements_table(group: Group) -> Table:
    by_id = {run.run_id: run for run in group.runs}
    rows = [
        (run.agent, run.task, f"{run.attempt}", one_line(run.stop.code), by_id[run.replaced_by].outcome)
        for run in group.runs
        if run.replaced_by and run.stop
    ]
    return Table(("agent", "task", "attempt", "stopped with", "its replacement"), rows)


def stops_table(group: Group) -> Table:
    rows = [
        (row.agent, stop.stage, one_line(stop.code), f"{stop.count:,}", f"{stop.late:,}", _strictly(row))
        for row in group.agents
        for stop in row.stops
    ]
    return Table(("agent", "stopped at", "code", "stops", "late", "with late stops as rejections"), rows)


def reviews_table(group: Group) -> Table:
    rows = [
        (row.agent, f"{row.reviewed:,}", amount(row.median_review_minutes), listed_counts(row.failure_types))
        for row in group.agents
        if row.reviewed
    ]
    return Table(("agent", "runs reviewed", "median minutes", "failure types"), rows)


def missing_table(report: Report) -> Table:
    """Each attempt that was made has a row; those that were only planned are counted by agent."""
    rows: list[Sequence[str]] = [
        (each.agent, each.task, f"{each.attempt}", each.authority, each.outcome or "unfinished", each.run_id)
        for each in report.missing
        if each.run_id
    ]
    planned = Counter((e.agent, e.authority, e.source) for e in report.missing if not e.run_id)
    for (agent, authority, source), count in planned.items():
        tasks = {each.task for each in report.missing if each.agent == agent and not each.run_id}
        where = tasks.pop() if len(tasks) == 1 else counted(len(tasks), "task")
        rows.append((agent, where, f"{count:,} in all", authority, "no run", f"planned by the {source}"))
    return Table(("agent", "task", "attempt", "authority", "outcome", "run"), rows)


def left_out_table(report: Report) -> Table:
    return Table(("name", "problem"), [(PurePath(each.path).name, each.problem) for each in report.left_out])


def evidence(comparison: Comparison) -> str:
    if comparison.difference is None:
        return ""
    p = "< 0.001" if comparison.p_adjusted < 0.001 else f"= {comparison.p_adjusted:.3f}"
    unpaired = counted(comparison.unpaired_tasks, "unpaired task")
    return (
        f"The gap is {abs(100 * comparison.difference):.0f} points. {comparison.first} is ahead on "
        f"{comparison.wins:,} of {counted(comparison.tasks, 'task')}, behind on {comparison.losses:,}; "
        f"adjusted p {p}."
        + (f" {unpaired} left out." if comparison.unpaired_tasks else "")
        + (f" They differ in {_some(comparison.differences)}." if comparison.differences else "")
    )


def fraction(rate: Rate) -> str:
    return f"{rate.accepted:,}/{rate.judged:,}" + ("" if rate.rate is None else f" ({percent(rate.rate)})")


def percent(value: float) -> str:
    """A percentage that is 0% or 100% only when the value is exactly that."""
    return f"{value:.0%}" if value in (0, 1) else f"{min(0.99, max(0.01, value)):.0%}"


def span(interval: Interval | None) -> str:
    return f"{percent(interval.low)} to {percent(interval.high)}" if interval else NONE


def passes(row: AgentRow, k: int) -> str:
    for each in row.pass_at_k:
        if each.k == k:
            return percent(each.rate) + (
                f" ({counted(each.tasks, 'task')})" if each.tasks < row.tasks else ""
            )
    return NONE


def listed_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{one_line(name)} {count:,}" for name, count in counts.items()) or NONE


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NONE
    if seconds < 120:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    return f"{seconds / 60:.1f} min"


def amount(value: float | None) -> str:
    return NONE if value is None else f"{value:,.1f}".removesuffix(".0")


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6:,} more" if names[6:] else "")


def _strictly(row: AgentRow) -> str:
    return f"{fraction(row.with_late_stops)}, {span(row.with_late_stops.interval)}".removesuffix(f", {NONE}")
