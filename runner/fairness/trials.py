"""Runs the fail-to-pass tests on changed versions of the fix, within a time budget."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems import TEST_RUNNERS
from runner.fairness.changes import TaskCode
from runner.fairness.failures import failures_among, messages_of
from runner.fairness.mutants import Mutant
from runner.fairness.needs import Need, unmarked
from runner.fairness.parts import FixPart
from runner.formats.review import Concern, MutationResult
from runner.formats.task import RequiredTests, Tests
from runner.formats.text import counted, listed
from runner.git.plumbing import Changes
from runner.scoring.related_tests import related_test_files
from runner.scoring.selection import choosing_variables, files_of, narrowed
from runner.scoring.suites import SuiteRun, hang_limit, run_suite
from runner.workspaces.workspace import Workspace

_PATIENCE = 3
"""How many times slower than the reference a changed version may be. It may never end."""
_MIN_TIMEOUT = 5
_LISTED = 3


@dataclass(frozen=True)
class Budget:
    deadline: float
    """On the monotonic clock."""
    least_trials: int = 0
    """These are made however late it is."""


@dataclass
class MutationFindings:
    trials: list[MutationResult] = field(default_factory=list)
    weakness: Concern | None = None
    not_tried: list[str] = field(default_factory=list)


class MutationRunner:
    def __init__(
        self,
        workspace: Workspace,
        tests: Tests,
        required: RequiredTests,
        code: TaskCode,
        budget: Budget,
        log: Path,
    ) -> None:
        self._workspace, self._tests, self._required, self._code = workspace, tests, required, code
        self._budget, self._log = budget, log
        self._made, self._seconds = 0, 0.0
        self._incomplete: list[tuple[Changes, list[str]]] = []
        self._settings, self._variables = self._only_fail_to_pass()

    async def run(
        self, needs: Sequence[Need], mutants: Sequence[Mutant], parts: Sequence[FixPart]
    ) -> MutationFindings:
        found, needs, mutants = MutationFindings(), list(needs), list(mutants)
        if self._has_time() and not await self._reference_passes():
            found.not_tried.append("Any change to the reference, which itself failed when it was run again.")
            return found
        for part in parts:
            if self._has_time():
                failing = await self._failing_without(part.left_out(self._code.fix))
                found.trials.append(
                    MutationResult(code="unstated-behaviour", value=part.place, tests=failing)
                )
        # The kinds take turns, so that a short budget does not go to one alone.
        while (needs or mutants) and self._has_time():
            if needs:
                found.trials.append(await self._try_need(needs.pop(0)))
            if mutants and self._has_time() and (weakness := await self._try_mutant(mutants.pop(0))):
                found.weakness = weakness
                found.not_tried += _untried("since one had passed", mutants)
                mutants = []
        found.not_tried += _untried("for lack of time", mutants)
        return found

    async def failures_on_base(self) -> dict[str, str]:
        settings = self._settings.model_copy(update={"timeout_seconds": hang_limit(self._tests, 0)})
        run = await self._run(settings, {}, self._code.hidden, self._variables)
        return failures_among(messages_of(run, self._log), self._required.fail_to_pass)

    async def _run(
        self, settings: Tests, fix: Changes, tests: Changes, variables: dict[str, str] | None = None
    ) -> SuiteRun:
        return await run_suite(
            self._workspace, settings, [fix, tests], self._log, env=variables, trusted=True
        )

    def _only_fail_to_pass(self) -> tuple[Tests, dict[str, str]]:
        """The settings and variables that run only the fail-to-pass tests, as far as the runner can choose."""
        tests, wanted, hidden = self._tests, self._required.fail_to_pass, self._code.hidden
        runner, subdir = TEST_RUNNERS.get(tests.runner or ""), self._workspace.config.subdir
        present = {path: blob.data for path, blob in hidden.items() if blob}
        changed = [path for path, data in present.items() if runner and runner.holds_tests(path, data)]
        # A commit that changes only a table of cases has its failing tests in files that it leaves alone.
        changed = changed or self._required.run_on_base
        files = (
            files_of(tests, wanted, tests.selected or changed, subdir)
            or changed
            or files_of(tests, wanted, self._test_files(), subdir)
        )
        settings = narrowed(tests, files, subdir, [*self._code.base.paths, *present]) if files else tests
        return settings, choosing_variables(tests, wanted)

    def _has_time(self) -> bool:
        return (
            self._made < self._budget.least_trials or time.monotonic() + self._seconds < self._budget.deadline
        )

    async def _reference_passes(self) -> bool:
        """Whether the fix passes its tests again. If they need the tests before them, later runs include those."""
        for choice in ((self._settings, self._variables), (self._tests, {})):
            (self._settings, self._variables), started = choice, time.monotonic()
            if not await self._failing(self._code.fix, self._code.hidden):
                self._seconds = time.monotonic() - started
                limit = min(self._tests.timeout_seconds, _MIN_TIMEOUT + int(_PATIENCE * self._seconds))
                self._settings = self._settings.model_copy(update={"timeout_seconds": limit})
                return True
        return False

    async def _failing(self, fix: Changes, tests: Changes) -> list[str]:
        run = await self._run(self._settings, fix, tests, self._variables)
        passed = set(map(unmarked, run.passed))
        return [test for test in self._required.fail_to_pass if unmarked(test) not in passed]

    async def _failing_without(self, incomplete: Changes) -> list[str]:
        """The tests that an incomplete fix fails. A part of one hunk is a mutant too, and is run only once."""
        if known := next((each for each in self._incomplete if each[0] == incomplete), None):
            return known[1]
        failing = await self._failing(incomplete, self._code.hidden)
        self._incomplete.append((incomplete, failing))
        return failing

    async def _try_need(self, need: Need) -> MutationResult:
        self._made += 1
        variant = need.variant()
        failing = await self._failing(variant.fix, self._code.hidden)
        # The change may simply have broken the fix. If so, the tests fail though they are changed to match.
        if failing and not need.is_free_choice:
            broken = await self._failing(variant.fix, variant.tests)
            failing = [test for test in failing if test not in broken]
        return MutationResult(code=need.code, value=need.value, failing=failing[0] if failing else None)

    async def _try_mutant(self, mutant: Mutant) -> Concern | None:
        self._made += 1
        fix, required = mutant.applied(self._code.fix), self._required
        if await self._failing_without(fix):
            return None
        # A part that only the older tests guard is tested all the same.
        message = f"The reference with {mutant.description} still passes every required test"
        if files := await run_sync(self._nearby_files):
            paths = [*self._code.base.paths, *self._code.hidden]
            tests = narrowed(self._tests, files, self._workspace.config.subdir, paths)
            run = await self._run(tests, fix, self._code.hidden)
            if run.report.problem or run.report.partial or not run.failed.issubset(required.still_failing):
                return None
            message += f" in the {counted(len(files), 'test file')} nearest to the fix"
        elif required.pass_to_pass:
            run = await self._run(self._tests, fix, self._code.hidden)
            if not run.passed.issuperset(required.pass_to_pass):
                return None
        return Concern(code="weak-tests", message=f"{message}.")

    def _nearby_files(self) -> list[str]:
        """The changed test files and those that name the fixed code. Empty if the whole suite is cheap to run."""
        if not (changed := self._required.run_on_base) or self._tests.runner not in TEST_RUNNERS:
            return []
        return [*changed, *related_test_files(self._code.fix, changed, self._test_files(), self._code.base)]

    def _test_files(self) -> list[str]:
        """The files of tests that the task runs, and that the commit leaves alone."""
        base, runner = self._code.base, TEST_RUNNERS.get(self._tests.runner or "")
        return [
            path
            for path in self._tests.selected or base.paths
            if path.startswith(self._workspace.config.subdir)
            and re.search("test|spec", path, re.IGNORECASE)
            and path not in self._code.hidden
            if runner and runner.holds_tests(path, base.read(path))
        ]


def _untried(why: str, mutants: Sequence[Mutant]) -> list[str]:
    if not mutants:
        return []
    some = listed([mutant.description for mutant in mutants], _LISTED, "; ")
    return [f"{counted(len(mutants), 'incomplete version')} of the fix, {why}: {some}."]
