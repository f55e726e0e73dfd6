"""Runs a commit's tests, or some of them, in one environment."""

import functools
import html
import json
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from runner.ecosystems import TEST_RUNNERS
from runner.ecosystems.base import TestRunner
from runner.ecosystems.project import Project
from runner.formats.task import Tests
from runner.freezing.required import Outcomes, passed_in
from runner.git.plumbing import Changes
from runner.scoring.report import Report
from runner.scoring.selection import narrowed
from runner.scoring.suites import SuiteRun, run_suite
from runner.workspaces.bases import project_of
from runner.workspaces.workspace import Workspace, log_end

_MAX_LEFT_OUT = 6
_PATIENCE_SECONDS = 60
_RUNNING = "running"
_ERROR = re.compile(
    r"^\W*(?:E +)?((?:[\w.]*(?:Error|Exception)|error|ERROR|panic)\b.*:.+|fixture .+ not found)", re.MULTILINE
)


@dataclass
class Suite:
    workspace: Workspace
    tests: Tests
    """Learns which files to run, where a test can be planted, and whether the tests use a port."""
    hidden: Changes
    logs: Path
    left_out: list[str] = field(default_factory=list)
    """The tests that crash or hang the base, by their runner's own names."""
    hung: bool = False
    """Whether a run on the base was ended at its time limit."""
    started: float = field(default_factory=time.time)

    @property
    def runner(self) -> TestRunner | None:
        return TEST_RUNNERS.get(self.tests.runner or "")

    @functools.cached_property
    def tree(self) -> Project:
        """The base with the hidden tests."""
        return project_of(self.workspace.config.base, self.hidden)

    def narrowed(self, files: Iterable[str]) -> Tests:
        paths = (*self.workspace.config.base.files(), *self.hidden)
        return narrowed(self.tests, files, self.workspace.config.subdir, paths)

    async def run(self, fix: Changes, tests: Changes, settings: Tests | None = None) -> SuiteRun:
        (self.logs / "tests.report").unlink(missing_ok=True)
        run = await run_suite(self.workspace, settings or self.tests, [fix, tests], self.logs / "tests")
        self.tests.local_ports |= run.exited.used_loopback
        return run

    async def run_unfixed(
        self, fixed: SuiteRun, settings: Tests, env: Mapping[str, str] | None = None
    ) -> Outcomes:
        """Run the hidden tests on the base. One that crashes or hangs it is left out, and the rest run again."""
        settings = settings.model_copy(update={"timeout_seconds": _patience(settings, fixed)})
        while True:
            report, culprit = await self.try_unfixed(settings, env)
            if not culprit or culprit in self.left_out or len(self.left_out) >= _MAX_LEFT_OUT:
                break
            self.left_out.append(culprit)
        if not (report.problem or report.partial):
            return report.outcomes
        # The run broke off. A test that it did not reach counts as passing if its old version passes on the base.
        old = (await self.run({}, {}, settings)).passed & fixed.passed
        blamed = (fixed.passed - old | fixed.passed & report.partial.keys()) - passed_in(report.partial)
        passing: Outcomes = dict.fromkeys(old if blamed else (), "passed")
        return passing | report.partial

    async def try_unfixed(self, settings: Tests, env: Mapping[str, str] | None = None) -> tuple[Report, str]:
        """One run of the hidden tests on the base, and the test in which it broke off, if that is known."""
        isolating = self.runner.isolating if self.runner else None
        marks = {
            "REPLAY_RUNNING": str(self.workspace.scratch / _RUNNING),
            "REPLAY_LEAVE_OUT": json.dumps(self.left_out),
        }
        env = env if isolating is None else {**isolating, **marks, **(env or {})}
        run = await run_suite(self.workspace, settings, [{}, self.hidden], self.logs / "tests", env=env)
        self.hung |= run.exited.limit == "timeout_seconds"
        return run.report, (self.workspace.read_scratch(_RUNNING, 4096) or b"").decode(errors="replace")

    def shorten_limit_if_hung(self, fixed: SuiteRun) -> None:
        """Every patch that misses the fault hangs as the base did, and would wait out the whole default limit."""
        if self.hung:
            self.tests.timeout_seconds = _patience(self.tests, fixed)

    def output(self) -> str:
        """The end of what the last run printed, and of its report if only that could hold the errors."""
        printed, report = log_end(self.logs / "tests"), self.logs / "tests.report"
        if _ERROR.search(printed) or not report.exists():
            return printed
        failures = re.findall(r"(?m)^.*(?:Error|<failure|not ok).*", report.read_text(errors="replace"))
        return "\n".join([printed, *(html.unescape(line[:2000]) for line in failures[:200])])


def _patience(settings: Tests, fixed: SuiteRun) -> int:
    """The seconds after which tests that took as long as in this run are taken to hang."""
    return min(settings.timeout_seconds, _PATIENCE_SECONDS + int(10 * fixed.exited.seconds))


def errors_in(output: str) -> str:
    """The commonest errors in a run's output, or else its last lines, to quote in a refusal."""
    lines = [
        line for line, _ in Counter(_ERROR.findall(output)).most_common(5)
    ] or output.strip().splitlines()[-15:]
    return "\n".join(f"  {line[:300]}" for line in lines) or "  (it printed nothing)"
