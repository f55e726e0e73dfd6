"""The runs that show which tests need the fix, and which give the same result every time.

A test that needs the fix runs `repeat` times with it and as often without. The tests that the commit leaves alone have
run once, with the fix, and run again only if that is cheap. What more there is to know of them, a verdict learns when
it needs to: see `scoring/unchanged_tests.py`.
"""

import functools
import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import anyio
from anyio.to_thread import run_sync

from runner.ecosystems import doctests_of, roles_of
from runner.formats.task import RequiredTests, Tests
from runner.formats.text import counted
from runner.freezing.context import FreezeContext
from runner.freezing.validate.first_runs import FirstRuns
from runner.freezing.validate.planting import Planting, may_stop_early, plant_tests
from runner.freezing.validate.required import clock_pattern, required_by
from runner.freezing.validate.suite import Suite, SuiteJob, side_by_side
from runner.git.plumbing import Changes
from runner.scoring.generated_tests import Outcomes, generated_by_fix, passed_in
from runner.scoring.parts import SuiteFiles
from runner.scoring.report import SuiteReport
from runner.scoring.selection import choosing_variables, files_of
from runner.workspaces.bases import project_of

_CHEAP_SECONDS = 2
"""Unchanged files that add no more than this to a run are simply run each time."""
_NUMBER = re.compile(r" #\d+$")


async def find_required_tests(
    context: FreezeContext, suite: Suite, fix: Changes, runs: FirstRuns
) -> tuple[RequiredTests, Planting]:
    """The tests that a patch must pass, and those that can be planted. Planting is tried in one of the repeats."""
    repeat, suite.observed.usual_seconds = context.options.repeat, runs.after.exited.seconds
    context.progress(f"Running the tests before and after the fix ({counted(repeat, 'time')})")
    part = None if context.preset.published_prompt else await run_sync(_sufficient_part, suite, fix, runs)
    repeats = _Repeats(
        context, runs, part, fix, runs.planting or Planting(), after=[runs.after.report.outcomes]
    )
    await side_by_side(
        suite, repeats.jobs(repeat), suite.lane_count(runs.after.exited.seconds, context.cores)
    )
    before, after, visible = repeats.before, repeats.after, repeats.visible
    new = (after[0].keys() | visible[0].keys()) - before[0].keys()
    from_fix = await run_sync(_in_files_of_fix, suite, fix, new)
    if part:
        others = after[0].keys() - part.after.report.outcomes.keys()
        added = await run_sync(_added_doctests, suite, fix, others)
        from_fix.update(added or ())
    # A test that was left out for crashing the base is absent there for another reason.
    likely = set() if suite.observed.left_out else generated_by_fix(before[0], after[0], visible[0])
    clock = clock_pattern(suite.observed.since, time.time())
    required = required_by(before, after, visible, clock, from_fix, likely)
    required.run_on_base = sorted(part.tests.selected) if part else []
    return required, repeats.planting


def _sufficient_part(suite: Suite, fix: Changes, runs: FirstRuns) -> FirstRuns | None:
    """The runs of the changed tests, if those can stand for the suite in all further runs, and that saves time."""
    part, outcomes = runs.changed, runs.after.report.outcomes
    if part is None or runs.after.exited.seconds - part.after.exited.seconds < _CHEAP_SECONDS:
        return None
    if not (_agrees(runs) and _has_same_ids(outcomes, part, part.before or {})):
        return None
    others = outcomes.keys() - part.after.report.outcomes.keys()
    return None if _added_doctests(suite, fix, others) is None else part


def _has_same_ids(whole: Outcomes, part: FirstRuns, outcomes: Outcomes) -> bool:
    """Whether the `outcomes` of another run of the changed tests have the ids that they would in the whole suite.

    Namesakes are numbered, so an id may mean another test there. That is harmless while they all run and pass.
    """
    own = part.after.report.outcomes
    # A choice of tests may run some others.
    named = own.keys() if part.only else own.keys() | outcomes.keys()
    shared = named & {_NUMBER.sub("", test) for test in whole.keys() - own.keys()}
    in_whole, in_part, now = (
        {test: fate for test, fate in each.items() if _NUMBER.sub("", test) in shared}
        for each in (whole, own, outcomes)
    )
    return now == in_part and set(in_whole.values()) <= {"passed"}


def _added_doctests(suite: Suite, fix: Changes, ids: Iterable[str]) -> set[str] | None:
    """Those of these tests that the fix itself adds, or None if only a run on the base can tell."""
    added: set[str] = set()
    for test in _in_files_of_fix(suite, fix, ids):
        if suite.tests.inline or not suite.tests.doctests:
            return None
        for path in files_of(suite.tests, [test], fix.keys(), suite.subdir) or ():
            doctests, blobs = doctests_of(path), (suite.workspace.config.base.read(path), fix[path])
            old, new = (doctests and doctests.owners(blob.data if blob else b"") for blob in blobs)
            if old is None or new is None:
                return None
            named = (name for name in new if test.replace("::", ".").endswith(f".{name}"))
            if max(named, key=len, default="") in new - old:
                added.add(test)
    return added


def _agrees(runs: FirstRuns) -> bool:
    """Whether the changed tests have run alone, with the same ids and results as among the others."""
    alone = runs.changed
    return alone is not None and alone.after.report.outcomes.items() <= runs.after.report.outcomes.items()


def _in_files_of_fix(suite: Suite, fix: Changes, ids: Iterable[str]) -> set[str]:
    """Those tests that lie in a file of the fix, as doctests do."""
    in_fix = [test for test in ids if files_of(suite.tests, [test], fix.keys(), suite.subdir)]
    if not in_fix:
        return set()
    test_files = suite.test_files()
    return {test for test in in_fix if not files_of(suite.tests, [test], test_files, suite.subdir)}


def _changed_names(suite: Suite, files: Iterable[str]) -> set[str] | None:
    """The names of the base's tests in these files that the hidden ones change, or None if any of them may differ."""
    names: set[str] = set()
    for path in files:
        old = suite.workspace.config.base.read(path)
        if not old or (changed := roles_of(path).changed_tests(old.data, suite.tree.read(path))) is None:
            return None
        names |= changed
    return names


@dataclass
class _Repeats:
    context: FreezeContext
    first: FirstRuns
    part: FirstRuns | None
    """The runs of the changed tests, if the others need not run again."""
    fix: Changes
    planting: Planting
    before: list[Outcomes] = field(default_factory=list)
    after: list[Outcomes] = field(default_factory=list)
    visible: list[Outcomes] = field(default_factory=list)
    """The base's own tests, with the fix."""
    _replaced: Tests | None = None
    """Settings that run only those files of the base that the hidden tests replace."""
    _has_before: anyio.Event = field(default_factory=anyio.Event)
    _has_visible: anyio.Event = field(default_factory=anyio.Event)

    def jobs(self, repeat: int) -> list[SuiteJob]:
        """The runs to make, the longest first. Each waits only for earlier ones."""
        jobs: list[SuiteJob] = [
            self._run_before,
            self._run_visible,
        ]
        if self.first.planting is None:
            jobs.append(functools.partial(self._run_planted, repeat > 1))
        elif repeat > 1:
            jobs.append(self._repeat_changed)
        jobs += [self._repeat_after] * (repeat - (3 if _agrees(self.first) else 2))
        for _ in range(repeat - 1):
            jobs += [self._repeat_before, self._repeat_visible]
        return jobs

    @property
    def _gained(self) -> set[str]:
        return self.first.after.passed - passed_in(self.before[0])

    def _with_others(self, part: FirstRuns, outcomes: Outcomes) -> Outcomes:
        """The outcomes of the changed tests, after those that all others had with the fix."""
        own = part.after.report.outcomes
        return {test: fate for test, fate in self.after[0].items() if test not in own} | outcomes

    async def _run_before(self, suite: Suite) -> None:
        known = self._with_others(self.part, self.part.before or {}) if self.part else self.first.before
        self.before.append(await suite.run_unfixed(self.first.after, suite.tests) if known is None else known)
        self._has_before.set()

    async def _run_visible(self, suite: Suite) -> None:
        self.visible.append(await self._visible_outcomes(suite))
        self._has_visible.set()

    async def _visible_outcomes(self, suite: Suite) -> Outcomes:
        part = self.part
        if part and (files := await run_sync(self._replaced_files, suite, part)) is not None:
            others, names = self._with_others(part, {}), None
            if part.only and (names := await run_sync(_changed_names, suite, files)) is None:
                owned = {test for test in others if files_of(suite.tests, [test], files, suite.subdir)}
                others = {test: fate for test, fate in others.items() if test not in owned}
            settings, report = None, SuiteReport()
            if files and names != set():
                settings = suite.narrowed(files)
                report = (await suite.run(self.fix, {}, settings, part.only if names else None)).report
            if not (report.problem or report.partial) and _has_same_ids(self.after[0], part, report.outcomes):
                self._replaced = settings
                return others | report.outcomes
        return (await suite.run(self.fix, {})).report.outcomes

    async def _run_planted(self, needed: bool, suite: Suite) -> None:
        await self._has_before.wait()
        changed = self.part.tests.selected if self.part and not may_stop_early(self.context, suite) else ()
        self.planting, outcomes = await plant_tests(suite, self.fix, self.first.after, self._gained, changed)
        if outcomes is not None:
            self.after.append(outcomes)
        elif needed:
            await self._repeat_changed(suite)

    async def _repeat_changed(self, suite: Suite) -> None:
        if part := self.part:
            run = await suite.run(self.fix, suite.hidden, part.tests, part.only)
            self.after.append(self._with_others(part, run.report.outcomes))
        else:
            await self._repeat_after(suite)

    async def _repeat_after(self, suite: Suite) -> None:
        self.after.append((await suite.run(self.fix, suite.hidden)).report.outcomes)

    async def _repeat_before(self, suite: Suite) -> None:
        await self._has_before.wait()
        gained = self._gained
        variables = choosing_variables(suite.tests, gained)
        changed = self.first.changed if _agrees(self.first) else None
        if changed and gained <= changed.after.passed:
            settings: Tests | None = changed.tests
        else:
            settings = await run_sync(self._holding, suite, gained)
        if variables and gained <= self.before[0].keys():
            alone = await suite.run_unfixed(self.first.after, settings or suite.tests, variables)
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
        settings = self._replaced or await run_sync(self._holding, suite, own)
        only = choosing_variables(suite.tests, own) if self.part and self.part.only else None
        again = (await suite.run(self.fix, {}, settings, only)).report.outcomes
        if only and not own <= passed_in(again):  # They may need the other tests of their files.
            again = (await suite.run(self.fix, {}, settings)).report.outcomes
        if settings or only:
            again = {test: fate for test, fate in self.visible[0].items() if test not in own} | {
                test: fate for test, fate in again.items() if test in own
            }
        self.visible.append(again)

    def _holding(self, suite: Suite, tests: Collection[str]) -> Tests | None:
        """Settings that run only the files with these tests, if every id shows its file."""
        files = files_of(suite.tests, tests, self.first.runnable, suite.subdir)
        return suite.narrowed(files) if files else None

    def _replaced_files(self, suite: Suite, part: FirstRuns) -> set[str] | None:
        """The base's test files that ran with the changed ones, or None if the hidden tests may affect any other."""
        config = suite.workspace.config
        base, changed = project_of(config.base, {}), part.tests.selected
        differing = SuiteFiles(base, suite.tests, suite.rules, config.subdir).differing(suite.hidden, ())
        if differing is None or not set(differing.files) <= {*suite.hidden, *changed}:
            return None
        # One argument can name several files, as a package does.
        arguments = suite.narrowed(self.first.runnable).selected
        together = {path for path, argument in arguments.items() if argument in changed.values()}
        return {path for path in (*together, *differing.files) if path in base.paths}
