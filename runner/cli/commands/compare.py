"""The command that goes from a repository to a ranking."""

import contextlib
import os
from pathlib import Path
from typing import Annotated

import typer

from runner.agents import AGENTS
from runner.cli.commands.sweeps import dispatch_sweep
from runner.cli.flags import Choices
from runner.cli.frame import FAULT, OK
from runner.cli.options import Json, PerServer, Repository, SharedLoopback, SweepCost, flag, option
from runner.cli.signals import run_cancellable
from runner.cli.views.mining import mining_progress, show_mined
from runner.cli.views.output import print_json, print_progress, print_result
from runner.cli.views.reports import show_report
from runner.cli.views.sweeps import show_plan, show_summary, sweep_exit_code
from runner.formats.comparison import PLAN, SWEEP, TEMPLATES
from runner.formats.loading import user_path
from runner.formats.mining import Mined
from runner.formats.model import BasicBudgets, ServerOptions
from runner.formats.plan import PAUSE_AFTER, PER_SERVER
from runner.formats.task_options import CommitOptions, MineOptions, WalkOptions
from runner.freezing.mine import mine
from runner.freezing.settings import with_settings
from runner.providers import PROVIDERS
from runner.sweeps.comparing import (
    DEFAULT_TASKS,
    Compared,
    CompareOptions,
    plan_comparison,
    report_comparison,
)
from runner.sweeps.use_cases import SweepOptions


def compare_command(
    repository: Repository,
    agent: Annotated[
        list[str],
        option("AGENT", f"NAME, NAME=MODEL or a template file; repeat it. The names: {', '.join(AGENTS)}."),
    ],
    out: Annotated[str, option("DIR", "A new folder, or an earlier comparison to resume or add to.")],
    tasks: Annotated[int | None, option("N", f"How many to mine. [default: {DEFAULT_TASKS}]", min=1)] = None,
    attempts: Annotated[int | None, option("N", "Of each agent at each task. [default: 1]", min=1)] = None,
    dispatch: Annotated[bool, flag("Run it. Without this, ask at a terminal.", "--dispatch")] = False,
    max_cost: SweepCost = None,
    jobs: Annotated[int | None, option("N", "Commits, and then attempts, at once.", min=1)] = None,
    per_server: PerServer = PER_SERVER,
    *,
    server: Annotated[ServerOptions, Choices(provider=PROVIDERS)],
    budgets: BasicBudgets,
    accept_shared_loopback: SharedLoopback = False,
    walk: WalkOptions,
    freezing: CommitOptions,
    as_json: Json = False,
) -> int:
    source, folder = user_path(repository), user_path(out)
    mining = freezing.to(MineOptions, limit=tasks, jobs=jobs, **walk.given())
    mining = with_settings(source, mining, print_progress)
    sweeping = SweepOptions(jobs, per_server, None, extend=True, max_cost=max_cost)

    async def miner(into: Path, wanted: MineOptions) -> Mined:
        with mining_progress() as (observer, on_step):
            mined = await mine(source, into, wanted, observer=observer, on_step=on_step)
        if not as_json:
            show_mined(mined, into, as_json=False)
            print_result()
        return mined

    shared = server.given() | budgets.given() | {"accept_shared_loopback": accept_shared_loopback}
    options = CompareOptions(agent, shared, mining, attempts, sweeping)
    checked, compared = run_cancellable(
        lambda: plan_comparison(source, folder, options, miner, print_progress)
    )
    if not as_json:
        show_plan(compared.plan)
        print_result(f"You may edit {folder / PLAN} and the files in {folder / TEMPLATES} before they run.")
    for warning in compared.warnings:
        print_progress(f"warning: {warning}", "yellow")
    if not dispatch and (as_json or not _agrees()):
        if as_json:
            print_json(compared)
        else:
            print_result("Nothing was started. Add --dispatch to run it.", "bold")
        return OK
    summary = dispatch_sweep(checked, folder / SWEEP, sweeping, PAUSE_AFTER)
    run_cancellable(lambda: report_comparison(compared, summary))
    with contextlib.suppress(OSError):  # The terminal may have closed hours ago.
        print_json(compared) if as_json else _show_outcome(compared)
    return sweep_exit_code(summary) or (FAULT if compared.report and compared.report.left_out else OK)


def _agrees() -> bool:
    if not (os.isatty(0) and os.isatty(2)):
        return False
    try:
        return typer.confirm("Run it now?", err=True)
    except typer.Abort:
        return False


def _show_outcome(compared: Compared) -> None:
    assert compared.summary is not None
    print_result()
    show_summary(compared.summary.model_dump(), Path(compared.out, SWEEP))
    if compared.report:
        print_result()
        show_report(compared.report)
        print_result()
        print_result(f"Report: {compared.html}", "bold")
