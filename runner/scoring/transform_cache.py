"""Carries what a test runner has transformed, such as Babel's output, from one run of freezing to the next.

A verdict never does this. A patch could leave itself notes there, and so tell the planted tests from the others.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from runner.ecosystems import TEST_RUNNERS
from runner.formats.task import Tests
from runner.git.plumbing import Changes
from runner.workspaces.workspace import Workspace

_PLAIN_SCRIPTS = (".js", ".jsx", ".cjs", ".mjs")


@contextlib.contextmanager
def transform_cache(workspace: Workspace, tests: Tests, code: Changes) -> Iterator[None]:
    """Lend the cache to one run. Otherwise it lies beside the workspace's folder, whose path its keys hold."""
    runner = TEST_RUNNERS.get(tests.runner or "")
    if not (runner and runner.transform_cache):
        yield
        return
    # The runner notices that a script has changed, but not that the types or data which went into another have.
    others = [(path, code[path]) for path in sorted(code) if not path.endswith(_PLAIN_SCRIPTS)]
    kept = (
        workspace.scratch.parent.with_name("transforms") / hashlib.sha256(repr(others).encode()).hexdigest()
    )
    _move(runner.transform_cache, kept, workspace.temp)
    yield
    _move(runner.transform_cache, workspace.temp, kept)


def _move(pattern: str, source: Path, target: Path) -> None:
    with contextlib.suppress(OSError):  # The next run then merely takes longer.
        for folder in source.glob(pattern):
            if os.path.realpath(folder) == str(folder):  # The tests may have left a link to anywhere.
                place = target / folder.relative_to(source)
                place.parent.mkdir(parents=True, exist_ok=True)
                folder.rename(place)
