"""Turns a submission into work that no longer depends on the submitted files."""

from pathlib import Path

from anyio.to_thread import run_sync

from runner.attempt.locking import read_contract
from runner.errors import BadInput
from runner.formats.job import JobRequest
from runner.formats.loading import optional_path, user_path
from runner.formats.sweep import CheckedPlan
from runner.formats.sweep_options import PlanJobOptions, ServeOptions
from runner.sweeps.costs import require_prices
from runner.sweeps.folder import check_folder
from runner.sweeps.plans import PlanLimits, read_plan
from runner.workers.requests import WorkRequest


class PlanWork(CheckedPlan, PlanJobOptions):
    """A plan as the queue holds it."""


async def read_submission(
    submission: JobRequest, options: ServeOptions
) -> tuple[WorkRequest | PlanWork, Path]:
    """The work, and the folder that it will write."""
    source = user_path(submission.contract or submission.plan or "")
    if not source.is_file():  # Reading a pipe would block the daemon.
        raise BadInput(f"{source} is not a file.")
    out = user_path(submission.out) if submission.out else None
    if submission.contract:
        work = _work(source, submission, out)
        work.out = work.request().checked_out()
        return work, work.out
    assert out is not None
    limits = PlanLimits(_templates(submission, options), options.max_agents, options.max_tasks)
    checked = await read_plan(source, limits, out)
    await run_sync(check_folder, out, checked, submission.extend)
    if submission.max_cost is not None:
        await run_sync(require_prices, checked, out)
    return PlanWork(**dict(checked), **submission.to(PlanJobOptions).given()), out


def _work(source: Path, submission: JobRequest, out: Path | None) -> WorkRequest:
    contract = read_contract(source)
    if contract.launcher:
        raise BadInput(f"{source} pins its `launcher`, which the daemon is not. Use `replay run`.")
    return WorkRequest(
        kind="attempt",
        task=user_path(submission.task or contract.task.path),
        task_digest=contract.task.digest,
        contract=contract,
        out=out,
        attempt=submission.attempt,
        explore=submission.explore,
    )


def _templates(submission: JobRequest, options: ServeOptions) -> Path:
    approved = optional_path(options.templates)
    named = user_path(submission.templates) if submission.templates else approved
    if named is None:
        raise BadInput("A plan needs `templates`: give --templates to `submit` or to `serve`.")
    if approved not in (None, named):
        raise BadInput(f"`templates`: this daemon approves only those in {approved}.")
    return named
