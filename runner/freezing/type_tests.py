"""Finds out whether a fix that no running test shows is shown by the types of the tests."""

import posixpath

from anyio.to_thread import run_sync

from runner.ecosystems import type_checker_of
from runner.formats.task import Tests
from runner.freezing.suite import Suite
from runner.git.plumbing import Changes
from runner.host.waiting import Progress
from runner.scoring.scope import ScopeRules
from runner.scoring.type_checks import check_types


async def with_type_check(suite: Suite, fix: Changes, rules: ScopeRules, progress: Progress) -> Tests | None:
    """Settings that also check each test file whose types are right with the fix, if one of them needs it."""
    if not (tests := await run_sync(_checking_all, suite, rules)):
        return None
    progress("Checking the types of the tests")
    before = await check_types(suite.workspace, tests, [suite.hidden], suite.logs / "types")
    if not (wrong := {path for path in suite.hidden if before.get(path) == "failed"}):
        return None
    after = await check_types(suite.workspace, tests, [fix, suite.hidden], suite.logs / "types")
    right = [path for path, outcome in after.items() if outcome == "passed"]
    if wrong.isdisjoint(right):
        return None
    return await run_sync(_checking, suite, right)


def type_settings(tests: Tests) -> list[str]:
    """What a task must protect for the sake of its type check."""
    return sorted(
        {each for path in tests.type_checked if (c := type_checker_of(path)) for each in c.settings}
    )


def _checking_all(suite: Suite, rules: ScopeRules) -> Tests | None:
    files = [path for path in suite.tree.paths if rules.is_test(path) or path in suite.hidden]
    return _checking(suite, sorted(filter(type_checker_of, files)))


def _checking(suite: Suite, files: list[str]) -> Tests | None:
    """The compiler is run only with the settings of the changed files."""
    subdir, changed = suite.workspace.config.subdir, [path for path in files if path in suite.hidden]
    inside = [posixpath.relpath(path, subdir or ".") for path in changed]
    checker = type_checker_of(changed[0]) if changed else None
    if not (command := checker and checker.command(suite.tree.within(subdir), inside)):
        return None
    return suite.tests.model_copy(update={"type_check": command, "type_checked": files})
