"""Runs only some of a task's tests: by their files, and within those by their ids."""

import posixpath
import shlex
from collections.abc import Collection, Iterable

from runner.ecosystems import TEST_RUNNERS
from runner.formats.task import Tests

TESTS = "{tests}"
MAX_CHOSEN = 200
"""More tests than this are run by their files, and not picked one by one."""


def narrowed(tests: Tests, files: Iterable[str], subdir: str, paths: Iterable[str]) -> Tests:
    """Settings that run only `files`, or the whole suite if there are none. `paths` are all those of the tree."""
    runner, prefix = TEST_RUNNERS.get(tests.runner or ""), f"{subdir}/" if subdir else ""
    inside = {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}
    relative = {path: path.removeprefix(prefix) for path in sorted(files)}
    selected = {path: runner.argument(name, inside) if runner else name for path, name in relative.items()}
    return tests.model_copy(update={"selected": selected if tests.selecting_command else {}})


def files_of(tests: Tests, ids: Iterable[str], files: Collection[str], subdir: str) -> set[str] | None:
    """Those of the test `files` that hold these tests, or None unless every id shows its file."""
    if not (runner := TEST_RUNNERS.get(tests.runner or "")):
        return None
    found: set[str] = set()
    for test in ids:
        if not (
            owners := [path for path in files if runner.owns(posixpath.relpath(path, subdir or "."), test)]
        ):
            return None
        found.update(owners)
    return found


def choosing_variables(tests: Tests, ids: Collection[str]) -> dict[str, str]:
    """Variables with which the runner runs these tests and few others. Empty if it cannot, or they are too many."""
    runner = TEST_RUNNERS.get(tests.runner or "")
    return dict(runner.only(ids)) if runner and runner.only and 0 < len(ids) <= MAX_CHOSEN else {}


def command_for(tests: Tests, arguments: Iterable[str]) -> str:
    """The test command for these arguments, or with none for the whole suite."""
    words = [f"./{word}" if word.startswith("-") else word for word in dict.fromkeys(arguments)]
    return tests.selecting_command.replace(TESTS, shlex.join(words)) if words else tests.command
