import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runner.cli.frame import OK, Json, command, run_cancellable
from runner.cli.sweep_options import MaxAgents, MaxTasks, PauseAfter, PerServer
from runner.errors import BadInput
from runner.formats.defaults import MAX_AGENTS, MAX_TASKS, PAUSE_AFTER, PER_SERVER

if TYPE_CHECKING:
    from runner.formats.sweep import CheckedPlan
    from runner.sweeps.progress import Summary
    from runner.workers.pool import Pool


@command("sweep")
def sweep(
    plan: Annotated[str, typer.Argument(metavar="PLAN", help="Names the tasks, agents and attempts.")],
    templates: Annotated[str, typer.Option(metavar="DIR", help="The approved agents, as NAME.toml.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder, or this plan's sweep to resume.")],
    dispatch: Annotated[bool, typer.Option("--dispatch", help="Run it. Without this, only preview.")] = False,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Attempts at once. [default: 1, or each cluster worker]"),
    ] = None,
    per_server: PerServer = PER_SERVER,
    max_agents: MaxAgents = MAX_AGENTS,
    max_tasks: MaxTasks = MAX_TASKS,
    pause_after: PauseAfter = PAUSE_AFTER,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    as_json: Json = False,
) -> int:
    """Preview or run a plan: every agent on every task."""
    import anyio

    from runner.cli.views.output import print_json, print_result
    from runner.cli.views.sweeps import show_summary, sweep_exit_code
    from runner.formats.loading import user_path
    from runner.sweeps.plans import PlanLimits, read_plan

    folder, limits = user_path(out), PlanLimits(user_path(templates), max_agents, max_tasks)
    checked = run_cancellable(lambda: read_plan(user_path(plan), limits))
    if not dispatch:
        _preview(checked, folder, jobs or 1, per_server, as_json)
        return OK
    workers = _workers(scheduler, jobs and min(jobs, checked.planned), per_server)
    summary = anyio.run(_dispatch, checked, folder, workers, pause_after)
    with contextlib.suppress(OSError):  # The terminal may have closed hours ago.
        if as_json:
            print_json({"format": 1, "dispatch_ready": True, "out": str(folder), **summary.model_dump()})
        else:
            print_result()
            show_summary(summary.model_dump(), folder)
    return sweep_exit_code(summary)


def _workers(
    scheduler: str | None, jobs: int | None, per_server: int
) -> contextlib.AbstractAsyncContextManager["Pool"]:
    from importlib.util import find_spec

    if scheduler is None:
        from runner.workers.local import local_pool

        return local_pool(jobs or 1, per_server)
    if find_spec("distributed") is None:
        raise BadInput("--scheduler needs Dask. Install replay-runner[cluster].")
    from runner.cli.views.output import print_progress
    from runner.workers.cluster import cluster_pool

    if not scheduler.startswith("tls://"):
        print_progress(
            "warning: without tls://, whoever reaches the cluster can read its hidden tests.", "yellow"
        )
    return cluster_pool(scheduler, jobs, per_server)


async def _dispatch(
    checked: "CheckedPlan",
    folder: Path,
    workers: contextlib.AbstractAsyncContextManager["Pool"],
    pause_after: int,
) -> "Summary":
    from runner.cli.views.sweeps import draining_on_sigterm, live_progress
    from runner.sweeps.dispatch import run_sweep

    async with workers as pool, draining_on_sigterm(pool.drain) as interrupt:
        with live_progress() as listener:
            return await run_sweep(checked, folder, pool, interrupt, listener, pause_after)


def _preview(checked: "CheckedPlan", folder: Path, jobs: int, per_server: int, as_json: bool) -> None:
    from runner.cli.views.output import print_json, print_result, print_table
    from runner.cli.views.sweeps import clock
    from runner.formats.model import DEFAULT_MODEL
    from runner.sweeps.folder import check_folder
    from runner.sweeps.plans import model_url, worst_case_seconds

    resumes = check_folder(folder, checked) is not None
    planned = checked.planned
    seconds = worst_case_seconds(checked, jobs, per_server)
    if as_json:
        figures = {"planned": planned, "jobs": jobs, "per_server": per_server, "worst_case_seconds": seconds}
        head = {"format": 1, "dispatch_ready": False, "out": str(folder), "resumes": resumes}
        print_json(head | figures | checked.model_dump(mode="json"))
        return
    print_table(("task", "folder"), [(task.key, task.path) for task in checked.tasks])
    print_result()
    rows = []
    for agent in checked.agents:
        options, url = agent.options, model_url(agent.options)
        model = f"{options.model or DEFAULT_MODEL} at {url}" if url else "none"
        added = f"{len(agent.prompt):,} characters" if agent.prompt else "none"
        rows.append((agent.id, agent.template, options.agent, model, clock(options.timeout_seconds), added))
    print_table(("id", "template", "agent", "model", "time limit", "added prompt"), rows)
    print_result()
    print_result(f"Attempts: {planned:,} ({checked.attempts:,} for each agent on each task).")
    print_result(f"Worst case: {clock(seconds)}, with --jobs {jobs} and --per-server {per_server}.")
    print_result(f"Nothing was started. Add --dispatch to {'resume' if resumes else 'run'} it.", "bold")
