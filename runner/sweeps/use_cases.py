"""`sweep`, as the command line and the API share it."""

import contextlib
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from anyio.to_thread import run_sync

from runner.errors import BadInput
from runner.evidence.seal import SUMS
from runner.formats.base import Stored
from runner.formats.sweep import RUNS, CheckedPlan
from runner.sweeps.costs import attempt_worst_cases, require_prices, worst_case_usd
from runner.sweeps.disk import DiskNeed, disk_need
from runner.sweeps.folder import check_folder
from runner.sweeps.plans import worst_case_seconds
from runner.workers.local import local_pool
from runner.workers.pool import Pool


@dataclass(frozen=True)
class SweepOptions:
    jobs: int | None
    per_server: int
    scheduler: str | None
    extend: bool = False
    max_cost: float | None = None


class Preview(CheckedPlan, Stored):
    """What a sweep would run."""

    dispatch_ready: Literal[False] = False
    out: str
    resumes: bool
    sealed: int
    """The runs that the folder holds already."""
    jobs: int
    per_server: int
    worst_case_seconds: int
    worst_case_usd: float | None
    """Of the whole plan. None if an agent has a model with no known price, or nothing that bounds its tokens."""
    attempt_worst_case_usd: dict[str, float | None]
    """Of one attempt, by agent."""
    max_cost: float | None
    disk: DiskNeed


async def preview_sweep(plan: CheckedPlan, out: Path, options: SweepOptions) -> Preview:
    jobs, per_server = options.jobs or 1, options.per_server
    if options.max_cost is not None:
        await run_sync(require_prices, plan, out, options.max_cost)
    costs = await run_sync(attempt_worst_cases, plan, out)
    return Preview(
        **dict(plan),
        out=str(out),
        resumes=await run_sync(check_folder, out, plan, options.extend) is not None,
        sealed=await run_sync(lambda: sum(1 for _ in out.glob(f"{RUNS}/[!.]*/{SUMS}"))),
        jobs=jobs,
        per_server=per_server,
        worst_case_seconds=worst_case_seconds(plan, jobs, per_server),
        worst_case_usd=worst_case_usd(plan, costs),
        attempt_worst_case_usd=costs,
        max_cost=options.max_cost,
        disk=await run_sync(disk_need, plan, out, jobs),
    )


def open_workers(plan: CheckedPlan, options: SweepOptions) -> contextlib.AbstractAsyncContextManager[Pool]:
    """The pool on which to call `run_sweep`."""
    jobs = options.jobs and min(options.jobs, plan.planned)
    if options.scheduler is None:
        return local_pool(jobs or 1, options.per_server)
    if find_spec("distributed") is None:
        raise BadInput("--scheduler needs Dask. Install replay-runner[cluster].")
    from runner.workers.cluster import cluster_pool  # noqa: PLC0415 (Dask is an optional extra.)

    return cluster_pool(options.scheduler, jobs, options.per_server)
