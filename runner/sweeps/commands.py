"""`sweep`, as the command line and the API share it."""

from pathlib import Path
from typing import Literal

from anyio.to_thread import run_sync

from runner.evidence.seal import SUMS
from runner.formats.base import Stored
from runner.formats.sweep import RUNS, CheckedPlan
from runner.formats.sweep_options import SweepOptions
from runner.sweeps.costs import attempt_worst_cases, require_prices, worst_case_usd
from runner.sweeps.disk import DiskNeed, disk_need
from runner.sweeps.dispatch import run_sweep
from runner.sweeps.folder import check_folder
from runner.sweeps.plans import PlanLimits, read_plan, worst_case_seconds
from runner.sweeps.progress import Summary
from runner.sweeps.rejudging import outdated_runs
from runner.sweeps.session import SweepFrontend, open_session


class Preview(CheckedPlan, Stored):
    """What a sweep would run."""

    dispatch_ready: Literal[False] = False
    out: str
    resumes: bool
    sealed: int
    """The runs that the folder holds already."""
    outdated: int
    """Those of them that an earlier protocol judged. Their patches are judged again before another attempt is made."""
    jobs: int
    per_server: int
    worst_case_seconds: int
    worst_case_usd: float | None
    """Of the whole plan. None if an agent has a model with no known price, or nothing that bounds its tokens."""
    attempt_worst_case_usd: dict[str, float | None]
    """Of one attempt, by agent."""
    max_cost: float | None
    disk: DiskNeed


async def sweep(
    plan: Path, templates: Path, out: Path, options: SweepOptions, frontend: SweepFrontend
) -> Preview | Summary:
    async with frontend.cancellable():
        limits = PlanLimits(templates, options.max_agents, options.max_tasks)
        checked = await read_plan(plan, limits, out)
        if not options.dispatch:
            return await preview_sweep(checked, out, options)
    async with open_session(options, checked.planned, frontend) as session:
        return await run_sweep(checked, out, options, session)


async def preview_sweep(
    plan: CheckedPlan, out: Path, options: SweepOptions, largest: CheckedPlan | None = None
) -> Preview:
    """The worst cases are those of `largest`, if the plan may grow to that."""
    jobs, per_server, largest = options.jobs or 1, options.per_server, largest or plan
    resumes = await run_sync(check_folder, out, plan, options.extend) is not None
    if options.max_cost is not None:
        await run_sync(require_prices, plan, out)
    costs = await run_sync(attempt_worst_cases, plan, out)
    return Preview(
        **dict(plan),
        out=str(out),
        resumes=resumes,
        sealed=await run_sync(sealed_runs, out),
        outdated=len(await run_sync(outdated_runs, out)),
        jobs=jobs,
        per_server=per_server,
        worst_case_seconds=worst_case_seconds(largest, jobs, per_server),
        worst_case_usd=worst_case_usd(largest, costs),
        attempt_worst_case_usd=costs,
        max_cost=options.max_cost,
        disk=await run_sync(disk_need, largest, out, jobs),
    )


def sealed_runs(folder: Path) -> int:
    return sum(1 for _ in folder.glob(f"{RUNS}/[!.]*/{SUMS}"))
