"""Shows a comparison: as it is planned and run, how it ended, and how its folder stands."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path

import typer

from runner.cli.views.live import TerminalSweep
from runner.cli.views.mining import mining_progress, show_mined
from runner.cli.views.output import print_json, print_progress, print_result, print_table
from runner.cli.views.reports import show_report
from runner.cli.views.sweeps import show_plan, show_summary
from runner.comparison.frontend import Compared, CompareFrontend, WrittenPrompts
from runner.comparison.status import ComparisonStatus
from runner.formats.comparison import PLAN, SWEEP, TEMPLATES
from runner.formats.mining import Mined
from runner.formats.text import counted, dollars, one_line
from runner.reports.model import Decision

_MAX_COMMITS = 10


class TerminalCompare(TerminalSweep, CompareFrontend):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json, self._is_previewed = as_json, False

    def step(self, words: str) -> None:
        print_progress(words)

    def warn(self, warning: str) -> None:
        super().warn(warning)
        print_progress(f"warning: {warning}", "yellow")

    async def mine(self, mine: Callable[..., Awaitable[Mined]], folder: Path) -> Mined:
        with mining_progress() as (observer, on_step):
            mined = await mine(observer=observer, on_step=on_step)
        if mined.commits and not (self._as_json or self._is_previewed):
            show_mined(mined, folder, as_json=False)
            print_result()
        return mined

    def show_preview(self, compared: Compared) -> None:
        self._is_previewed = True
        if self._as_json:
            return
        show_plan(compared.plan, compared.most_tasks)
        if compared.writing:
            _show_writing(compared.writing, (compared.most_tasks or 0) - len(compared.plan.tasks))
        out = Path(compared.out)
        print_result(f"You may edit {out / PLAN} and the files in {out / TEMPLATES} before they run.")

    def agrees(self) -> bool:
        if self._as_json or not (os.isatty(0) and os.isatty(2)):
            return False
        try:
            return typer.confirm("Run it now?", err=True)
        except typer.Abort:
            return False

    def show_standing(self, decision: Decision, tasks: int) -> None:
        print_progress(f"After {counted(tasks, 'task')}: {one_line(decision.sentence)}", "bold")


def show_compared(compared: Compared, as_json: bool) -> None:
    if as_json:
        print_json(compared)
        return
    if compared.summary:
        print_result()
        show_summary(compared.summary.model_dump(), Path(compared.out, SWEEP))
    if compared.report:
        print_result()
        show_report(compared.report)
        print_result()
    _show_new_commits(compared)
    if compared.report:
        print_result(one_line(compared.report.decision.sentence), "bold")
        print_result(f"Report: {compared.html}", "bold")
    if not compared.summary:
        print_result("Nothing was started. Add --dispatch to run it.", "bold")


def _show_writing(writing: WrittenPrompts, unmined: int) -> None:
    cost = writing.cost_usd
    spent = "an unknown sum, which --price would give" if cost is None else dollars(cost)
    print_result(f"Writing the prompts of {counted(writing.tasks, 'task')} has cost {spent}.")
    if cost and unmined > 0:
        more = dollars(cost / writing.tasks * unmined)
        print_result(f"At that rate, those of {unmined:,} more would cost {more}.")
    if writing.kept_plain:
        print_result(f"The writer failed at {writing.kept_plain:,}, which kept the plain prompt.", "yellow")


def _show_new_commits(compared: Compared) -> None:
    if not (commits := compared.new_commits):
        return
    print_result(f"A higher --tasks could add {counted(len(commits), 'new commit')}:")
    for each in commits[:_MAX_COMMITS]:
        print_result(f"  {each.commit[:8]} {one_line(each.subject)[:70]}")
    if commits[_MAX_COMMITS:]:
        print_result("  (--json lists them all)")


def show_comparison(status: ComparisonStatus, as_json: bool) -> None:
    if as_json:
        print_json(status)
        return
    print_result(f"A comparison on {status.repository}, with {counted(len(status.tasks), 'task')}.", "bold")
    if status.decision:
        print_result(one_line(status.decision.sentence))
    print_result()
    rows = [
        (f"{each.id} (retired)" if each.retired else each.id, each.accepted, each.rejected, each.stopped)
        for each in status.agents
    ]
    print_table(("agent", "accepted", "rejected", "stopped"), rows)
    print_result()
    if not status.planned:
        print_result("It has not been dispatched.")
        return
    cost = "" if status.cost_usd is None else f", which cost {dollars(status.cost_usd)}"
    print_result(f"{status.planned:,} attempts were planned. It holds {counted(status.sealed, 'run')}{cost}.")
    if status.html:
        print_result(f"Report: {status.html}")
