"""Runs a commit's tests before and after its fix, repeatedly, to learn which ones must pass."""

import dataclasses
import functools
import itertools
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems import modules_to_locate
from runner.ecosystems.planting import EQUALITY, REPORT
from runner.errors import Refused
from runner.formats.task import RequiredTests
from runner.formats.text import counted
from runner.freezing.lanes import lanes_for, side_by_side
from runner.freezing.repeats import Repeats
from runner.freezing.required import Outcomes, clock_pattern, generated_by_fix, required_by
from runner.freezing.suite import Suite
from runner.freezing.trial import Trial
from runner.git.plumbing import Changes
from runner.host.waiting import Progress, in_thread
from runner.scoring.scope import ScopeRules
from runner.scoring.selection import files_of
from runner.scoring.suites import run_suite
from runner.workspaces.workspace import open_workspace

_MAX_HOSTS = 3
_MAX_TRIALS = 8


@dataclass
class Validator:
    suite: Suite
    trial: Trial
    progress: Progress
    cores: int = 1
    """How many runs of the tests may go on at once."""

    async def needed_part(self, fix: Changes, rules: ScopeRules) -> Changes:
        """The fix without its paths that are out of scope, if the tests pass as well without them."""
        outside = rules.violations(fix)
        if not outside:
            return fix
        self.progress("Trying the fix without its out-of-scope paths")
        whole = self.trial.after.passed
        part = {path: blob for path, blob in fix.items() if path not in outside}
        if part and await self._passes(part, whole, fix):
            return part
        part = {path: blob for path, blob in fix.items() if rules.is_allowed(path)}
        if part != fix and not (part and await self._passes(part, whole, fix)):
            names = ", ".join(sorted(fix.keys() - part.keys())[:5])
            raise Refused("fix-out-of-scope", f"The fix needs paths that --allow leaves out: {names}.")
        protected = [path for path in outside if path in part]
        for path in protected if 1 < len(protected) <= _MAX_TRIALS else ():
            less = {other: blob for other, blob in part.items() if other != path}
            part = less if await self._passes(less, whole, fix) else part
        return part

    async def required_tests(
        self, fix: Changes, repeat: int, rules: ScopeRules, started: float
    ) -> RequiredTests:
        """`started` is when the first trial began."""
        suite, first = self.suite, self.trial.after
        present = [path for path, blob in fix.items() if blob]
        for command, names in modules_to_locate(present, suite.workspace.layout):
            await self._prove_imports(command, names, fix)
        self.progress(f"Running the tests before and after the fix ({counted(repeat, 'time')})")
        repeats = Repeats(self.trial, fix, rules, functools.partial(self._try_planting, fix, rules))
        await side_by_side(suite, repeats.jobs(repeat), lanes_for(suite, first.exited.seconds, self.cores))
        suite.shorten_limit_if_hung(first)
        before, after, visible = repeats.before, repeats.after, repeats.visible
        new = (after[0].keys() | visible[0].keys()) - before[0].keys()
        from_fix = await run_sync(self._in_source, fix, rules, new)
        # A test that was left out for crashing the base is absent there for another reason.
        likely = set() if suite.left_out else generated_by_fix(before[0], after[0], visible[0])
        return required_by(before, after, visible, clock_pattern(started, time.time()), from_fix, likely)

    async def works_without(self, fix: Changes, required: RequiredTests, paths: list[Path]) -> bool:
        """Whether the required tests pass with some paths hidden."""
        self.progress("Trying the tests with a copy of the fix hidden")
        config = dataclasses.replace(
            self.suite.workspace.config, secrets=[*self.suite.workspace.config.secrets, *paths]
        )
        suites = [(required.fail_to_pass + required.pass_to_pass, self.suite.hidden), (required.visible, {})]
        async with in_thread(
            open_workspace(config, self.suite.workspace.profile, self.suite.logs / "masked")
        ) as workspace:
            for wanted, tests in suites:
                missing = set(wanted)
                for _ in range(2):  # On a busy machine a test can time out, which is not the mask's doing.
                    if missing:
                        missing -= (
                            await run_suite(
                                workspace, self.suite.tests, [fix, tests], self.suite.logs / "tests"
                            )
                        ).passed
                if missing:
                    return False
        return True

    async def _passes(self, part: Changes, wanted: set[str], whole: Changes) -> bool:
        missing = wanted - (await self.suite.run(part, self.suite.hidden)).passed
        # An unstable test must not make a protected path seem needed.
        return not missing or not missing & (await self.suite.run(whole, self.suite.hidden)).passed

    async def _try_planting(
        self, fix: Changes, rules: ScopeRules, suite: Suite, gained: set[str]
    ) -> Outcomes | None:
        """Keep the planted tests that fail and do not stop other tests from running, as under `pytest -x`."""
        if (runner := suite.runner) is None:
            return None
        plain = self.trial.after
        base, ids = suite.workspace.config.base, "\n".join(gained)
        paths = sorted(
            await run_sync(lambda: set(filter(rules.is_test, base.files()))) | suite.hidden.keys(),
            key=lambda path: (path not in suite.hidden, Path(path).stem not in ids, path),
        )
        blobs = ((path, suite.hidden.get(path, base.read(path))) for path in paths)
        able = (path for path, blob in blobs if blob and runner.planter.can_host(path, blob.data))
        able = (path for path in able if path in suite.tests.selected or not suite.tests.selected)
        hosts = await run_sync(lambda: list(itertools.islice(able, _MAX_HOSTS)))
        if not hosts:
            return None
        tests = suite.tests
        watches = [each for each in runner.planter.watches if each != REPORT or "{report}" in tests.command]
        # A watch changes the test files themselves, so it is kept only if no test notices.
        for tried in dict.fromkeys([(*watches,), tuple(each for each in watches if each == REPORT), ()]):
            settings = tests.model_copy(
                update={"planted": runner.name, "planted_in": hosts, "watches": tried}
            )
            trial = await run_suite(
                suite.workspace,
                settings,
                [fix, suite.hidden],
                suite.logs / "tests",
                plant=True,
            )
            if len(trial.report.outcomes) < len(plain.report.outcomes) or not gained & trial.passed:
                continue
            if EQUALITY in tried and any(
                trial.report.outcomes.get(test) == "failed" for test in plain.passed
            ):
                continue
            if kept := [path for path in hosts if trial.plants[path] == "failed"]:
                tests.planted, tests.planted_in, tests.wildcards = runner.name, kept, sorted(trial.wildcards)
                tests.watches = [
                    each for each in tried if each != REPORT or not trial.rewritten.intersection(kept)
                ]
            return trial.report.outcomes
        return None

    def _in_source(self, fix: Changes, rules: ScopeRules, ids: Iterable[str]) -> set[str]:
        """Those tests that lie in a file of the fix, as doctests do."""
        tests, subdir = self.suite.tests, self.suite.workspace.config.subdir
        in_fix = [test for test in ids if files_of(tests, [test], fix.keys(), subdir)]
        own = (
            [path for path in self.suite.tree.paths if rules.is_test(path) or path in self.suite.hidden]
            if in_fix
            else []
        )
        return {test for test in in_fix if not files_of(tests, [test], own, subdir)}

    async def _prove_imports(self, command: tuple[str, ...], names: list[str], fix: Changes) -> None:
        """Each installed module that the fix touches must be loaded from the tree, not from another copy.

        In any language a fail-to-pass test is proof of the same: only the tree differs between its runs.
        """
        workspace = self.suite.workspace
        await run_sync(workspace.renew, fix)
        await workspace.run(workspace.launch([*command, *names], 60), self.suite.logs / "imports")
        origins = (self.suite.logs / "imports.stdout").read_text().splitlines()
        for name, origin in zip(names, [*origins, *["nowhere"] * len(names)], strict=False):
            if not Path(origin).is_relative_to(workspace.tree.path):
                raise Refused(
                    "wrong-tree", f"The tests would import {name} from {origin}, not from the tree."
                )
