"""Runs a task's type check, for which each test file is one test.

A compiler is also silent about a file that it did not reach, as after a syntax error in another. So an error is
planted in each file, and a file passes only if that one is reported, and no other.
"""

import posixpath
import secrets
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems import type_checker_of
from runner.ecosystems.base import TypeChecker
from runner.formats.task import TestOutcome, Tests
from runner.git.plumbing import LINK, Blob, Changes
from runner.scoring.commands import launch_in_project
from runner.workspaces.workspace import Workspace


def type_test(path: str) -> str:
    """The id of a file's test."""
    return f"types of {path}"


async def check_types(
    workspace: Workspace, tests: Tests, overlays: Sequence[Changes], log: Path
) -> dict[str, TestOutcome]:
    """The outcome for each checked file that the tree has."""
    if not (checker := next(filter(None, map(type_checker_of, tests.type_checked)), None)):
        return {}
    name = f"planted_{secrets.token_hex(8)}"
    planted = await run_sync(_planted, workspace, tests, overlays, checker.planted.format(name=name))
    await run_sync(workspace.renew, *[*overlays, planted])
    exited = await workspace.run(launch_in_project(workspace, tests, tests.type_check, overlays), log)
    found = await run_sync(_errors, checker, Path(f"{log}.stdout"), workspace.config.subdir)
    return {
        path: "passed" if not exited.limit and {name in each for each in found[path]} == {True} else "failed"
        for path in planted
    }


def _planted(workspace: Workspace, tests: Tests, overlays: Sequence[Changes], source: str) -> Changes:
    laid = {path: blob for each in overlays for path, blob in each.items()}
    blobs = ((path, laid.get(path, workspace.config.base.read(path))) for path in tests.type_checked)
    return {
        path: Blob(blob.mode, blob.data + source.encode())
        for path, blob in blobs
        if blob and blob.mode != LINK
    }


def _errors(checker: TypeChecker, output: Path, subdir: str) -> defaultdict[str, list[str]]:
    found = defaultdict(list)
    for path, message in checker.errors(output.read_text(errors="replace")):
        found[posixpath.normpath(posixpath.join(subdir, path))].append(message)
    return found
