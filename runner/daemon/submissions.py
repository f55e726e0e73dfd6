"""Turns a submission into work that no longer depends on the submitted files."""

from dataclasses import dataclass
from pathlib import Path

from runner.attempt.locking import read_contract
from runner.errors import BadInput
from runner.formats.job import Submission
from runner.formats.loading import user_path
from runner.formats.sweep import Proposal
from runner.sweeps.folder import check_folder
from runner.sweeps.plans import Approval, read_plan
from runner.workers.requests import Order


@dataclass(frozen=True)
class Policy:
    """What the daemon's operator allows a plan."""

    templates: Path | None
    """When set, no submission may name another folder."""
    max_agents: int
    max_tasks: int
    pause_after: int


async def take_in(submission: Submission, policy: Policy) -> tuple[Order | Proposal, Path]:
    """The work, and the folder that it will write."""
    source = user_path(submission.contract or submission.plan or "")
    if not source.is_file():  # Reading a pipe would block the daemon.
        raise BadInput(f"{source} is not a file.")
    out = user_path(submission.out) if submission.out else None
    if submission.contract:
        order = _order(source, submission, out)
        order.out = order.request().checked_out()
        return order, order.out
    assert out is not None
    approval = Approval(_templates(submission, policy), policy.max_agents, policy.max_tasks)
    proposal = await read_plan(source, approval)
    check_folder(out, proposal)
    return proposal, out


def _order(source: Path, submission: Submission, out: Path | None) -> Order:
    contract = read_contract(source)
    if contract.launcher:
        raise BadInput(f"{source} pins its `launcher`, which the daemon is not. Use `replay run`.")
    return Order(
        kind="attempt",
        task=user_path(submission.task or contract.task.path),
        task_digest=contract.task.digest,
        contract=contract,
        out=out,
        attempt=submission.attempt,
        explore=submission.explore,
    )


def _templates(submission: Submission, policy: Policy) -> Path:
    named = user_path(submission.templates) if submission.templates else policy.templates
    if named is None:
        raise BadInput("A plan needs `templates`: give --templates to `submit` or to `serve`.")
    if policy.templates not in (None, named):
        raise BadInput(f"`templates`: this daemon approves only those in {policy.templates}.")
    return named
