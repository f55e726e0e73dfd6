"""The changes to a tree by which its tests are the task's, and a pass in their report is a true one."""

import re
from collections.abc import Mapping, Sequence

from runner.ecosystems import TEST_RUNNERS, doctests_of, inline_tests_of, is_compiled, without_clashes
from runner.ecosystems.base import TestRunner
from runner.ecosystems.manifests import MANIFESTS
from runner.formats.task import Tests
from runner.git.plumbing import LINK, Blob, Changes
from runner.scoring.moved_files import destinations
from runner.workspaces.bases import Base, project_of


def rewrites(base: Base, tests: Tests, overlays: Sequence[Changes]) -> Changes:
    """What to lay over `overlays`, of which the first is the patch."""
    patch = overlays[0]
    laid: Changes = {path: blob for each in overlays for path, blob in each.items()}
    given: Changes = {path: blob for each in overlays[1:] for path, blob in each.items()}
    rewritten = _with_the_tasks_tests(base, tests, patch, given)

    def lay(contents: Mapping[str, bytes]) -> None:
        for path, data in contents.items():
            blob = rewritten.get(path) or laid.get(path) or base.read(path)
            if blob and blob.mode != LINK and blob.data != data:
                rewritten[path] = Blob(blob.mode, data)

    if compiled := [path for path, blob in patch.items() if blob and is_compiled(path)]:
        lay(without_clashes(project_of(base, {}), project_of(base, laid | rewritten), compiled))
    if (runner := runner_of(tests, base)) and runner.rewrites:
        lay(runner.rewrites(project_of(base, laid | rewritten)))
    return rewritten


def runner_of(tests: Tests, base: Base) -> TestRunner | None:
    """The task's runner. For a command that does not show one, it is the first that a manifest at the top names."""
    if runner := TEST_RUNNERS.get(tests.runner or tests.planted or ""):
        return runner
    text = "".join(blob.data.decode(errors="replace") for blob in map(base.read, MANIFESTS) if blob)
    return next(
        (each for each in TEST_RUNNERS.values() if each.rewrites and re.search(each.command, text)), None
    )


def _with_the_tasks_tests(base: Base, tests: Tests, patch: Changes, given: Changes) -> Changes:
    """The patch's source files with the examples and tests that the task has in them. Those follow a moved file."""
    if not (tests.inline or tests.doctests):
        return {}
    origins = {new: old for old, new in destinations(base, patch).items()}
    changes: Changes = {}
    for path, blob in patch.items():
        inline = inline_tests_of(path) if tests.inline else None
        doctests = doctests_of(path) if tests.doctests else None
        if not blob or blob.mode == LINK or (path in given and not inline):
            continue
        code = blob.data
        for original in filter(None, map(base.read, {path, origins.get(path, path)})):
            code = doctests.restore(original.data, code) if doctests else code
        if inline:
            home = path if path in base else origins.get(path, path)
            donor = given.get(path) or given.get(home) or base.read(home)
            code = inline.graft(code, donor.data if donor else b"")
            if home != path:
                changes[home] = None  # The hidden tests may have put it back.
        if code != blob.data or path in given:
            changes[path] = Blob(blob.mode, code)
    return changes
