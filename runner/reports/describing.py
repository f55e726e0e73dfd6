"""Reads whatever a path holds, for `show`."""

from pathlib import Path

from anyio.to_thread import run_sync

from runner.evidence.archives import opened
from runner.evidence.runs import RESULT
from runner.evidence.seal import SUMS, UNSEALED
from runner.formats.contract import Contract
from runner.formats.loading import StrPath, load_toml, user_path
from runner.formats.sweep import CalibrationStatus, Sweep, is_sweep, read_calibrations, read_sweep
from runner.formats.task import TASK_FILE
from runner.freezing.bundled import open_task
from runner.host.waiting import in_thread
from runner.reports.inspecting import LiveRun, SealedRun, inspect_live, inspect_sealed
from runner.tasks.folder import Task


class SweepStatus(Sweep):
    calibration: dict[str, CalibrationStatus]
    """By task digest."""
    sealed: int


async def describe(name: StrPath) -> tuple[Path, Task | Contract | SealedRun | LiveRun | SweepStatus]:
    """The file or folder that is meant, and what it holds."""
    path = user_path(name)
    if path.name in (RESULT, TASK_FILE):
        name = path = path.parent
    async with in_thread(opened(path)) as content:
        if content.is_file():
            return path, load_toml(Contract, path)
        unsealed = (content / UNSEALED).exists()  # It is removed only once the result is there.
        if (content / RESULT).is_file():
            return path, await run_sync(inspect_sealed, content)
        if unsealed:
            return path, await run_sync(inspect_live, content)
        if is_sweep(content):
            return path, await run_sync(_sweep_status, content)
    return path, await open_task(name)


def _sweep_status(folder: Path) -> SweepStatus:
    sweep = read_sweep(folder)
    calibration = {digest: each.status for digest, each in read_calibrations(folder, sweep).items()}
    runs = (cell.run_path(folder, number) for cell in sweep.cells for number in sweep.attempts_of(cell))
    return SweepStatus(
        **dict(sweep), calibration=calibration, sealed=sum((run / SUMS).exists() for run in runs)
    )
