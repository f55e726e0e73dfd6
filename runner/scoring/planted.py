"""Tests that must fail, planted to catch source code that makes every test pass.

They are appended to the task's own test files, so they run in a process that has imported the source.
"""

import secrets
from dataclasses import dataclass

from runner.ecosystems.base import TestRunner
from runner.git.plumbing import Blob
from runner.scoring.report import Report


@dataclass(frozen=True)
class Plant:
    name: str
    count: int
    blob: Blob

    def fate(self, report: Report) -> str:
        """`failed`, as it must have; `passed`; or `absent`, which includes skipped."""
        outcomes = [outcome for test, outcome in report.outcomes.items() if self.name in test]
        if "passed" in outcomes:
            return "passed"
        return "failed" if outcomes.count("failed") >= self.count else "absent"


def plant(runner: TestRunner, path: str, host: Blob) -> Plant:
    name, left, right = (secrets.token_hex(6) for _ in range(3))
    text = runner.planted(path, host.data).format(name=name, left=left, right=right)
    return Plant(name, runner.planted_count, Blob(host.mode, host.data + text.encode()))


def without(report: Report, plants: list[Plant]) -> Report:
    kept = {test: fate for test, fate in report.outcomes.items() if not any(p.name in test for p in plants)}
    return Report(kept, report.problem, report.partial)
