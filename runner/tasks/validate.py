"""Runs a commit's tests before and after its fix, to learn which ones must pass."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import anyio

from runner.environments.build import log_tail
from runner.environments.workspace import Workspace
from runner.formats.errors import Refused
from runner.formats.task import RequiredTests, Tests
from runner.git.plumbing import Changes
from runner.scoring.scope import ScopeRules
from runner.scoring.suites import SuiteRun, run_suite

_ORIGINS = """
import importlib.util, sys
for name in sys.argv[1:]:
    spec = importlib.util.find_spec(name)
    print(spec and (spec.origin or list(spec.submodule_search_locations)[0]))
"""


@dataclass
class Validator:
    room: Workspace
    tests: Tests
    hidden: Changes
    logs: Path
    progress: Callable[[str], None]
    used_loopback: bool = False

    async def needed_part(self, fix: Changes, rules: ScopeRules) -> Changes:
        """The fix without its paths that are out of scope, if the tests pass as well without them."""
        outside = rules.violations(fix)
        if not outside:
            return fix
        self.progress("Trying the fix without its out-of-scope paths")
        whole = (await self._run_fixed(fix)).passed
        allowed = {path: blob for path, blob in fix.items() if rules.is_allowed(path)}
        for part in ({path: blob for path, blob in fix.items() if path not in outside}, allowed):
            if part == fix or (part and (await self._run(part, self.hidden)).passed >= whole):
                return part
        names = ", ".join(sorted(fix.keys() - allowed.keys())[:5])
        raise Refused("fix-out-of-scope", f"The fix needs paths that --allow leaves out: {names}.")

    async def required_tests(self, fix: Changes, repeat: int) -> RequiredTests:
        await self._prove_imports(fix)
        before, after, visible = [], [], []
        for number in range(1, repeat + 1):
            self.progress(f"Running the tests before and after the fix ({number} of {repeat})")
            after.append(await self._run_fixed(fix))
            before.append(await self._run({}, self.hidden))
            if not after[0].passed - before[0].passed:
                message = f"No test fails before the fix and passes after it; {len(after[0].passed)} pass both ways."
                raise Refused("no-fail-to-pass", message)
            visible.append(await self._run(fix, {}))
        unstable = _unstable(before) | _unstable(after) | _unstable(visible)
        passing = after[0].passed - unstable
        fail_to_pass = sorted(passing - before[0].passed)
        if not fail_to_pass:
            raise Refused(
                "unstable", "The tests that the fix makes pass do not give the same result every time."
            )
        return RequiredTests(
            fail_to_pass=fail_to_pass,
            pass_to_pass=sorted(passing & before[0].passed),
            visible=sorted(visible[0].passed - unstable),
            absent_before=[test for test in fail_to_pass if test not in before[0].report.outcomes],
            unstable=sorted(unstable),
        )

    async def _run(self, fix: Changes, tests: Changes) -> SuiteRun:
        run = await run_suite(self.room, self.tests, [fix, tests], self.logs / "tests")
        self.used_loopback |= run.ending.used_loopback
        return run

    async def _run_fixed(self, fix: Changes) -> SuiteRun:
        run = await self._run(fix, self.hidden)
        if not run.passed:
            problem = f"gave no usable report: {run.report.problem}" if run.report.problem else "all fail"
            raise Refused(
                "reference-fails", f"With the fix, the tests {problem}.\n{log_tail(self.logs / 'tests')}"
            )
        return run

    async def _prove_imports(self, fix: Changes) -> None:
        """Each Python package that the fix touches must be imported from the tree, not from another copy.

        In any language a fail-to-pass test is proof of the same, since only the tree differs between its runs.
        """
        site, tree = self.room.site, self.room.tree.path
        if not site.environment.manifest.spec.python:
            return
        modules = set()
        for path in (path for path, blob in fix.items() if blob and path.endswith(".py")):
            roots = [root for root in site.import_roots if path.startswith(f"{root}/") or not root]
            top = os.path.relpath(path, max(roots, key=len) or ".").split("/")[0] if roots else ""
            modules.add(top.removesuffix(".py"))
        names = sorted(modules.intersection(site.environment.manifest.modules))
        if not names:
            return
        await anyio.to_thread.run_sync(self.room.renew, fix)
        await self.room.run(
            self.room.launch(["python", "-P", "-c", _ORIGINS, *names], 60), self.logs / "imports"
        )
        origins = (self.logs / "imports.stdout").read_text().splitlines()
        for name, origin in zip(names, [*origins, *["nowhere"] * len(names)], strict=False):
            if not Path(origin).is_relative_to(tree):
                raise Refused(
                    "wrong-tree", f"The tests would import {name} from {origin}, not from the tree."
                )


def _unstable(runs: list[SuiteRun]) -> set[str]:
    passed = [run.passed for run in runs]
    return set.union(*passed) - set.intersection(*passed)
