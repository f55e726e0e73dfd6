"""Gives a sealed result to each attempt whose runner is gone."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from runner.attempt.state import Request
from runner.errors import BadInput, Stage, Stop
from runner.evidence.journal import scratch_journal
from runner.evidence.ledger import Ledger
from runner.evidence.runs import create_run, read_result, record_stop, recover_runs, seal_run
from runner.evidence.seal import UNSEALED
from runner.formats.result import LedgerRecord, RunResult
from runner.workers.requests import Reply, WorkRequest

_DYING_SECONDS = 30


async def await_seals(runs: Sequence[Path]) -> None:
    """Recover these runs. The workers of a killed parent may take a moment to die and free their locks."""
    with anyio.move_on_after(_DYING_SECONDS):
        while True:
            await run_sync(recover_runs)
            if not (runs := [run for run in runs if (run / UNSEALED).exists()]):
                return
            await anyio.sleep(0.05)
    raise Stop(
        "cleanup-incomplete",
        f"The run {runs[0]} is not sealed, and cannot be recovered from here.",
        "Wait for its runner to end, free some disk space, or use the REPLAY_HOME that started it.",
    )


async def recovered_reply(work: WorkRequest) -> Reply | None:
    """How this very attempt ended, if a process that has since died began it."""
    if work.kind != "attempt" or not work.out or not work.out.exists():
        return None
    await await_seals([work.out])
    with contextlib.suppress(BadInput):
        if (result := read_result(work.out)).run_id == work.run_id:
            return Reply.of(result)
    return None


def seal_lost(
    request: Request, stop: Stop, stage: Stage, *, started: bool, claim: LedgerRecord | None
) -> RunResult:
    """Write the result of an attempt that ran on another machine and never came back."""
    assert request.out is not None
    result = request.blank_result()
    result.ledger, result.agent.started = claim, started
    result.model_attempts = int(started and request.contract.model is not None)
    result.notes.append("The coordinator wrote this result. The run's patch, logs and usage are lost.")
    result.cleanup.problems.append("The worker did not confirm its cleanup.")
    record_stop(result, stage, stop)
    with scratch_journal() as journal:
        create_run(journal, request.out, request.contract, result)
        seal_run(request.out, result)
    if claim:
        Ledger().finish(result.run_id, result.outcome)
    return result
