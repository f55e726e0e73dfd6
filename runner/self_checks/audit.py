"""Audits whatever a folder or an archive holds."""

from collections.abc import Callable, Sequence
from pathlib import Path

from anyio.to_thread import run_sync
from pydantic import Field

from runner.errors import BadInput, Stop
from runner.evidence.archives import opened
from runner.evidence.calibrations import audit_calibration, calibration_runs
from runner.evidence.discovery import Kind, find_folders, sealed_parts
from runner.evidence.runs import audit_run
from runner.evidence.seal import Finding, audit_seal
from runner.evidence.strays import strays_in
from runner.formats.base import Record
from runner.formats.calibration import CALIBRATION_SUM
from runner.formats.loading import StrPath, printable
from runner.formats.sweep import STATUS_FILE
from runner.host.waiting import Progress, check_cancelled, in_thread, no_progress
from runner.self_checks.rescore import Rescore, rescore_runs
from runner.tasks.folder import read_task


class Audit(Record):
    ok: bool
    runs: int
    findings: list[Finding]
    rescores: list[Rescore]
    note: str = "Hashes show that a copy is intact, not who made it."
    ignored: list[str] = Field(default_factory=list)
    """What a file manager or an editor left there."""


async def audit(
    path: Path,
    *,
    rescore: bool = False,
    tasks: Sequence[StrPath] = (),
    out: Path | None = None,
    progress: Progress = no_progress,
) -> Audit:
    """With `rescore`, runs that are intact are also judged again."""
    if (tasks or out) and not rescore:
        raise BadInput("--task and --out belong to --rescore.")
    async with in_thread(opened(path)) as top:
        findings, runs = await run_sync(audit_all, top)
        ignored = await run_sync(_strays, top)
        rescores = await rescore_runs(top, runs, tasks, out, progress) if rescore and not findings else []
    ok = not findings and all(each.agrees for each in rescores)
    return Audit(ok=ok, runs=len(runs), findings=findings, rescores=rescores, ignored=ignored)


def audit_all(top: Path) -> tuple[list[Finding], list[Path]]:
    """The findings, with paths relative to `top`, and the runs that were audited."""
    found: list[tuple[Kind, Path]] = list(find_folders(top)) or [("run", top)]
    checks = [check for kind, folder in found for check in _checks(kind, folder)]
    findings = []
    for check, part in checks:
        check_cancelled()
        try:
            faults = check(part)
        except BadInput as error:
            if part == top:
                raise
            faults = [Finding(path=".", problem="inconsistent", detail=printable(str(error)))]
        findings += [
            fault.model_copy(update={"path": printable(str(part.relative_to(top) / fault.path))})
            for fault in faults
        ]
    return findings, [part for check, part in checks if check is audit_run]


def _strays(top: Path) -> list[str]:
    folders = [folder for _, folder in find_folders(top)] or [top]
    return sorted({printable(str(path.relative_to(top))) for folder in folders for path in strays_in(folder)})


def _checks(kind: Kind, folder: Path) -> list[tuple[Callable[[Path], list[Finding]], Path]]:
    """Each check, with the folder that it audits."""
    if kind == "sweep":
        return [(audit_seal, part) for part in sealed_parts(folder)]
    if kind != "calibration":
        return [(_audit_task if kind == "task" else audit_run, folder)]
    if (folder / STATUS_FILE).exists() and not (folder / CALIBRATION_SUM).exists():
        return [(audit_seal, folder)]
    return [(audit_calibration, folder), *((audit_run, run) for run in calibration_runs(folder))]


def _audit_task(folder: Path) -> list[Finding]:
    try:
        read_task(folder).check_files()
    except Stop as stop:
        return [Finding(path=".", problem="changed", detail=stop.message)]
    return []
