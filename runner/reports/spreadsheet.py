"""A report as CSV, one row for each run."""

import csv
import io
import re

from runner.formats.result import GATES
from runner.formats.text import one_line
from runner.reports.model import Group, Report, RunRow, TaskRow

COLUMNS = (
    *("run_id", "authority", "group", "ranked", "task", "task_digest", "agent", "model", "attempt"),
    *("started_at", "outcome", *GATES, "failures", "stop_stage", "stop_code", "stop_late", "seconds"),
    *("input_tokens", "output_tokens", "review_minutes", "review_failure_types", "review_notes"),
    *("cost_usd", "retries", "replacement", "replaced_by"),
    *("task_title", "task_date", "task_concerns"),
)
MARK = ",".join(COLUMNS[:5])

# Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
_FORMULA = re.compile(
    r"""(^|;)(?=[\s"]{0,100}[=+\-@\uff1d\uff0b\uff0d\uff20\ufe66\ufe62\ufe63\ufe6b]|[\s"]{101})"""
)


def render_csv(report: Report) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for number, group in enumerate(report.groups, 1):
        tasks = {task.task: task for task in group.task_rows}
        for run in group.runs:
            writer.writerow(
                defuse(cell) if isinstance(cell, str) else cell
                for cell in _row(number, group, run, tasks[run.task])
            )
    return text.getvalue()


def defuse(cell: str) -> str:
    """The cell, with an apostrophe wherever a spreadsheet would read a formula."""
    return _FORMULA.sub(r"\1'", one_line(cell))


def _row(number: int, group: Group, run: RunRow, task: TaskRow) -> list[object]:
    minutes = [review.minutes for review in run.reviews if review.minutes is not None]
    return [
        *(run.run_id, group.authority, number, group.ranked, run.task, run.task_digest, run.agent, run.model),
        *(run.attempt, run.started_at, run.outcome, *map(run.gates.get, GATES), " ".join(run.failures)),
        *((run.stop.stage, run.stop.code, run.stop.late) if run.stop else (None, None, None)),
        *(run.seconds, run.input_tokens, run.output_tokens, sum(minutes) if minutes else None),
        " | ".join(review.failure_type for review in run.reviews if review.failure_type),
        " | ".join(review.note for review in run.reviews if review.note),
        *(run.cost_usd, run.retries, run.replacement, run.replaced_by),
        *(task.title, task.date, " ".join(task.concerns or ())),
    ]
