"""A sweep's folder.

plan/                          sealed before the first run
  sweep.json                   `Sweep`
  contracts/TASK--AGENT.toml
calibration/TASK/              sealed; the controls' runs, and
  status.json                  `TaskCalibration`
runs/TASK--AGENT--N/           one sealed run for each attempt that was made
"""

from pathlib import Path
from typing import Literal

from pydantic import Field

from runner.formats.base import Positive, Record, Sha256, Stored
from runner.formats.contract import LockOptions
from runner.formats.loading import load_json
from runner.formats.plan import Name, PlanAgent

PLAN = "plan"
SWEEP_FILE = "sweep.json"
CONTRACTS = "contracts"
CALIBRATION = "calibration"
STATUS_FILE = "status.json"
RUNS = "runs"

CalibrationStatus = Literal["passed", "failed", "not-run"]


class PlannedTask(Record):
    key: Name
    """Its part of a file's name."""
    name: str
    path: str
    digest: Sha256
    test_timeout_seconds: Positive


class PlannedAgent(PlanAgent):
    options: LockOptions
    template_digest: Sha256
    """Covers the options and the content of the profiles that they name."""


class CheckedPlan(Record):
    """A valid plan, with its tasks and templates as they were when it was read."""

    attempts: Positive
    tasks: list[PlannedTask]
    agents: list[PlannedAgent]

    @property
    def planned(self) -> int:
        return len(self.tasks) * len(self.agents) * self.attempts


class Cell(Record):
    """One agent on one task."""

    task: Name
    """A `PlannedTask.key`."""
    agent: Name
    contract_digest: Sha256

    @property
    def name(self) -> str:
        return f"{self.task}--{self.agent}"

    def contract_path(self, sweep: Path) -> Path:
        return sweep / PLAN / CONTRACTS / f"{self.name}.toml"

    def run_path(self, sweep: Path, attempt: int) -> Path:
        return sweep / RUNS / f"{self.name}--{attempt}"


class Sweep(CheckedPlan, Stored):
    """What was planned: attempts 1 to `attempts` of each cell."""

    cells: list[Cell]


class TaskCalibration(Stored):
    task_digest: Sha256
    status: CalibrationStatus
    """A task that has not `passed` is not attempted, and ranks nobody."""
    surprises: list[str] = Field(default_factory=list)


def is_sweep(folder: Path) -> bool:
    return (folder / PLAN / SWEEP_FILE).is_file()


def read_sweep(folder: Path) -> Sweep:
    return load_json(Sweep, folder / PLAN / SWEEP_FILE)


def read_calibrations(folder: Path, sweep: Sweep) -> dict[str, TaskCalibration]:
    """Each task's calibration, by its digest."""
    found = {}
    for task in sweep.tasks:
        path = folder / CALIBRATION / task.key / STATUS_FILE
        absent = TaskCalibration(task_digest=task.digest, status="not-run")
        found[task.digest] = load_json(TaskCalibration, path) if path.exists() else absent
    return found
