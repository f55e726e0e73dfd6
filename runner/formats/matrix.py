"""`profile-matrix.json`: every profile against every probe, on one machine."""

from typing import Literal

from runner.formats.base import Record, Stored
from runner.formats.result import ProbeTotals

Status = Literal["pass", "fail", "skip", "inconclusive"]


class ProbeCell(Record):
    profile: str
    probe: str
    status: Status
    expected: Literal["allowed", "denied"]
    detail: str = ""


class Matrix(Stored):
    backend: str
    os: str
    user: Literal["root", "ordinary"]
    python: str
    probe_set_digest: str
    capabilities: list[str]
    totals: ProbeTotals
    unproven: list[str]
    """What the skipped cells leave unproven."""
    cells: list[ProbeCell]
