"""Finds the tasks, runs, sweeps and calibrations at or below a folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from runner.evidence.runs import EVENTS, RESULT
from runner.evidence.seal import MANIFEST, SUMS, UNSEALED
from runner.formats import sweep
from runner.formats.calibration import CALIBRATION, CALIBRATION_SUM
from runner.formats.task import HIDDEN_TESTS, TASK_FILE

Kind = Literal["task", "run", "sweep", "calibration"]

_MAX_DEPTH = 6


def kind_of(folder: Path) -> Kind | None:
    """What a folder holds. Any file of a run marks it, so that a damaged run is audited and not overlooked."""
    if (folder / TASK_FILE).is_file():
        return "task"
    if sweep.is_sweep(folder) or (folder / sweep.PLAN / SUMS).is_file():
        return "sweep"
    if any((folder / name).is_file() for name in (CALIBRATION, CALIBRATION_SUM, sweep.STATUS_FILE)):
        return "calibration"
    marked = any((folder / name).exists() for name in (RESULT, UNSEALED, SUMS))
    return "run" if marked or ((folder / MANIFEST).exists() and (folder / EVENTS).exists()) else None


def find_folders(folder: Path, depth: int = 0) -> Iterator[tuple[Kind, Path]]:
    """The folders of each kind, with a sweep's runs after it. A calibration's runs are not listed."""
    kind = kind_of(folder)
    if kind:
        yield kind, folder
    if kind == "sweep":
        for parent in (folder / sweep.RUNS, *subfolders(folder / sweep.REJUDGED)):
            yield from (("run", run) for run in subfolders(parent))
    elif kind is None and depth < _MAX_DEPTH:
        for child in subfolders(folder):
            yield from find_folders(child, depth + 1)


def subfolders(folder: Path) -> list[Path]:
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    return [child for child in children if child.is_dir() and not child.name.startswith(".")]


def sealed_parts(folder: Path) -> list[Path]:
    """The sealed folders of a sweep, besides its runs."""
    return [*sweep.plan_folders(folder), *subfolders(folder / sweep.CALIBRATION)]


def hidden_material(folder: Path) -> list[str]:
    """What a folder gives away of its tasks' private parts."""
    signs = {
        f"**/{HIDDEN_TESTS}": "hidden tests with their reference fix",
        "**/tests/hidden.*": "the output of hidden tests",
    }
    return [meaning for pattern, meaning in signs.items() if any(folder.glob(pattern))]
