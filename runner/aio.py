"""The commands as coroutines. They print nothing, and raise `BadInput` where a command exits with 2."""

import functools
import os
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, ParamSpec, TypeVar, Unpack

import anyio
from anyio.to_thread import run_sync

from runner.attempt import commands
from runner.attempt.commands import Readiness, contract_request, stub_request
from runner.attempt.recovery import recover_runs
from runner.attempt.supervisor import Run, run_attempt
from runner.catalogue.bundled import open_task
from runner.comparison import command as comparing
from runner.comparison.frontend import Compared, CompareFrontend
from runner.errors import BadInput
from runner.evidence.events import Observer
from runner.evidence.seal import Finding
from runner.formats.calibration import Calibration
from runner.formats.contract import Contract, LockOptions
from runner.formats.keywords import (
    CompareKeywords,
    EditKeywords,
    FreezeKeywords,
    LockKeywords,
    MineKeywords,
    ReportKeywords,
    SweepKeywords,
)
from runner.formats.loading import StrPath, optional_path, user_path
from runner.formats.mining import Mined
from runner.formats.options import JobsOptions
from runner.formats.report_options import ReportOptions
from runner.formats.sweep_options import CompareOptions, SweepOptions
from runner.formats.task_options import EditOptions, FreezeOptions, MineOptions
from runner.freezing import edit as editing
from runner.freezing import freeze as freezing
from runner.freezing import mine as mining
from runner.freezing.settings import with_settings
from runner.host.waiting import unless_interrupted
from runner.reports import report as reporting
from runner.reports.model import Report
from runner.results import rerun as rerunning
from runner.self_checks import audit as auditing
from runner.self_checks import calibrate as calibrating
from runner.sweeps import commands as sweeping
from runner.sweeps.commands import Preview
from runner.sweeps.progress import Summary
from runner.sweeps.session import SweepFrontend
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
    return await commands.lock(task, LockOptions.of({"agent": agent, **options}), optional_path(out))


@_public
async def check(
    contract: Contract | StrPath,
    *,
    attempt: int | None = None,
    explore: bool = False,
    task: StrPath | None = None,
    live: bool = False,
) -> Readiness:
    """Run every stage before the agent, and spend no attempt. Only `live` asks the model, for a few tokens."""
    return await commands.check(contract, attempt, explore, task, live=live)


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
    observer: Observer = lambda event: None,
    **options: Unpack[SweepKeywords],
) -> Preview | Summary:
    """Preview a plan, or with `dispatch` run it. Calling it again resumes."""
    return await sweeping.sweep(
        user_path(plan),
        user_path(templates),
        user_path(out),
        SweepOptions.of(options),
        SweepFrontend(observer),
    )


@_public
async def compare(
    repository: StrPath,
    agents: Sequence[StrPath],
    out: StrPath,
    *,
    observer: Observer = lambda event: None,
    **options: Unpack[CompareKeywords],
) -> Compared:
    """Mine tasks and plan a sweep of `agents` in `out`. With `dispatch`, run it and write its report."""
    _require_lists(agents=agents)
    typed = [os.fspath(each) for each in agents]
    return await comparing.compare(
        user_path(repository), typed, user_path(out), CompareOptions.of(options), CompareFrontend(observer)
    )


@_public
async def report(paths: StrPath | Sequence[StrPath], **options: Unpack[ReportKeywords]) -> Report:
    """Audit runs and compare the agents that made them. Each format that is given a file is written."""
    given = [user_path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    return await reporting.report(given, ReportOptions.of(options))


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


def _require_lists(**values: object) -> None:
    if single := [name for name, value in values.items() if isinstance(value, str | os.PathLike | Task)]:
        raise BadInput(f"`{single[0]}` takes a list, not one string, path or task.")
