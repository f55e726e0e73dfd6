"""The changes to a tree by which its tests are the task's, and a pass in their report is a true one."""

from collections.abc import Sequence

from runner.ecosystems import TEST_RUNNERS, doctests_of, inline_tests_of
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
    if (runner := TEST_RUNNERS.get(tests.runner or "")) and runner.rewrites:
        contents |= runner.rewrites(project_of(base, laid))
    blobs = ((path, laid.get(path) or base.read(path)) for path in contents)
    return {
        path: Blob(blob.mode, contents[path])
        for path, blob in blobs
        if blob and blob.mode != LINK and blob.data != contents[path]
    }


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
