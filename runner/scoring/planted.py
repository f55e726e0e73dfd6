"""Tests that must fail, planted to catch source code that makes every test pass, and the watches that go with them.

They are added to the task's own test files, so they run in a process that has imported the source.
"""

import dataclasses
import secrets
import string
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.ecosystems.base import TestRunner
from runner.ecosystems.planting import ELSEWHERE, EQUALITY, REPORT, Marks
from runner.git.plumbing import Blob
from runner.scoring.report import SuiteReport

ReadScratch = Callable[[str], bytes | None]


@dataclass(frozen=True)
class Plant:
    name: str
    count: int
    blob: Blob
    findings: Mapping[str, str]
    """By watch, the name of the file that it writes in the scratch folder."""

    def fate(self, report: SuiteReport) -> str:
        """`failed`, as it must have; `passed`; or `absent`, which includes skipped."""
        outcomes = [outcome for test, outcome in report.outcomes.items() if self.name in test]
        if "passed" in outcomes:
            return "passed"
        return "failed" if outcomes.count("failed") >= self.count else "absent"

    def wildcards(self, read: ReadScratch) -> set[str]:
        """The numbers of the places at which a test compared an object that equals everything."""
        noted = read(self.findings[EQUALITY]) if EQUALITY in self.findings else None
        return set((noted or b"").decode(errors="replace").split())

    def vouches_for(self, report: bytes | None, read: ReadScratch) -> bool:
        """Whether the report is as the runner wrote it, as far as this plant watches that."""
        return REPORT not in self.findings or read(self.findings[REPORT]) in (report, ELSEWHERE.encode())


def plant(runner: TestRunner, path: str, host: Blob, watches: Collection[str], report: Path) -> Plant:
    name, left, right = (_word() for _ in range(3))
    planter = runner.planter
    data, findings = host.data, {watch: _word() for watch in planter.watches if watch in watches}
    for watch, file in findings.items():
        data = planter.watches[watch](path, data, Marks(_word(), str(report), str(report.with_name(file))))
    text = planter.source(path, host.data).format(name=name, left=left, right=right)
    at = planter.position(data)
    return Plant(name, planter.count, Blob(host.mode, data[:at] + text.encode() + data[at:]), findings)


def without(report: SuiteReport, plants: list[Plant]) -> SuiteReport:
    """The report less the planted tests. A parent that only they made fail has passed."""
    names = [each.name for each in plants]
    kept = {test: fate for test, fate in report.outcomes.items() if not any(name in test for name in names)}
    parents = {test.partition(" > ")[0] for test in report.outcomes.keys() - kept.keys()} & kept.keys()
    for parent in parents:
        if not any(fate == "failed" and test.startswith(f"{parent} > ") for test, fate in kept.items()):
            kept[parent] = "passed" if kept[parent] == "failed" else kept[parent]
    return dataclasses.replace(report, outcomes=kept)


def _word() -> str:
    """Letters with no fixed length or alphabet of digits, by which a forger could pick the planted tests out."""
    return "".join(secrets.choice(string.ascii_lowercase) for _ in range(10 + secrets.randbelow(7)))
