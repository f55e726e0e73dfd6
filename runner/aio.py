"""The commands as coroutines. They print nothing, and raise `BadInput` where a command exits with 2."""

import functools
import os
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, Unpack

import anyio
from anyio.to_thread import run_sync

from runner.attempt import use_cases
from runner.attempt.recovery import recover_runs
from runner.attempt.supervisor import Run, run_attempt
from runner.attempt.use_cases import Readiness, contract_request, stub_request
from runner.checks import audit as auditing
from runner.checks import calibrate as calibrating
from runner.checks import rerun as rerunning
from runner.errors import BadInput
from runner.evidence.events import Observer
from runner.evidence.seal import Finding
from runner.formats.calibration import Calibration
from runner.formats.comparison import SWEEP
from runner.formats.contract import Contract, LockOptions
from runner.formats.keywords import (
    CommitKeywords,
    EditKeywords,
    FreezeKeywords,
    LockKeywords,
    MineKeywords,
    ReportKeywords,
)
from runner.formats.loading import StrPath, optional_path, user_path
from runner.formats.mining import Mined
from runner.formats.options import JobsOptions
from runner.formats.plan import MAX_AGENTS, MAX_TASKS, PAUSE_AFTER, PER_SERVER
from runner.formats.report_options import ReportOptions
from runner.formats.sweep import CheckedPlan
from runner.formats.task_options import EditOptions, FreezeOptions, MineOptions
from runner.freezing import edit as editing
from runner.freezing import freeze as freezing
from runner.freezing import mine as mining
from runner.freezing.bundled import open_task
from runner.freezing.settings import with_settings
from runner.host.waiting import unless_interrupted
from runner.reports import writing
from runner.reports.model import Report
from runner.sweeps.comparing import Compared, CompareOptions, plan_comparison, report_comparison
from runner.sweeps.dispatch import run_sweep
from runner.sweeps.plans import PlanLimits, read_plan
from runner.sweeps.progress import Summary
from runner.sweeps.use_cases import Preview, SweepOptions, open_workers, preview_sweep
from runner.tasks.folder import Task

P = ParamSpec("P")
T = TypeVar("T")


def _public(function: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Recover abandoned runs first, and let clean-up finish when asyncio cancels the caller."""

    @functools.wraps(function)
    async def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        await run_sync(recover_runs)
        # In a task group, asyncio's own cancellation becomes one that respects shields.
        (result,) = await unless_interrupted(lambda: function(*arguments, **keywords), anyio.Event())
        return result

    return call


@_public
async def freeze(repository: StrPath, commit: str, out: StrPath, **options: Unpack[FreezeKeywords]) -> Task:
    """Make a task from one commit. `prompt` is the text itself. Raises `Refused` if the commit is unfit."""
    source = user_path(repository)
    return await freezing.freeze(
        source, commit, user_path(out), with_settings(source, FreezeOptions.of(options))
    )


@_public
async def mine(repository: StrPath, out: StrPath, **options: Unpack[MineKeywords]) -> Mined:
    """Make a task in `out` from every commit that gives a valid one. Calling it again resumes."""
    source = user_path(repository)
    return await mining.mine(source, user_path(out), with_settings(source, MineOptions.of(options)))


@_public
async def edit(task: Task | StrPath, out: StrPath, **options: Unpack[EditKeywords]) -> Task:
    """Copy a task with another prompt or title, and review it again. `prompt` is the text itself."""
    checked = EditOptions.of(options)
    return await editing.edit(await open_task(task), user_path(out), checked)


@_public
async def lock(
    task: Task | StrPath, agent: str, out: StrPath | None = None, **options: Unpack[LockKeywords]
) -> Contract:
    """Pin a contract, and write it if `out` is given. `options` are the other keys of a template."""
    return await use_cases.lock(task, LockOptions.of({"agent": agent, **options}), optional_path(out))


@_public
async def check(
    contract: Contract | StrPath,
    *,
    attempt: int | None = None,
    explore: bool = False,
    task: StrPath | None = None,
) -> Readiness:
    """Run every stage before the agent, and spend nothing."""
    return await use_cases.check(contract, attempt, explore, task)


@_public
async def run(
    contract: Contract | StrPath,
    out: StrPath | None = None,
    *,
    attempt: int = 1,
    explore: bool = False,
    task: StrPath | None = None,
    observer: Observer | None = None,
) -> Run:
    """Run the agent once. A stop is returned as a sealed result, not raised."""
    return await run_attempt(await contract_request(contract, out, attempt, explore, task), observer=observer)


@_public
async def score(
    task: Task | StrPath,
    patch: bytes,
    out: StrPath | None = None,
    *,
    evidence: bytes | None = None,
    accept_shared_loopback: bool = False,
) -> Run:
    """Judge a patch, and the claim in `evidence`, by the five gates."""
    return await run_attempt(await stub_request(task, out, accept_shared_loopback, patch or b"", evidence))


@_public
async def calibrate(
    tasks: Sequence[Task | StrPath],
    out: StrPath,
    *,
    jobs: int | None = None,
    accept_shared_loopback: bool = False,
) -> Calibration:
    """Check the scorer with patches whose verdicts are known. With no `tasks`, on the bundled ones."""
    _require_lists(tasks=tasks)
    jobs = JobsOptions.of({"jobs": jobs}).jobs
    return await calibrating.calibrate(
        tasks, user_path(out), jobs=jobs, accept_shared_loopback=accept_shared_loopback
    )


@_public
async def sweep(
    plan: StrPath,
    templates: StrPath,
    out: StrPath,
    *,
    dispatch: bool = False,
    jobs: int | None = None,
    per_server: int = PER_SERVER,
    max_agents: int = MAX_AGENTS,
    max_tasks: int = MAX_TASKS,
    pause_after: int = PAUSE_AFTER,
    scheduler: str | None = None,
    extend: bool = False,
    max_cost: float | None = None,
    observer: Observer = lambda event: None,
) -> Preview | Summary:
    """Preview a plan, or with `dispatch` run it. Calling it again resumes."""
    _require_positive(jobs=jobs, per_server=per_server, pause_after=pause_after)
    checked = await read_plan(user_path(plan), PlanLimits(user_path(templates), max_agents, max_tasks))
    folder, options = user_path(out), SweepOptions(jobs, per_server, scheduler, extend, max_cost)
    if not dispatch:
        return await preview_sweep(checked, folder, options)
    return await _dispatch(checked, folder, options, pause_after, observer)


@_public
async def compare(
    repository: StrPath,
    agents: Sequence[StrPath],
    out: StrPath,
    *,
    tasks: int | None = None,
    attempts: int | None = None,
    dispatch: bool = False,
    max_cost: float | None = None,
    jobs: int | None = None,
    per_server: int = PER_SERVER,
    model_url: str | None = None,
    api_key_env: str | None = None,
    provider: str | None = None,
    timeout_seconds: int | None = None,
    max_requests: int | None = None,
    accept_shared_loopback: bool = False,
    revisions: Sequence[str] | None = None,
    commits: Sequence[str] | None = None,
    observer: Observer = lambda event: None,
    **options: Unpack[CommitKeywords],
) -> Compared:
    """Mine tasks and plan a sweep of `agents` in `out`. With `dispatch`, run it and write its report."""
    _require_lists(agents=agents)
    _require_positive(tasks=tasks, attempts=attempts, jobs=jobs, per_server=per_server)
    _require_positive(timeout_seconds=timeout_seconds, max_requests=max_requests)
    source, folder = user_path(repository), user_path(out)
    selecting = {"limit": tasks, "revisions": revisions, "commits": commits, "jobs": jobs}
    selection = with_settings(source, MineOptions.of({**options, **selecting}))
    shared = {
        "model_url": model_url,
        "api_key_env": api_key_env,
        "provider": provider,
        "timeout_seconds": timeout_seconds,
        "max_requests": max_requests,
        "accept_shared_loopback": accept_shared_loopback,
    }
    sweeping = SweepOptions(jobs, per_server, None, extend=True, max_cost=max_cost)
    checked, compared = await plan_comparison(
        source,
        folder,
        CompareOptions([os.fspath(each) for each in agents], shared, selection, attempts, sweeping),
        lambda into, wanted: mining.mine(source, into, wanted),
    )
    if not dispatch:
        return compared
    return await report_comparison(
        compared, await _dispatch(checked, folder / SWEEP, sweeping, PAUSE_AFTER, observer)
    )


@_public
async def report(paths: StrPath | Sequence[StrPath], **options: Unpack[ReportKeywords]) -> Report:
    """Audit runs and compare the agents that made them. Each format that is given a file is written."""
    given = [user_path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    return await writing.report(given, ReportOptions.of(options))


@_public
async def audit(path: StrPath) -> list[Finding]:
    """What was changed, removed or added in a run, sweep, task or archive. Empty when it is intact."""
    return (await auditing.audit(user_path(path))).findings


@_public
async def rerun(
    run: StrPath, out: StrPath | None = None, *, task: StrPath | None = None, accept_profiles: bool = False
) -> rerunning.Rerun:
    """Start a run's agent again on its recorded answers, and say whether the patch and the gates are the same."""
    return await rerunning.rerun(
        user_path(run), optional_path(out), task=task, accept_profiles=accept_profiles
    )


async def _dispatch(
    checked: CheckedPlan, folder: Path, options: SweepOptions, pause_after: int, observer: Observer
) -> Summary:
    async with open_workers(checked, options) as pool:
        return await run_sweep(
            checked,
            folder,
            pool,
            anyio.Event(),
            lambda event, _: observer(event),
            pause_after,
            extend=options.extend,
            max_cost=options.max_cost,
        )


def _require_lists(**values: object) -> None:
    if single := [name for name, value in values.items() if isinstance(value, str | os.PathLike | Task)]:
        raise BadInput(f"`{single[0]}` takes a list, not one string, path or task.")


def _require_positive(**values: int | None) -> None:
    if low := [name for name, value in values.items() if value is not None and value < 1]:
        raise BadInput(f"`{low[0]}` must be at least 1.")
