"""Gives a sealed result to each attempt whose runner is gone."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from runner.attempt.state import Request
from runner.errors import BadInput, Stage, Stop
from runner.evidence.journal import Journal, abandoned, scratch_journal
from runner.evidence.ledger import Ledger
from runner.evidence.runs import RESULT, create_run, read_result, record_stop, seal_run
from runner.evidence.seal import UNSEALED
from runner.evidence.spending import forget_usage, known_cost, noted_usage
from runner.formats.result import LedgerRecord, RunResult
from runner.workspaces.pool import tidy

_DYING_SECONDS = 30


def recover_runs() -> list[Path]:
    """Seal as interrupted each run whose runner died, and remove what it left. Returns their folders."""

    sealed = []
    journals = abandoned()
    if journals:
        tidy()
    for journal in journals:
        # What cannot be finished now, on a disk that is still full for one, is left for the next command.
        with contextlib.suppress(OSError, BadInput):
            journal.remove_temporary()
            if out := _seal_abandoned(journal):
                sealed.append(out)
            journal.finish()
        journal.release()
    return sealed


def _seal_abandoned(journal: Journal) -> Path | None:
    """The folder of the run that this has sealed, or None if the journal had no unsealed run."""
    result = journal.state.result
    if result is None or journal.state.out is None:
        return None
    out = Path(journal.state.out)
    marker = out / UNSEALED
    ours = marker.is_file() and marker.read_bytes().startswith(f"{result.run_id}\n".encode())
    if ours:
        if result.stop is None:
            fix = "Start a new run. A spent attempt stays spent."
            record_stop(
                result, journal.state.stage, Stop("interrupted", "The runner died during this run.", fix)
            )
        result.outcome, result.cleanup.complete = "stopped", True
        seal_run(out, result)
    if result.authority != "non-model":
        Ledger().finish(result.run_id, read_result(out).outcome if (out / RESULT).exists() else "stopped")
    return out if ours else None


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


def seal_lost(
    request: Request, stop: Stop, stage: Stage, *, started: bool, claim: LedgerRecord | None
) -> RunResult:
    """Write the result of an attempt that ran on another machine and never came back."""
    assert request.out is not None
    result = request.blank_result()
    result.ledger, result.agent.started = claim, started
    result.model_attempts = int(started and request.contract.model is not None)
    if usage := noted_usage(request.out):
        # The worker may have made a request that it did not live to report.
        result.usage = usage.model_copy(update={"cost_usd": None, "estimated_cost_usd": known_cost(usage)})
    result.notes.append(
        "The coordinator wrote this result. The run's patch and logs are lost, and its usage is the last "
        "that the worker reported."
    )
    result.cleanup.problems.append("The worker did not confirm its cleanup.")
    record_stop(result, stage, stop)
    with scratch_journal() as journal:
        create_run(journal, request.out, request.contract, result)
        seal_run(request.out, result)
    forget_usage(request.out)
    if claim:
        Ledger().finish(result.run_id, result.outcome)
    return result
