"""The commands that run many attempts."""

import contextlib
import os
from pathlib import Path
from typing import Annotated

import anyio

from runner.cli.frame import INTERRUPTED, OK
from runner.cli.options import (
    Extend,
    Json,
    MaxAgents,
    MaxTasks,
    PauseAfter,
    PerServer,
    SweepCost,
    argument,
    flag,
    option,
)
from runner.cli.signals import draining_on_sigterm, run_cancellable
from runner.cli.views.live import live_sweep
from runner.cli.views.output import print_json, print_progress, print_result
from runner.cli.views.sweeps import show_preview, show_summary, sweep_exit_code
from runner.daemon.client import socket_path
from runner.daemon.server import open_daemon
from runner.daemon.submissions import Policy
from runner.formats.loading import optional_path, user_path
from runner.formats.plan import MAX_AGENTS, MAX_TASKS, PAUSE_AFTER, PER_SERVER
from runner.formats.sweep import CheckedPlan
from runner.sweeps.dispatch import run_sweep
from runner.sweeps.plans import PlanLimits, approved_templates, read_plan
from runner.sweeps.progress import Summary
from runner.sweeps.use_cases import SweepOptions, open_workers, preview_sweep


def sweep_command(
    plan: Annotated[str, argument("PLAN", "Names the tasks, agents and attempts.")],
    templates: Annotated[str, option("DIR", "The approved agents, as NAME.toml.")],
    out: Annotated[str, option("DIR", "A new folder, or this plan's sweep to resume.")],
    dispatch: Annotated[bool, flag("Run it. Without this, only preview.", "--dispatch")] = False,
    jobs: Annotated[
        int | None, option("N", "Attempts at once. [default: 1, or each cluster worker]", min=1)
    ] = None,
    per_server: PerServer = PER_SERVER,
    max_agents: MaxAgents = MAX_AGENTS,
    max_tasks: MaxTasks = MAX_TASKS,
    pause_after: PauseAfter = PAUSE_AFTER,
    extend: Extend = False,
    max_cost: SweepCost = None,
    scheduler: Annotated[str | None, option("ADDRESS", "Run on this Dask scheduler's workers.")] = None,
    as_json: Json = False,
) -> int:
    folder, limits = user_path(out), PlanLimits(user_path(templates), max_agents, max_tasks)
    options = SweepOptions(jobs, per_server, scheduler, extend, max_cost)
    checked = run_cancellable(lambda: read_plan(user_path(plan), limits))
    if not dispatch:
        show_preview(run_cancellable(lambda: preview_sweep(checked, folder, options)), as_json)
        return OK
    if scheduler is not None and not scheduler.startswith("tls://"):
        print_progress(
            "warning: without tls://, whoever reaches the cluster can read its hidden tests.", "yellow"
        )

    summary = dispatch_sweep(checked, folder, options, pause_after)
    with contextlib.suppress(OSError):  # The terminal may have closed hours ago.
        if as_json:
            print_json({"format": 1, "dispatch_ready": True, "out": str(folder), **summary.model_dump()})
        else:
            print_result()
            show_summary(summary.model_dump(), folder)
    return sweep_exit_code(summary)


def dispatch_sweep(checked: CheckedPlan, folder: Path, options: SweepOptions, pause_after: int) -> Summary:
    """Run it for a person to watch, and to end by a signal."""

    async def work() -> Summary:
        async with open_workers(checked, options) as pool, draining_on_sigterm(pool.drain) as interrupt:
            with live_sweep() as view:
                return await run_sweep(
                    checked,
                    folder,
                    pool,
                    interrupt,
                    view.listen,
                    pause_after,
                    extend=options.extend,
                    max_cost=options.max_cost,
                    watcher=view.watch,
                )

    return anyio.run(work)


def serve_command(
    jobs: Annotated[int, option("N", "Attempts at once.", min=1, max=256)] = 1,
    per_server: PerServer = PER_SERVER,
    templates: Annotated[str | None, option("DIR", "Approve these templates, and no others.")] = None,
    max_agents: MaxAgents = MAX_AGENTS,
    max_tasks: MaxTasks = MAX_TASKS,
    pause_after: PauseAfter = PAUSE_AFTER,
    as_json: Json = False,
) -> int:
    policy = Policy(optional_path(templates), max_agents, max_tasks, pause_after)
    if policy.templates:
        approved_templates(policy.templates)

    async def work() -> int:
        async with (
            open_daemon(jobs, per_server, policy) as service,
            draining_on_sigterm(service.pool.drain) as interrupt,
        ):
            print_progress(f"Listening on {socket_path()}")
            if as_json:
                print_json({"format": 1, "socket": str(socket_path()), "pid": os.getpid(), "workers": jobs})
            await service.run(interrupt)
        return INTERRUPTED if interrupt.is_set() else OK

    return anyio.run(work)
