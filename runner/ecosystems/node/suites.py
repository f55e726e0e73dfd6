"""The tests of the other packages of a workspace, and those of a test script's other runs."""

import posixpath
from collections.abc import Iterator, Sequence

from runner.ecosystems.base import OtherSuite
from runner.ecosystems.node.commands import test_commands
from runner.ecosystems.node.detect import find_tests, tested_packages
from runner.ecosystems.node.managers import MANAGERS
from runner.ecosystems.node.scripts import NodeTests, main_run, plain_test_script, script_runs
from runner.ecosystems.node.workspaces import (
    Package,
    at_root,
    build_command,
    member_of,
    packages_of,
    with_needed,
    workspace_root,
)
from runner.ecosystems.project import Project
from runner.formats.task import TaskSpec

_OWN_PROGRAMS = 'export PATH="$PWD/node_modules/.bin:$PATH"; '


def other_packages(project: Project, task: TaskSpec) -> Iterator[OtherSuite]:
    """A suite for each folder in which tests run, and for each further runner that a test script starts."""
    root = workspace_root(project)
    packages = packages_of(root)
    seen = {project.folder}
    for package in tested_packages(root, packages):
        member = member_of(root, package)
        start = _OWN_PROGRAMS + _builds(root, package, packages, task)
        runs = script_runs(member)
        for number, run in enumerate(runs, 1):
            if member.folder == project.folder:
                is_own = test_commands(run, run.arguments, package, packages)[0] == task.tests.command
                is_covered = is_own or run is runs[0] is main_run(runs)
            else:
                is_covered = run is main_run(runs)
            if not is_covered:
                title = f"the tests of run {number} in {posixpath.join(member.folder, 'package.json')}"
                yield _suite(member, start, run, package, packages)._replace(title=title)
        if member.folder == project.folder:
            continue
        # The root's runner may run the tests of several members.
        place, found = find_tests(member, root) or (root, None)
        if (found is None or place is not member) and (script := plain_test_script(member)):
            yield OtherSuite(member.folder, start + _as_one_test(script), None)
        elif found and place.folder not in seen:
            seen.add(place.folder)
            yield _suite(place, start, found, package, packages)


def _suite(
    place: Project, start: str, found: NodeTests, package: Package, packages: Sequence[Package]
) -> OtherSuite:
    test, selecting = test_commands(found, found.arguments, package, packages)
    return OtherSuite(place.folder, start + test, found.runner.partition(" ")[0], start + selecting)


def _builds(root: Project, package: Package, packages: Sequence[Package], task: TaskSpec) -> str:
    """Commands that build what a package imports from its siblings, unless the task has that built already."""
    manager = next((name for name in MANAGERS[1:] if task.environment.has_tool(name)), "npm")
    wanted = (each for each in with_needed([package], packages) if each.output and each is not package)
    folders = [
        each.folder for each in wanted if build_command(manager, [each.folder]) not in task.tests.rebuild
    ]
    return f"({at_root(root, build_command(manager, folders))}) >&2; " if folders else ""


def _as_one_test(script: str) -> str:
    """A command that reports in TAP whether a script succeeded."""
    return f"({script}) >&2 || printf 'not '; printf 'ok 1 - the test script\\n1..1\\n'"
