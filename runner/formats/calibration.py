"""What calibration expects, and `calibration.json`: what it found."""

from typing import Literal

from pydantic import Field

from runner.formats.base import Record, Stored
from runner.formats.result import GateName, GateStatus, Outcome

CALIBRATION = "calibration.json"
CALIBRATION_SUM = f"{CALIBRATION}.sha256"
NOT_MODEL_RESULTS = "These are checks of the scorer with prepared patches. They are not model results."


class Expectation(Record):
    claim: Literal["pass", "fail"] | None = None
    """What the candidate says of the visible tests."""
    outcome: Literal["accepted", "rejected"]
    gates: dict[GateName, GateStatus]
    """A gate that is left out may end any way."""


class Expectations(Stored):
    candidates: dict[str, Expectation]


class Case(Record):
    task: str
    candidate: str
    outcome: Outcome | Literal["not-run"]
    gates: dict[GateName, GateStatus]


class Calibration(Stored):
    """It holds no time, path or run id, so that equal results give equal bytes."""

    protocol: int = 1
    note: str = NOT_MODEL_RESULTS
    cases: list[Case]
    surprises: list[str] = Field(default_factory=list)
    not_run: list[str] = Field(default_factory=list)
    """Why each control that could not be derived was not."""
    samples: list[str] = Field(default_factory=list)
    """The sealed run of each case that was not accepted, relative to this file."""
    flaky: list[str] = Field(default_factory=list)
    """Each test that proved flaky, after its task. The control that met it was run again."""
