"""Whether the instruction files, skills and MCP servers that an agent was given had any part in its runs."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from runner.formats.result import ConfigurationUse
from runner.formats.text import counted, one_line
from runner.reports.model import AgentRow, Decision, RunRow, UseCount
from runner.reports.wording import joined


def use_counts(runs: Sequence[RunRow]) -> list[UseCount]:
    seen: dict[tuple[str, str], list[ConfigurationUse]] = defaultdict(list)
    for run in runs:
        for use in run.configuration_use:
            seen[use.title, use.file].append(use)
    return [
        UseCount(
            title=one_line(title),
            file=file,
            runs=len(uses),
            reached=sum(use.reached for use in uses),
            used=None if uses[0].used is None else sum(bool(use.used) for use in uses),
        )
        for (title, file), uses in seen.items()
    ]


def unused_notes(agents: Sequence[AgentRow]) -> list[str]:
    notes = []
    for row in agents:
        for each in filter(_is_unused, row.configuration_use):
            offered = (
                f"though it was offered in {each.reached:,}"
                if each.reached
                else "since it never reached the model"
            )
            notes.append(
                f"{row.agent} never used the {each.title} in {counted(each.runs, 'run')}, {offered}."
            )
    return notes


def with_unused_first(
    decision: Decision, agents: Sequence[AgentRow], differences: Collection[str]
) -> Decision:
    """The decision, opened by whatever tells the agents apart and was never used."""
    clauses = []
    for row in agents:
        tested = (each for each in row.configuration_use if one_line(f"file {each.file}") in differences)
        if titles := [f"the {each.title}" for each in tested if _is_unused(each)]:
            clauses.append(f"{row.agent} never used {joined(titles, 3)}")
    if not clauses:
        return decision
    rest = decision.sentence[0].lower() + decision.sentence[1:]
    return decision.model_copy(update={"sentence": "; ".join([*clauses, rest])})


def _is_unused(count: UseCount) -> bool:
    return not count.reached or count.used == 0
