"""Audits whatever a folder holds, and runs the gates of a stored patch again."""

from collections.abc import Sequence
from pathlib import Path

from runner.attempt.locking import GIVEN_PATCH, stub_contract
from runner.attempt.state import Request
from runner.attempt.supervisor import Run
from runner.errors import BadInput, Stop
from runner.evidence.discovery import Kind, find_folders, sealed_parts, subfolders
from runner.evidence.runs import EVIDENCE, PATCH, audit_run
from runner.evidence.seal import Finding, audit_seal
from runner.evidence.sources import read_audited
from runner.formats.base import Record
from runner.formats.contract import Contract
from runner.formats.loading import MAX_TEXT_BYTES, printable, read_bytes
from runner.formats.result import Gate, GateName, GateStatus, RunResult, StopRecord
from runner.formats.sweep import STATUS_FILE
from runner.tasks.folder import Task, read_task


class Difference(Record):
    gate: GateName
    stored: GateStatus
    now: GateStatus
    tests: list[str]
    """Those that fail in only one of the two."""


class Rescore(Record):
    run_id: str
    new_run: str
    agrees: bool
    differences: list[Difference]
    stop: StopRecord | None
    notes: list[str]


def audit_all(top: Path) -> tuple[list[Finding], list[Path]]:
    """The findings, with paths relative to `top`, and the runs that were audited."""
    found: list[tuple[Kind, Path]] = list(find_folders(top)) or [("run", top)]
    findings = []
    for kind, folder in found:
        for part in _parts(kind, folder):
            try:
                faults = {"task": _audit_task, "run": audit_run}.get(kind, audit_seal)(part)
            except BadInput as error:
                if part == top:
                    raise
                faults = [Finding(path=".", problem="inconsistent", detail=str(error))]
            findings += [
                fault.model_copy(update={"path": printable(str(part.relative_to(top) / fault.path))})
                for fault in faults
            ]
    return findings, [folder for kind, folder in found if kind == "run"]


def find_task(contract: Contract, given: Sequence[Task]) -> Task:
    """The task that a run was judged on: one of those given, or else where its contract says."""
    pinned = contract.task
    for task in given:
        if task.spec.digest == pinned.digest:
            return task
    try:
        task = read_task(Path(pinned.path))
        if task.spec.digest == pinned.digest:
            return task
    except (BadInput, OSError):
        pass
    raise BadInput(f"The task {pinned.name} with the digest {pinned.digest[:12]} is not at {pinned.path}.")


def rescore_request(folder: Path, given: Sequence[Task], out: Path | None) -> Request:
    """The stored patch, claim and limits, under this machine's tools and the shipped profiles.

    A stored profile is not reused, since a run from elsewhere could grant its own patch access to anything.
    """
    _, stored = read_audited(folder)
    try:
        task = find_task(stored, given)
    except BadInput as error:
        raise BadInput(f"{error} Name its folder or archive with --task.") from None
    shared = "loopback-closed" not in stored.capabilities
    contract = stub_contract(task, GIVEN_PATCH, accept_shared_loopback=shared)
    contract.limits, contract.require_evidence = stored.limits, stored.require_evidence
    claim = read_bytes(folder / EVIDENCE, MAX_TEXT_BYTES) if (folder / EVIDENCE).exists() else None
    return Request(contract, out, patch=read_bytes(folder / PATCH, stored.limits.patch_mb << 20), claim=claim)


def compare_rescore(folder: Path, request: Request, again: Run) -> Rescore:
    stored, contract = read_audited(folder)
    now, notes = again.result, []
    if stored.protocol != now.protocol:
        notes.append(f"It was scored by protocol {stored.protocol}, and now by {now.protocol}.")
    if contract.profiles.verify != request.contract.profiles.verify:
        notes.append("It was verified under a profile of its own, and now under the shipped one.")
    differences = gate_differences(stored, now)
    return Rescore(
        run_id=stored.run_id,
        new_run=printable(str(again.path)),
        agrees=not differences and now.stop is None,
        differences=differences,
        stop=now.stop,
        notes=notes,
    )


def gate_differences(stored: RunResult, now: RunResult) -> list[Difference]:
    """A gate that a stopped run never reached has nothing to disagree with."""
    differences = []
    for name, before in stored.gates.items():
        after = now.gates[name]
        unreached = any(run.stop and gate == Gate() for run, gate in ((stored, before), (now, after)))
        tests = sorted(set(before.failing) ^ set(after.failing))
        if not unreached and (before.status != after.status or tests):
            differences.append(Difference(gate=name, stored=before.status, now=after.status, tests=tests))
    return differences


def _parts(kind: Kind, folder: Path) -> list[Path]:
    if kind == "sweep":
        return sealed_parts(folder)
    if kind == "calibration" and not (folder / STATUS_FILE).exists():
        return [*subfolders(folder / "runs"), *subfolders(folder / "failures")]
    return [folder]


def _audit_task(folder: Path) -> list[Finding]:
    try:
        read_task(folder).check_files()
    except Stop as stop:
        return [Finding(path=".", problem="changed", detail=stop.message)]
    return []
