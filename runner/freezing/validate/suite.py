"""Runs a commit's tests, or some of them, in one environment. Independent runs go side by side on free cores."""

import contextlib
import functools
import html
import json
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from runner.ecosystems import TEST_RUNNERS
from runner.ecosystems.base import TestRunner
from runner.ecosystems.project import Project
from runner.errors import ungrouped
from runner.fairness.failures import messages_of
from runner.formats.command_output import error_lines
from runner.formats.task import Scope, Tests
from runner.git.plumbing import Changes
from runner.host.output import log_end
from runner.host.waiting import in_thread
from runner.sandbox.grants import shipped_profile
from runner.scoring.generated_tests import Outcomes, passed_in
from runner.scoring.report import SuiteReport
from runner.scoring.scope import ScopeRules
from runner.scoring.selection import narrowed
from runner.scoring.suites import SuiteRun, hang_limit, run_suite
from runner.workspaces.bases import project_of
from runner.workspaces.workspace import Workspace, WorkspaceConfig, open_workspace

_MAX_LEFT_OUT = 6
_RUNNING = "running"
_FAILURE_LINE = re.compile(r"^(?:.*(?:Error|<failure|not ok)| *error: ).*", re.MULTILINE)
_TAP_ERROR_BLOCK = re.compile(r"\berror: [|>]-?\n *")
"""A message of several lines starts on the line after its key."""
_MIN_LANE_SECONDS = 0.3
_FOLDERS_FILLED_A_SECOND = 500


@dataclass
class Observed:
    """What the runs of one test command have shown so far, besides their results."""

    left_out: list[str] = field(default_factory=list)
    """The tests that crash or hang the base, by their runner's own names."""
    hung: bool = False
    """Whether a run on the base, or a repeat with the fix, was ended at its time limit."""
    usual_seconds: float | None = None
    """What the chosen tests take with the fix, once they are chosen."""
    messages: dict[str, str] = field(default_factory=dict)
    """What the hidden tests said on the base."""
    used_loopback: bool = False
    since: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Suite:
    workspace: Workspace
    tests: Tests
    hidden: Changes
    scope: Scope
    logs: Path
    observed: Observed

    @property
    def runner(self) -> TestRunner | None:
        return TEST_RUNNERS.get(self.tests.runner or "")

    @property
    def subdir(self) -> str:
        return self.workspace.config.subdir

    @functools.cached_property
    def rules(self) -> ScopeRules:
        return ScopeRules(self.scope, self.workspace.config.base)

    @functools.cached_property
    def tree(self) -> Project:
        """The base with the hidden tests."""
        return project_of(self.workspace.config.base, self.hidden)

    def test_files(self) -> list[str]:
        """The paths of the tests, with their helpers and data."""
        return sorted(path for path in self.tree.paths if self.rules.is_test(path) or path in self.hidden)

    def narrowed(self, files: Iterable[str]) -> Tests:
        """Settings that run only some test files, or the whole suite if there are none."""
        return narrowed(self.tests, files, self.subdir, [*self.workspace.config.base.paths, *self.hidden])

    async def run(
        self,
        fix: Changes,
        tests: Changes,
        settings: Tests | None = None,
        env: Mapping[str, str] | None = None,
    ) -> SuiteRun:
        """One run, with the planted tests if the settings name any.

        Tests that have ended before may hang by chance. Such a run is cut short, and made once more.
        """
        settings, usual = settings or self.tests, self.observed.usual_seconds
        if usual is not None:
            settings = settings.model_copy(update={"timeout_seconds": hang_limit(settings, usual)})
            run = await self._run_once(fix, tests, settings, env)
            if run.exited.limit != "timeout_seconds":
                return run
            self.observed.hung = True
        return await self._run_once(fix, tests, settings, env)

    async def _run_once(
        self, fix: Changes, tests: Changes, settings: Tests, env: Mapping[str, str] | None
    ) -> SuiteRun:
        (self.logs / "tests.report").unlink(missing_ok=True)
        log = self.logs / "tests"
        run = await run_suite(
            self.workspace, settings, [fix, tests], log, plant=bool(settings.planted), env=env, trusted=True
        )
        self.observed.used_loopback |= run.exited.used_loopback
        return run

    async def run_unfixed(
        self, fixed: SuiteRun, settings: Tests, env: Mapping[str, str] | None = None
    ) -> Outcomes:
        """The outcomes of the hidden tests on the base. After a crash or a hang, they run without the culprit."""
        settings = settings.model_copy(update={"timeout_seconds": hang_limit(settings, fixed.exited.seconds)})
        left_out = self.observed.left_out
        while True:
            report, culprit = await self.try_unfixed(settings, env)
            if not culprit or culprit in left_out or len(left_out) >= _MAX_LEFT_OUT:
                break
            left_out.append(culprit)
        if not (report.problem or report.partial):
            return report.outcomes
        # The run broke off. A test that it did not reach counts as passing if its old version passes on the base.
        old = (await self.run({}, {}, settings)).passed & fixed.passed
        blamed = ((fixed.passed - old) | (fixed.passed & report.partial.keys())) - passed_in(report.partial)
        if not blamed:
            return dict(report.partial)
        passing: Outcomes = dict.fromkeys(old, "passed")
        return passing | report.partial

    async def try_unfixed(
        self, settings: Tests, env: Mapping[str, str] | None = None
    ) -> tuple[SuiteReport, str]:
        """One run of the hidden tests on the base, and the test in which it broke off, if that is known."""
        if self.runner and self.runner.isolating is not None:
            marks = {
                "REPLAY_RUNNING": str(self.workspace.scratch / _RUNNING),
                "REPLAY_LEAVE_OUT": json.dumps(self.observed.left_out),
            }
            env = {**self.runner.isolating, **marks, **(env or {})}
        log = self.logs / "tests"
        run = await run_suite(self.workspace, settings, [{}, self.hidden], log, env=env, trusted=True)
        self.observed.messages |= messages_of(run, log)
        self.observed.hung |= run.exited.limit == "timeout_seconds"
        return run.report, (self.workspace.read_scratch(_RUNNING, 4096) or b"").decode(errors="replace")

    def output(self) -> str:
        """The end of what the last run printed, and of its report if only that could hold the errors."""
        printed, report = log_end(self.logs / "tests"), self.logs / "tests.report"
        if error_lines(printed) or not report.exists():
            return printed
        text = _TAP_ERROR_BLOCK.sub("error: ", report.read_text(errors="replace"))
        failures = _FAILURE_LINE.findall(text)
        return "\n".join([printed, *(html.unescape(line[:2000]) for line in failures[:200])])

    def lane_count(self, seconds: float, cores: int) -> int:
        """How many runs are worth having at once, if each takes at least so long."""
        config = self.workspace.config
        worthwhile = seconds > _MIN_LANE_SECONDS + len(config.base.folders) / _FOLDERS_FILLED_A_SECOND
        # Where sandboxes share the machine's loopback, two runs could want one port.
        apart = not config.local_ports or "private-network" in config.backend.capabilities(True)
        return cores if worthwhile and apart else 1

    def open_lane(self, number: int, observed: Observed) -> contextlib.AbstractAsyncContextManager["Suite"]:
        """The same tests in a workspace of their own."""
        logs = self.logs / f"lane-{number}"
        return open_suite(self.workspace.config, self.tests, self.hidden, self.scope, logs, observed)


SuiteJob = Callable[[Suite], Awaitable[None]]


@contextlib.asynccontextmanager
async def open_suite(
    config: WorkspaceConfig,
    tests: Tests,
    hidden: Changes,
    scope: Scope,
    logs: Path,
    observed: Observed | None = None,
) -> AsyncIterator[Suite]:
    async with in_thread(open_workspace(config, shipped_profile("verify"), logs / "verify")) as workspace:
        yield Suite(workspace, tests, hidden, scope, logs, observed or Observed())


async def side_by_side(suite: Suite, jobs: Sequence[SuiteJob], lanes: int) -> None:
    """Do every job, starting them in order."""
    pending = deque(jobs)

    async def work(lane: Suite) -> None:
        while pending:
            await pending.popleft()(lane)

    async def work_apart(number: int) -> None:
        async with suite.open_lane(number, suite.observed) as lane:
            await work(lane)

    with ungrouped():
        async with anyio.create_task_group() as group:
            for number in range(1, min(lanes, len(jobs))):
                group.start_soon(work_apart, number)
            await work(suite)
