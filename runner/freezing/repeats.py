"""The runs that show which tests need the fix, and which give the same result every time.

Every test runs `repeat` times with the fix, and once without it. One that needs the fix runs `repeat` times without it.
"""

import functools
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field

import anyio
from anyio.to_thread import run_sync

from runner.formats.task import Tests
from runner.freezing.lanes import Job
from runner.freezing.required import Outcomes, passed_in
from runner.freezing.suite import Suite
from runner.freezing.trial import Trial
from runner.git.plumbing import Changes
from runner.scoring.parts import SuiteFiles
from runner.scoring.scope import ScopeRules
from runner.scoring.selection import MAX_CHOSEN, files_of
from runner.workspaces.bases import project_of


@dataclass
class Repeats:
    trial: Trial
    fix: Changes
    rules: ScopeRules
    plant: Callable[[Suite, set[str]], Awaitable[Outcomes | None]]
    """Given the tests that need the fix, runs the suite with planted tests. None if it cannot have any."""
    before: list[Outcomes] = field(default_factory=list)
    after: list[Outcomes] = field(default_factory=list)
    visible: list[Outcomes] = field(default_factory=list)
    """The base's own tests, with the fix."""
    _has_before: anyio.Event = field(default_factory=anyio.Event)
    _has_visible: anyio.Event = field(default_factory=anyio.Event)

    def jobs(self, repeat: int) -> list[Job]:
        """The longest first. A job waits only for earlier ones."""
        self.after.append(self.trial.after.report.outcomes)
        return [
            self._run_before,
            self._run_visible,
            functools.partial(self._run_planted, repeat > 1),
            *[self._repeat_after] * (repeat - 3),
            *[self._repeat_changed] * (repeat > 2),
            *[self._repeat_before, self._repeat_visible] * (repeat - 1),
        ]

    @property
    def _gained(self) -> set[str]:
        return self.trial.after.passed - passed_in(self.before[0])

    async def _run_before(self, suite: Suite) -> None:
        known = self.trial.before
        self.before.append(await suite.run_unfixed(self.trial.after, suite.tests) if known is None else known)
        self._has_before.set()

    async def _run_visible(self, suite: Suite) -> None:
        self.visible.append((await suite.run(self.fix, {})).report.outcomes)
        self._has_visible.set()

    async def _run_planted(self, needed: bool, suite: Suite) -> None:
        await self._has_before.wait()
        if (outcomes := await self.plant(suite, self._gained)) is not None:
            self.after.append(outcomes)
        elif needed:
            await self._repeat_after(suite)

    async def _repeat_after(self, suite: Suite) -> None:
        self.after.append((await suite.run(self.fix, suite.hidden)).report.outcomes)

    async def _repeat_changed(self, suite: Suite) -> None:
        """A test that the commit leaves alone has had this turn already, among the visible ones."""
        await self._has_before.wait()
        await self._has_visible.wait()
        if files := await run_sync(self._changed_files, suite):
            again = (await suite.run(self.fix, suite.hidden, suite.narrowed(files))).report.outcomes
            merged = {test: fate for test, fate in (self.visible[0] | again).items() if test in self.after[0]}
            if passed_in(merged) == self.trial.after.passed:
                self.after.append(merged)
                return
            self.after.append(self.after[0] | {test: again[test] for test in self._gained & again.keys()})
        # Only the whole suite can tell a test that is unstable from one that needs another file to run first.
        await self._repeat_after(suite)

    async def _repeat_before(self, suite: Suite) -> None:
        await self._has_before.wait()
        gained, only = self._gained, suite.runner.only if suite.runner else None
        settings = await run_sync(self._holding, suite, gained)
        if only and settings and len(gained) <= MAX_CHOSEN and gained <= self.before[0].keys():
            alone = await suite.run_unfixed(self.trial.after, settings, only(gained))
            # If every one passes alone, the fault may show only after the file's other tests.
            if gained <= alone.keys() and gained - passed_in(alone):
                self.before.append(self.before[0] | {test: alone[test] for test in gained})
                return
        again = await suite.run_unfixed(self.trial.after, settings or suite.tests)
        self.before.append(self.before[0] | again if settings else again)

    async def _repeat_visible(self, suite: Suite) -> None:
        """Only for the tests that the hidden ones replace."""
        await self._has_visible.wait()
        if not (own := passed_in(self.visible[0]) - self.trial.after.passed):
            return
        settings = await run_sync(self._holding, suite, own)
        again = (await suite.run(self.fix, {}, settings)).report.outcomes
        if settings:
            again = {test: fate for test, fate in self.visible[0].items() if test not in own} | {
                test: fate for test, fate in again.items() if test in own
            }
        self.visible.append(again)

    def _holding(self, suite: Suite, tests: Collection[str]) -> Tests | None:
        files = files_of(suite.tests, tests, self.trial.runnable, suite.workspace.config.subdir)
        return suite.narrowed(files) if files else None

    def _changed_files(self, suite: Suite) -> set[str]:
        """The test files that may run differently once the hidden tests are there. Empty if any of them may."""
        config = suite.workspace.config
        files = SuiteFiles(project_of(config.base, {}), suite.tests, self.rules, config.subdir)
        if (
            not self._holding(suite, self._gained)
            or (part := files.differing(suite.hidden, self.visible[0])) is None
        ):
            return set()
        return {*part.files, *suite.hidden}.intersection(self.trial.runnable)
