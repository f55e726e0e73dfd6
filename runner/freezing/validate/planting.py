"""Finds the test files in which verification can plant a failing test, and what that test can watch for."""

import dataclasses
import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems.base import TestRunner
from runner.ecosystems.planting import EQUALITY, REPORT
from runner.formats.task import Tests
from runner.freezing.context import FreezeContext
from runner.freezing.validate.suite import Suite
from runner.git.plumbing import Changes
from runner.scoring.generated_tests import Outcomes
from runner.scoring.selection import files_of
from runner.scoring.suites import SuiteRun

_MAX_HOSTS = 3
_TITLE = re.compile(r"""\b(?:it|test)\(\s*(['"`])(.+?)\1\s*,""")
_NAMED_AS_TEST = re.compile("test|spec", re.IGNORECASE)


@dataclass(frozen=True)
class Planting:
    """What a task's `Tests` records of its planted tests. The default is none."""

    runner: str | None = None
    files: Sequence[str] = ()
    watches: Sequence[str] = ()
    wildcards: Sequence[str] = ()


async def run_planted(
    context: FreezeContext, suite: Suite, fix: Changes, gained: set[str]
) -> tuple[SuiteRun, Planting | None]:
    """A run with the fix. Where it can also show which planted tests work, and spare another run, they come with it."""
    runner, hosts = suite.runner, []
    # Only of a runner that we steer is it known that it alone decides whether to go on after a failure.
    if runner and runner.only and not (runner.planter.hides_errors or may_stop_early(context, suite)):
        hosts = await run_sync(_hosts, suite, runner, gained)
    if runner and len(hosts) * runner.planter.count > 1:
        watches = _watches_to_try(suite, runner)[0]
        run = await suite.run(fix, suite.hidden, _planted(suite.tests, runner, hosts, watches))
        if run.exited.limit:
            return run, None
        planting = _planting(run, runner, watches)
        # A host that the suite passes over is simply left out.
        is_enough = len(planting.files) * runner.planter.count > 1 and "passed" not in run.plants.values()
        if is_enough and not await _is_noticed(suite, fix, run, hosts):
            return run, planting
    return await suite.run(fix, suite.hidden), None


async def _is_noticed(suite: Suite, fix: Changes, planted: SuiteRun, hosts: list[str]) -> bool:
    """Whether a test in one of the hosts fails only when something is planted there."""
    failed = {test for test in planted.failed if files_of(suite.tests, [test], hosts, suite.subdir)}
    if not failed:
        return False
    part = suite.narrowed(files_of(suite.tests, failed, hosts, suite.subdir) or ())
    # Its output is not the one that freezing goes on to read.
    plain = await dataclasses.replace(suite, logs=suite.logs / "plain").run(fix, suite.hidden, part)
    return not failed <= plain.failed


async def plant_tests(
    suite: Suite, fix: Changes, plain: SuiteRun, gained: set[str], changed: Collection[str]
) -> tuple[Planting, Outcomes | None]:
    """The planted tests that fail without stopping other tests, as they would under `pytest -x`.

    The outcomes of the run that showed this come with them, if there was one. `plain` is a run with nothing planted.
    Given the `changed` test files, only those and the hosts run, unless that leaves a doubt.
    """
    runner = suite.runner
    if runner is None or not (hosts := await run_sync(_hosts, suite, runner, gained)):
        return Planting(), None
    choices = _watches_to_try(suite, runner)
    # A file that is named runs even if the whole suite passes over it, as it does over a helper.
    if changed and all(_has_run(suite, host, plain) for host in hosts):
        part = suite.narrowed({*changed, *hosts})
        run = await suite.run(fix, suite.hidden, _planted(part, runner, hosts, choices[0]))
        planting = _planting(run, runner, choices[0])
        agrees = run.report.outcomes.items() <= plain.report.outcomes.items()
        # A second host's failure shows that the first did not stop the run.
        if len(planting.files) > 1 and agrees and gained <= run.passed:
            return planting, plain.report.outcomes
    for watches in choices:
        run = await suite.run(fix, suite.hidden, _planted(suite.tests, runner, hosts, watches))
        outcomes = run.report.outcomes
        if len(outcomes) < len(plain.report.outcomes) or not gained & run.passed:
            continue
        if EQUALITY not in watches or plain.passed.isdisjoint(run.failed):
            return _planting(run, runner, watches), outcomes
    return Planting(), None


def _has_run(suite: Suite, path: str, run: SuiteRun) -> bool:
    """Whether an id of the run names the file, or ends in a title that the file gives a test."""
    titles = tuple(title for _, title in _TITLE.findall(suite.tree.read(path).decode(errors="replace")))
    return any(
        test.endswith(titles) or files_of(suite.tests, [test], [path], suite.subdir)
        for test in run.report.outcomes
    )


def may_stop_early(context: FreezeContext, suite: Suite) -> bool:
    """Whether a failure may keep a later program of tests from starting. A detected command always goes on."""
    typed = context.options.test or ""
    return bool(typed) and ("&&" in typed or suite.runner is None or suite.runner.compiles_together)


def _planted(tests: Tests, runner: TestRunner, hosts: list[str], watches: Sequence[str]) -> Tests:
    return tests.model_copy(update={"planted": runner.name, "planted_in": hosts, "watches": watches})


def _planting(run: SuiteRun, runner: TestRunner, watches: Sequence[str]) -> Planting:
    """The planted tests that failed in a run, as they must, and the watches that worked."""
    if not (kept := [path for path, fate in run.plants.items() if fate == "failed"]):
        return Planting()
    working = [each for each in watches if each != REPORT or run.rewritten.isdisjoint(kept)]
    return Planting(runner.name, kept, working, sorted(run.wildcards))


def _hosts(suite: Suite, runner: TestRunner, gained: set[str]) -> list[str]:
    """A few files that run and can take a planted test: the hidden ones first, and likely helpers last."""
    ids, selected = "\n".join(gained), suite.tests.selected
    paths = [path for path in suite.test_files() if path in selected or not selected]

    def rank(path: str) -> tuple[bool, bool, bool, str]:
        is_old = path not in suite.hidden
        may_be_helper = is_old and not _NAMED_AS_TEST.search(Path(path).name)
        return is_old, may_be_helper, Path(path).stem not in ids, path

    paths.sort(key=rank)
    blobs = ((path, suite.hidden.get(path, suite.workspace.config.base.read(path))) for path in paths)
    able = (path for path, blob in blobs if blob and runner.planter.can_host(path, blob.data))
    return list(itertools.islice(able, _MAX_HOSTS))


def _watches_to_try(suite: Suite, runner: TestRunner) -> list[tuple[str, ...]]:
    """All the watches, then fewer. A watch changes the test files, so it is kept only if no test notices."""
    has_report = "{report}" in suite.tests.command
    watches = tuple(each for each in runner.planter.watches if each != REPORT or has_report)
    return list(dict.fromkeys([watches, tuple(each for each in watches if each == REPORT), ()]))
