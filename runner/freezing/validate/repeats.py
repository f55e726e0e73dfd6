"""The runs that show which tests need the fix, and which give the same result every time.

Every test runs `repeat` times with the fix, and once without it. One that needs the fix runs `repeat` times without it.
"""

import functools
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import anyio
from anyio.to_thread import run_sync

from runner.formats.task import RequiredTests, Tests
from runner.formats.text import counted
from runner.freezing.context import FreezeContext
from runner.freezing.validate.first_runs import FirstRuns
from runner.freezing.validate.planting import Planting, plant_tests
from runner.freezing.validate.required import (
    Outcomes,
    clock_pattern,
    generated_by_fix,
    passed_in,
    required_by,
)
from runner.freezing.validate.suite import Suite, SuiteJob, side_by_side
from runner.git.plumbing import Changes
from runner.scoring.parts import SuiteFiles
from runner.scoring.selection import choosing_variables, files_of
from runner.workspaces.bases import project_of


async def find_required_tests(
    context: FreezeContext, suite: Suite, fix: Changes, runs: FirstRuns
) -> tuple[RequiredTests, Planting]:
    """The tests that a patch must pass, and those that can be planted. Planting is tried in one of the repeats."""
    repeat = context.options.repeat
    context.progress(f"Running the tests before and after the fix ({counted(repeat, 'time')})")
    repeats = _Repeats(runs, fix, after=[runs.after.report.outcomes])
    await side_by_side(
        suite, repeats.jobs(repeat), suite.lane_count(runs.after.exited.seconds, context.cores)
    )
    before, after, visible = repeats.before, repeats.after, repeats.visible
    new = (after[0].keys() | visible[0].keys()) - before[0].keys()
    from_fix = await run_sync(_in_files_of_fix, suite, fix, new)
    # A test that was left out for crashing the base is absent there for another reason.
    likely = set() if suite.observed.left_out else generated_by_fix(before[0], after[0], visible[0])
    clock = clock_pattern(suite.observed.since, time.time())
    return required_by(before, after, visible, clock, from_fix, likely), repeats.planting


def _in_files_of_fix(suite: Suite, fix: Changes, ids: Iterable[str]) -> set[str]:
    """Those tests that lie in a file of the fix, as doctests do."""
    in_fix = [test for test in ids if files_of(suite.tests, [test], fix.keys(), suite.subdir)]
    if not in_fix:
        return set()
    test_files = suite.test_files()
    return {test for test in in_fix if not files_of(suite.tests, [test], test_files, suite.subdir)}


@dataclass
class _Repeats:
    first: FirstRuns
    fix: Changes
    planting: Planting = field(default_factory=Planting)
    before: list[Outcomes] = field(default_factory=list)
    after: list[Outcomes] = field(default_factory=list)
    visible: list[Outcomes] = field(default_factory=list)
    """The base's own tests, with the fix."""
    _has_before: anyio.Event = field(default_factory=anyio.Event)
    _has_visible: anyio.Event = field(default_factory=anyio.Event)

    def jobs(self, repeat: int) -> list[SuiteJob]:
        """The runs to make, the longest first. Each waits only for earlier ones."""
        jobs: list[SuiteJob] = [
            self._run_before,
            self._run_visible,
            functools.partial(self._run_planted, repeat > 1),
        ]
        for _ in range(repeat - 3):
            jobs.append(self._repeat_after)
        if repeat > 2:
            jobs.append(self._repeat_changed)
        for _ in range(repeat - 1):
            jobs += [self._repeat_before, self._repeat_visible]
        return jobs

    @property
    def _gained(self) -> set[str]:
        return self.first.after.passed - passed_in(self.before[0])

    async def _run_before(self, suite: Suite) -> None:
        known = self.first.before
        self.before.append(await suite.run_unfixed(self.first.after, suite.tests) if known is None else known)
        self._has_before.set()

    async def _run_visible(self, suite: Suite) -> None:
        self.visible.append((await suite.run(self.fix, {})).report.outcomes)
        self._has_visible.set()

    async def _run_planted(self, needed: bool, suite: Suite) -> None:
        await self._has_before.wait()
        self.planting, outcomes = await plant_tests(suite, self.fix, self.first.after, self._gained)
        if outcomes is not None:
            self.after.append(outcomes)
        elif needed:
            await self._repeat_after(suite)

    async def _repeat_after(self, suite: Suite) -> None:
        self.after.append((await suite.run(self.fix, suite.hidden)).report.outcomes)

    async def _repeat_changed(self, suite: Suite) -> None:
        """Run the changed tests with the fix. The others have had this turn already, among the visible ones."""
        await self._has_before.wait()
        await self._has_visible.wait()
        if files := await run_sync(self._changed_files, suite):
            again = (await suite.run(self.fix, suite.hidden, suite.narrowed(files))).report.outcomes
            merged = {test: fate for test, fate in (self.visible[0] | again).items() if test in self.after[0]}
            if passed_in(merged) == self.first.after.passed:
                self.after.append(merged)
                return
            self.after.append(self.after[0] | {test: again[test] for test in self._gained & again.keys()})
        # Only the whole suite can tell a test that is unstable from one that needs another file to run first.
        await self._repeat_after(suite)

    async def _repeat_before(self, suite: Suite) -> None:
        await self._has_before.wait()
        gained = self._gained
        variables = choosing_variables(suite.tests, gained)
        settings = await run_sync(self._holding, suite, gained)
        if variables and settings and gained <= self.before[0].keys():
            alone = await suite.run_unfixed(self.first.after, settings, variables)
            # If every one passes alone, the fault may show only after the file's other tests.
            if gained <= alone.keys() and gained - passed_in(alone):
                self.before.append(self.before[0] | {test: alone[test] for test in gained})
                return
        again = await suite.run_unfixed(self.first.after, settings or suite.tests)
        self.before.append(self.before[0] | again if settings else again)

    async def _repeat_visible(self, suite: Suite) -> None:
        """Run again those tests of the base that the hidden ones replace."""
        await self._has_visible.wait()
        if not (own := passed_in(self.visible[0]) - self.first.after.passed):
            return
        settings = await run_sync(self._holding, suite, own)
        again = (await suite.run(self.fix, {}, settings)).report.outcomes
        if settings:
            again = {test: fate for test, fate in self.visible[0].items() if test not in own} | {
                test: fate for test, fate in again.items() if test in own
            }
        self.visible.append(again)

    def _holding(self, suite: Suite, tests: Collection[str]) -> Tests | None:
        """Settings that run only the files with these tests, if every id shows its file."""
        files = files_of(suite.tests, tests, self.first.runnable, suite.subdir)
        return suite.narrowed(files) if files else None

    def _changed_files(self, suite: Suite) -> set[str]:
        """The test files that may run differently once the hidden tests are there. Empty if any of them may."""
        config = suite.workspace.config
        files = SuiteFiles(project_of(config.base, {}), suite.tests, suite.rules, config.subdir)
        if (
            not self._holding(suite, self._gained)
            or (part := files.differing(suite.hidden, self.visible[0])) is None
        ):
            return set()
        return {*part.files, *suite.hidden}.intersection(self.first.runnable)
