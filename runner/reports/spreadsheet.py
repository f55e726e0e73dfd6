"""A report as CSV, one row for each run."""

import csv
import io
import re

from runner.formats.result import GATES
from runner.formats.text import one_line
from runner.reports.model import Group, Report, RunRow, TaskRow

MARK = "run_id,authority,group,ranked,task"
_HEADER = (
    f"{MARK},task_digest,agent,model,attempt,started_at,outcome,{','.join(GATES)},failures,"
    "stop_stage,stop_code,stop_late,seconds,input_tokens,output_tokens,"
    "review_minutes,review_failure_types,review_notes,cost_usd,retries,replacement,replaced_by,"
    "task_title,task_date,task_concerns,"
    "ready_to_merge,failed_checks,silenced,own_tests,removed_tests,size_ratio,never_used"
)

# Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
_FORMULA = re.compile(
    r"""(^|;)(?=[\s"]{0,100}[=+\-@\uff1d\uff0b\uff0d\uff20\ufe66\ufe62\ufe63\ufe6b]|[\s"]{101})"""
)


def render_csv(report: Report) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _HEADER.split(","), extrasaction="ignore")
    writer.writeheader()
    for number, group in enumerate(report.groups, 1):
        tasks = {task.task: task for task in group.task_rows}
        for run in group.runs:
            row = _row(number, group, run, tasks[run.task])
            writer.writerow(
                {name: defuse(cell) if isinstance(cell, str) else cell for name, cell in row.items()}
            )
    return text.getvalue()


def defuse(cell: str) -> str:
    """The cell, with an apostrophe wherever a spreadsheet would read a formula."""
    return _FORMULA.sub(r"\1'", one_line(cell))


def _row(number: int, group: Group, run: RunRow, task: TaskRow) -> dict[str, object]:
    minutes = [review.minutes for review in run.reviews if review.minutes is not None]
    row: dict[str, object] = {
        **dict(run),
        **{gate: run.gates.get(gate) for gate in GATES},
        "authority": group.authority,
        "group": number,
        "ranked": group.ranked,
        "failures": " ".join(run.failures),
        "failed_checks": " | ".join(run.failed_checks or ()),
        "never_used": " | ".join(
            each.title for each in run.configuration_use if not each.reached or each.used is False
        ),
        "review_minutes": sum(minutes) if minutes else None,
        "review_failure_types": " | ".join(
            review.failure_type for review in run.reviews if review.failure_type
        ),
        "review_notes": " | ".join(review.note for review in run.reviews if review.note),
        "task_title": task.title,
        "task_date": task.date,
        "task_concerns": " ".join(task.concerns or ()),
    }
    if run.stop:
        row |= {"stop_stage": run.stop.stage, "stop_code": run.stop.code, "stop_late": run.stop.late}
    return row
