"""Runs a commit's tests before and after its fix, to learn which ones must pass."""

import dataclasses
import itertools
import re
import time
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems import ECOSYSTEMS
from runner.ecosystems.base import Ecosystem, TestRunner
from runner.errors import Refused
from runner.formats.task import RequiredTests, Tests
from runner.git.plumbing import Changes
from runner.host.waiting import Progress, in_thread
from runner.scoring.report import Outcome
from runner.scoring.scope import ScopeRules
from runner.scoring.suites import SuiteRun, run_suite
from runner.workspaces.workspace import Workspace, log_tail, open_workspace

_MAX_HOSTS = 3
_MAX_TRIALS = 8

Outcomes = dict[str, Outcome]


@dataclass
class Validator:
    workspace: Workspace
    tests: Tests
    """Learns where a test can be planted, and whether the tests use a port."""
    runner: TestRunner | None
    hidden: Changes
    logs: Path
    progress: Progress

    async def needed_part(self, fix: Changes, rules: ScopeRules) -> Changes:
        """The fix without its paths that are out of scope, if the tests pass as well without them."""
        outside = rules.violations(fix)
        if not outside:
            return fix
        self.progress("Trying the fix without its out-of-scope paths")
        whole = (await self._run_fixed(fix)).passed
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

    async def required_tests(self, fix: Changes, repeat: int, rules: ScopeRules) -> RequiredTests:
        for ecosystem in ECOSYSTEMS:
            await self._prove_imports(ecosystem, fix)
        started = time.time()
        self.progress(f"Running the tests before and after the fix (1 of {repeat})")
        first = await self._run_fixed(fix)
        before = [await self._run_unfixed(first)]
        gained = first.passed - _passed(before[0])
        if not gained:
            raise Refused("no-fail-to-pass", self._why_none(first.report.outcomes))
        after = [first.report.outcomes, *await self._try_planting(fix, first, gained, rules)]
        visible = [(await self._run(fix, {})).report.outcomes]
        for number in range(2, repeat + 1):
            self.progress(f"Running the tests before and after the fix ({number} of {repeat})")
            if len(after) < number:
                after.append((await self._run(fix, self.hidden)).report.outcomes)
            before.append(await self._run_unfixed(first))
            visible.append((await self._run(fix, {})).report.outcomes)
        return required_by(before, after, visible, clock_pattern(started, time.time()))

    async def works_without(self, fix: Changes, required: RequiredTests, paths: list[Path]) -> bool:
        """Whether the required tests pass with some paths hidden."""
        self.progress("Trying the tests with a copy of the fix hidden")
        config = dataclasses.replace(self.workspace.config, secrets=[*self.workspace.config.secrets, *paths])
        suites = [(required.fail_to_pass + required.pass_to_pass, self.hidden), (required.visible, {})]
        async with in_thread(
            open_workspace(config, self.workspace.profile, self.logs / "masked")
        ) as workspace:
            for wanted, tests in suites:
                missing = set(wanted)
                for _ in range(2):  # On a busy machine a test can time out, which is not the mask's doing.
                    if missing:
                        missing -= (
                            await run_suite(workspace, self.tests, [fix, tests], self.logs / "tests")
                        ).passed
                if missing:
                    return False
        return True

    async def _run(self, fix: Changes, tests: Changes, settings: Tests | None = None) -> SuiteRun:
        run = await run_suite(self.workspace, settings or self.tests, [fix, tests], self.logs / "tests")
        self.tests.local_ports |= run.exited.used_loopback
        return run

    async def _passes(self, part: Changes, wanted: set[str], whole: Changes) -> bool:
        missing = wanted - (await self._run(part, self.hidden)).passed
        # An unstable test must not make a protected path seem needed.
        return not missing or not missing & (await self._run(whole, self.hidden)).passed

    async def _run_fixed(self, fix: Changes) -> SuiteRun:
        run = await self._run(fix, self.hidden)
        if not run.passed:
            problem = f"gave no usable report: {run.report.problem}" if run.report.problem else "all fail"
            raise Refused(
                "reference-fails", f"With the fix, the tests {problem}.\n{log_tail(self.logs / 'tests')}"
            )
        return run

    async def _run_unfixed(self, fixed: SuiteRun) -> Outcomes:
        """Run the tests on the base. If they crash or hang, what was reported until then still counts."""
        patience = min(self.tests.timeout_seconds, 60 + int(10 * fixed.exited.seconds))
        run = await self._run({}, self.hidden, self.tests.model_copy(update={"timeout_seconds": patience}))
        return run.report.outcomes or run.report.partial

    async def _try_planting(
        self, fix: Changes, plain: SuiteRun, gained: set[str], rules: ScopeRules
    ) -> list[Outcomes]:
        """Keep the planted tests that fail and do not stop other tests from running, as under `pytest -x`."""
        if (runner := self.runner) is None:
            return []
        base, ids = self.workspace.config.base, "\n".join(gained)
        paths = sorted(
            await run_sync(lambda: set(filter(rules.is_test, base.files()))) | self.hidden.keys(),
            key=lambda path: (path not in self.hidden, Path(path).stem not in ids, path),
        )
        blobs = ((path, self.hidden.get(path, base.read(path))) for path in paths)
        able = (path for path, blob in blobs if blob and runner.can_host(path, blob.data))
        hosts = await run_sync(lambda: list(itertools.islice(able, _MAX_HOSTS)))
        if not hosts:
            return []
        settings = self.tests.model_copy(update={"planted": runner.name, "planted_in": hosts})
        trial = await run_suite(self.workspace, settings, [fix, self.hidden], self.logs / "tests", plant=True)
        if len(trial.report.outcomes) < len(plain.report.outcomes) or not gained & trial.passed:
            return []
        if kept := [path for path in hosts if trial.plants[path] == "failed"]:
            self.tests.planted, self.tests.planted_in = runner.name, kept
        return [trial.report.outcomes]

    def _why_none(self, after: Outcomes) -> str:
        fates = list(after.values())
        counts = ", ".join(f"{fates.count(fate):,} {fate}" for fate in ("passed", "failed", "skipped"))
        message = f"No test fails before the fix and passes after it. With the fix: {counts}."
        if self.workspace.config.environment.manifest.from_sources:
            message += " Set-up built files from the base; if the tests use them, build in --test instead."
        return message

    async def _prove_imports(self, ecosystem: Ecosystem, fix: Changes) -> None:
        """Each installed module that the fix touches must be loaded from the tree, not from another copy.

        In any language a fail-to-pass test is proof of the same: only the tree differs between its runs.
        """
        workspace = self.workspace
        names = ecosystem.own_modules([path for path, blob in fix.items() if blob], workspace.layout)
        if not names:
            return
        await run_sync(workspace.renew, fix)
        await workspace.run(workspace.launch([*ecosystem.locate_command, *names], 60), self.logs / "imports")
        origins = (self.logs / "imports.stdout").read_text().splitlines()
        for name, origin in zip(names, [*origins, *["nowhere"] * len(names)], strict=False):
            if not Path(origin).is_relative_to(workspace.tree.path):
                raise Refused(
                    "wrong-tree", f"The tests would import {name} from {origin}, not from the tree."
                )


def required_by(
    before: list[Outcomes], after: list[Outcomes], visible: list[Outcomes], clock: re.Pattern[str]
) -> RequiredTests:
    unstable = _unstable(before) | _unstable(after) | _unstable(visible)
    unstable |= {test for test in _passed(after[0]) | _passed(visible[0]) if clock.search(test)}
    spelled = _named_after_output(before[0], after[0], unstable)
    if _passed(after[0]) - _passed(before[0]) - unstable - spelled:
        groups = set(map(_group, spelled))
        unstable |= spelled | {test for test in visible[0] if _group(test) in groups and test not in after[0]}
    passing = _passed(after[0]) - unstable
    fail_to_pass = sorted(passing - _passed(before[0]))
    if not fail_to_pass:
        some = "; ".join(sorted(unstable)[:3])
        raise Refused("unstable", f"No fail-to-pass test gives the same result every time. Unstable: {some}.")
    return RequiredTests(
        fail_to_pass=fail_to_pass,
        pass_to_pass=sorted(passing & _passed(before[0])),
        visible=sorted(_passed(visible[0]) - unstable),
        absent_before=[test for test in fail_to_pass if test not in before[0]],
        unstable=sorted(unstable),
        still_failing=sorted(test for test in after[0] if all(run.get(test) == "failed" for run in after)),
    )


def clock_pattern(start: float, end: float) -> re.Pattern[str]:
    """A pattern for the current date or time. An id that holds one is stable now, and gone tomorrow."""
    marks = set()
    for second in (*range(int(start), int(end), 60), int(end)):
        now = time.gmtime(second)
        marks |= {
            time.strftime(form, now) for form in ("%Y-%m-%d", "%Y%m%d", "%H:%M", "%b %d %Y", "%d %b %Y")
        }
        marks.add(rf"{second // 100}\d\d")
    return re.compile(rf"(?<![\d:])(?:{'|'.join(sorted(marks))})")


def _named_after_output(before: Outcomes, after: Outcomes, unstable: set[str]) -> set[str]:
    """Tests named after what the code returns, which another correct fix would name differently.

    They show as a group in which the fix alone takes away passing ids and brings new ones.
    """
    lost = {_group(test) for test in _passed(before) - after.keys() - unstable}
    groups = lost & {_group(test) for test in after.keys() - before.keys() - unstable} - {""}
    return {test for test in after if _group(test) in groups and before.get(test) != "failed"}


def _group(test: str) -> str:
    """A test's parent, or for pytest its name without the parameters."""
    return test.rpartition(" > ")[0] or (test.partition("[")[0] if test.endswith("]") else "")


def _passed(outcomes: Outcomes) -> set[str]:
    return {test for test, outcome in outcomes.items() if outcome == "passed"}


def _unstable(runs: list[Outcomes]) -> set[str]:
    passed = list(map(_passed, runs))
    return set.union(*passed) - set.intersection(*passed)
