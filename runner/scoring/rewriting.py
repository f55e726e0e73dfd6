"""The changes to a tree by which its tests are the task's, and a pass in their report is a true one."""

from collections.abc import Sequence

from runner.ecosystems import TEST_RUNNERS, doctests_of, inline_tests_of
from runner.formats.task import Tests
from runner.git.plumbing import LINK, Blob, Changes
from runner.workspaces.bases import Base, project_of


def rewrites(base: Base, tests: Tests, overlays: Sequence[Changes]) -> Changes:
    """What to lay over `overlays`, of which the first is the patch."""
    laid: Changes = {path: blob for each in overlays for path, blob in each.items()}
    patch, own = overlays[0], {path for each in overlays[1:] for path in each}
    contents = {}
    for path, blob in patch.items() if tests.doctests else ():
        if blob and path not in own and (doctests := doctests_of(path)) and (original := base.read(path)):
            contents[path] = doctests.restore(original.data, blob.data)
    given: Changes = {path: blob for each in overlays[1:] for path, blob in each.items()}
    for path, blob in patch.items() if tests.inline else ():
        if blob and (inline := inline_tests_of(path)):
            donor = given.get(path) or base.read(path)
            contents[path] = inline.graft(blob.data, donor.data if donor else b"")
    if (runner := TEST_RUNNERS.get(tests.runner or "")) and runner.rewrites:
        contents |= runner.rewrites(project_of(base, laid))
    blobs = ((path, laid.get(path) or base.read(path)) for path in contents)
    return {
        path: Blob(blob.mode, contents[path])
        for path, blob in blobs
        if blob and blob.mode != LINK and blob.data != contents[path]
    }
