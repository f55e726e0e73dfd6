"""Finds out whether a fix that no running test shows is shown by the types of the tests."""

import posixpath

from anyio.to_thread import run_sync

from runner.ecosystems import type_checker_of
from runner.formats.task import Tests
from runner.freezing.context import FreezeContext
from runner.freezing.validate.suite import Suite
from runner.git.plumbing import Changes
from runner.scoring.type_checks import check_types


async def with_type_check(context: FreezeContext, suite: Suite, fix: Changes) -> Tests | None:
    """Settings that also check each test file whose types are right with the fix, if one of them needs it."""
    if not (tests := await run_sync(_checking_all, suite)):
        return None
    context.progress("Checking the types of the tests")
    before = await check_types(suite.workspace, tests, [suite.hidden], suite.logs / "types")
    if not (wrong := {path for path in suite.hidden if before.get(path) == "failed"}):
        return None
    after = await check_types(suite.workspace, tests, [fix, suite.hidden], suite.logs / "types")
    right = [path for path, outcome in after.items() if outcome == "passed"]
    if wrong.isdisjoint(right):
        return None
    return await run_sync(_checking, suite, right)


def _checking_all(suite: Suite) -> Tests | None:
    return _checking(suite, list(filter(type_checker_of, suite.test_files())))


def _checking(suite: Suite, files: list[str]) -> Tests | None:
    """Settings that check these files, by the compiler's configuration for the changed ones among them."""
    subdir, changed = suite.subdir, [path for path in files if path in suite.hidden]
    inside = [posixpath.relpath(path, subdir or ".") for path in changed]
    checker = type_checker_of(changed[0]) if changed else None
    if not (command := checker and checker.command(suite.tree.within(subdir), inside)):
        return None
    return suite.tests.model_copy(update={"type_check": command, "type_checked": files})
