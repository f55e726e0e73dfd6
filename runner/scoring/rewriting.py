"""The changes to a tree by which its tests are the task's, and a pass in their report is a true one."""

import re
from collections.abc import Sequence

from runner.ecosystems import TEST_RUNNERS, doctests_of, inline_tests_of
from runner.ecosystems.base import TestRunner
from runner.ecosystems.manifests import MANIFESTS
from runner.formats.task import Tests
from runner.git.plumbing import LINK, Blob, Changes
from runner.workspaces.bases import Base, project_of


def rewrites(base: Base, tests: Tests, overlays: Sequence[Changes]) -> Changes:
    """What to lay over `overlays`, of which the first is the patch."""
    laid: Changes = {path: blob for each in overlays for path, blob in each.items()}
    given: Changes = {path: blob for each in overlays[1:] for path, blob in each.items()}
    contents = {
        path: data
        for path, blob in overlays[0].items()
        if blob
        and (data := _with_the_tasks_tests(path, blob.data, base.read(path), given, tests)) is not None
    }
    if (runner := runner_of(tests, base)) and runner.rewrites:
        contents |= runner.rewrites(project_of(base, laid))
    blobs = ((path, laid.get(path) or base.read(path)) for path in contents)
    return {
        path: Blob(blob.mode, contents[path])
        for path, blob in blobs
        if blob and blob.mode != LINK and blob.data != contents[path]
    }


def runner_of(tests: Tests, base: Base) -> TestRunner | None:
    """The task's runner. For a command that does not show one, it is the first that a manifest at the top names."""
    if runner := TEST_RUNNERS.get(tests.runner or tests.planted or ""):
        return runner
    text = "".join(blob.data.decode(errors="replace") for blob in map(base.read, MANIFESTS) if blob)
    return next(
        (each for each in TEST_RUNNERS.values() if each.rewrites and re.search(each.command, text)), None
    )


def _with_the_tasks_tests(
    path: str, code: bytes, original: Blob | None, given: Changes, tests: Tests
) -> bytes | None:
    """A patched source file with the examples and tests that the task has in it, or None if it holds none."""
    inline = inline_tests_of(path) if tests.inline else None
    doctests = doctests_of(path) if tests.doctests else None
    if not inline and (not doctests or path in given):
        return None
    if doctests and original:
        code = doctests.restore(original.data, code)
    if inline:
        donor = given.get(path) or original
        code = inline.graft(code, donor.data if donor else b"")
    return code
