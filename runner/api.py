"""The commands as blocking functions. They print nothing, and raise `BadInput` where a command exits with 2."""

import os
from collections.abc import Sequence
from functools import partial

import anyio

from runner.attempt.locking import GIVEN_PATCH, lock_contract, read_contract, stub_contract, write_contract
from runner.attempt.state import Request
from runner.attempt.supervisor import Run, run_attempt
from runner.checks.audit import audit_all
from runner.errors import BadInput
from runner.evidence.archives import cached, opened
from runner.evidence.events import Observer
from runner.evidence.runs import recover_runs
from runner.evidence.seal import Finding
from runner.formats.contract import Contract, LockOptions
from runner.formats.loading import user_path, validate
from runner.freezing.bundled import open_task
from runner.freezing.freeze import freeze as freeze_commit
from runner.freezing.options import FreezeOptions
from runner.tasks.folder import Task

StrPath = str | os.PathLike[str]


def freeze(
    repository: StrPath,
    commit: str,
    out: StrPath,
    *,
    base: str | None = None,
    prompt: str | None = None,
    setup: str | None = None,
    test: str | None = None,
    allow: Sequence[str] = (),
    protect: Sequence[str] = (),
    test_paths: Sequence[str] = (),
    tools: Sequence[str] = (),
    subdir: str = "",
    accept_leak: bool = False,
) -> Task:
    """Make a task from one commit. `prompt` is the text itself. Raises `Refused` if the commit is unfit."""
    if any(isinstance(each, str) for each in (allow, protect, test_paths, tools)):
        raise BadInput("allow, protect, test_paths and tools each take a list, not one string.")
    options = FreezeOptions(
        base=base,
        prompt=prompt,
        setup=setup,
        test=test,
        allow=allow,
        protect=protect,
        test_paths=test_paths,
        tools=tools,
        subdir=subdir,
        accept_leak=accept_leak,
    )
    return anyio.run(freeze_commit, user_path(repository), commit, user_path(out), options)


def lock(
    task: Task | StrPath,
    agent: str,
    out: StrPath | None = None,
    *,
    command: str | None = None,
    model: str | None = None,
    model_url: str | None = None,
    attempts: int = 1,
    **options: object,
) -> Contract:
    """Pin a contract, and write it if `out` is given. `options` are the other keys of a template."""
    given = {"agent": agent, "command": command, "model": model, "model_url": model_url, "attempts": attempts}
    contract = anyio.run(lock_contract, _task(task), validate(LockOptions, given | options, "the options"))
    if out is not None:
        write_contract(contract, user_path(out))
    return contract


def run(
    contract: Contract | StrPath,
    out: StrPath | None = None,
    *,
    attempt: int = 1,
    explore: bool = False,
    task: StrPath | None = None,
    observer: Observer | None = None,
) -> Run:
    """Run the agent once. A stop is returned as a sealed result, not raised."""
    locked = contract if isinstance(contract, Contract) else read_contract(user_path(contract))
    moved = cached(user_path(task)) if task else None
    return _attempt(Request(locked, user_path(out) if out else None, attempt, explore, moved), observer)


def score(
    task: Task | StrPath,
    patch: bytes,
    out: StrPath | None = None,
    *,
    evidence: bytes | None = None,
    accept_shared_loopback: bool = False,
) -> Run:
    """Judge a patch, and the claim in `evidence`, by the five gates."""
    contract = stub_contract(_task(task), GIVEN_PATCH, accept_shared_loopback=accept_shared_loopback)
    return _attempt(Request(contract, user_path(out) if out else None, patch=patch, claim=evidence), None)


def audit(path: StrPath) -> list[Finding]:
    """What was changed, removed or added in a run, sweep, task or archive. Empty when it is intact."""
    with opened(user_path(path)) as folder:
        return audit_all(folder)[0]


def _task(task: Task | StrPath) -> Task:
    return task if isinstance(task, Task) else anyio.run(open_task, task)


def _attempt(request: Request, observer: Observer | None) -> Run:
    recover_runs()
    return anyio.run(partial(run_attempt, request, observer=observer))
