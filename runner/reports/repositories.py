"""Finds which repository a run's task came from."""

from collections.abc import Iterable
from pathlib import Path

from runner.errors import BadInput
from runner.evidence.ledger import Entry
from runner.evidence.runs import CONTRACT, read_result
from runner.formats.contract import Contract
from runner.formats.loading import load_toml
from runner.formats.result import RunResult
from runner.tasks.folder import find_task


def repository_of(result: RunResult, contract: Contract) -> str | None:
    """The repository's name. Where the result does not hold it, the task does, if that is on this machine."""
    if result.task.summary and result.task.summary.repository:
        return result.task.summary.repository
    try:
        return find_task(contract, []).spec.source.repository
    except BadInput:
        return None


def repository_in_ledger(entries: Iterable[Entry]) -> str | None:
    """The repository of one task, from the first of its runs that is still where it was made."""
    for entry in entries:
        try:
            result, contract = read_result(Path(entry.out)), load_toml(Contract, Path(entry.out) / CONTRACT)
        except (BadInput, OSError):
            continue
        if result.task.digest == entry.task_digest and (name := repository_of(result, contract)):
            return name
    return None
