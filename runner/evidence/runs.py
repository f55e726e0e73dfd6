"""A run folder's life: made with its contract, written as the stages pass, then sealed and never rewritten."""

import os
from pathlib import Path

from runner.errors import BadInput, Stage, Stop
from runner.evidence.journal import Journal
from runner.evidence.seal import UNSEALED, Finding, audit_seal, seal
from runner.formats.contract import Contract
from runner.formats.loading import dump_json, dump_toml, load_json, load_toml, printable
from runner.formats.result import Outcome, RunResult, StopRecord
from runner.host.files import partial_name, remove, require_new, write_atomic

RESULT = "result.json"
CONTRACT = "contract.toml"
PATCH = "candidate.patch"
PROMPT = "prompt.md"
EVIDENCE = "evidence.json"
EVENTS = "events.jsonl"

# Held from the start and given up to seal, so that a run can say that the disk filled.
_RESERVE_BYTES = 128 << 10


def create_run(journal: Journal, out: Path, contract: Contract, result: RunResult) -> None:
    """Make the folder appear whole, marked as this run's. Of several that race for it, one wins."""
    partial = partial_name(out)
    journal.state.out, journal.state.result = str(out), result
    journal.remove_later([partial])
    partial.mkdir(parents=True)
    (partial / UNSEALED).write_bytes(f"{result.run_id}\n".encode().ljust(_RESERVE_BYTES))
    (partial / CONTRACT).write_bytes(dump_toml(contract))
    try:
        partial.rename(out)
    except OSError:
        require_new(out)
        raise


def record_stop(result: RunResult, stage: Stage, stop: Stop) -> None:
    """Record the first stop as the run's, and a later one as a note. Failed gates stay as they are."""
    if result.stop is None:
        message = printable(stop.message)
        result.stop = StopRecord(
            stage=stage, code=stop.code, message=message, fix=stop.fix, late=result.agent.started
        )
    else:
        result.notes.append(printable(f"It also stopped at {stage} ({stop.code}): {stop.message}"))


def outcome_of(result: RunResult) -> Outcome:
    if result.stop:
        return "stopped"
    passed = all(result.gates[name].status == "pass" for name in ("apply", "scope", "visible", "hidden"))
    return (
        "accepted"
        if passed and result.gates["evidence"].status != "fail" and not result.reasons
        else "rejected"
    )


def is_ready_to_merge(result: RunResult) -> bool | None:
    """Whether the patch is accepted and its quality shows no fault. None if only the latter is unknown."""
    if result.outcome != "accepted":
        return False
    if result.quality is None:
        return None
    return not result.quality.failed_checks and result.quality.own_tests != "fail"


def seal_run(out: Path, result: RunResult) -> None:
    result.ready_to_merge = is_ready_to_merge(result)
    durable = result.authority == "authoritative"
    os.truncate(out / UNSEALED, len(result.run_id) + 1)
    for leftover in out.rglob(".*.partial"):
        remove(leftover)
    for log in out.glob("*.jsonl"):
        _drop_torn_line(log)
    if not (out / RESULT).exists():
        write_atomic(out / RESULT, dump_json(result), durable=durable)
    seal(out, durable=durable)


def read_result(folder: Path) -> RunResult:
    return load_json(RunResult, folder / RESULT)


def audit_run(folder: Path) -> list[Finding]:
    """The seal's findings; and if it is intact, whether the result agrees with its own contract and gates."""
    if (findings := audit_seal(folder)) or not (folder / RESULT).exists():
        return findings
    try:
        result, contract = read_result(folder), load_toml(Contract, folder / CONTRACT)
    except BadInput as error:
        return [Finding(path=RESULT, problem="inconsistent", detail=str(error))]
    faults = []
    if result.contract_digest != contract.digest:
        faults.append("Its contract digest is not that of the contract.")
    if result.protocol < contract.protocol and not result.stop:
        faults.append("It names an earlier protocol than its contract's, which no release does.")
    if result.outcome != outcome_of(result):
        faults.append("Its outcome does not follow from its gates.")
    elif result.ready_to_merge not in (None, is_ready_to_merge(result)):
        faults.append("Its `ready_to_merge` does not follow from its outcome and quality.")
    return [Finding(path=RESULT, problem="inconsistent", detail=fault) for fault in faults]


def _drop_torn_line(log: Path) -> None:
    with log.open("r+b") as file:
        end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(0, end - (1 << 16)))
            if (last := file.read(end - start).rfind(b"\n")) >= 0:
                end = start + last + 1
                break
            end = start
        file.truncate(end)
