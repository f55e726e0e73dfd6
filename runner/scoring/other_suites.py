"""Which tests a project has beyond those that its task requires. It runs nothing."""

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass

from runner.ecosystems import TEST_RUNNERS, other_suites_of
from runner.ecosystems.base import OtherSuite
from runner.ecosystems.paths import lies_in
from runner.ecosystems.project import Project
from runner.ecosystems.siblings import NOT_TESTED
from runner.formats.task import TaskSpec, Tests
from runner.formats.text import counted, listed
from runner.scoring.parts import SuiteFiles
from runner.scoring.suites import LEAST_HANG_SECONDS

NARROWED = "The task was frozen with --narrow-suite, so only its required tests ran, and not the whole suite."
_FILTER = re.compile(
    r"\b(?:pytest|unittest)\b.* (-k|-m|--deselect)[ =]| (--grep|--testNamePattern|--test-name-pattern|-run|-?-skip)[ =]"
)
_DEFAULT_SECONDS = Tests.model_fields["timeout_seconds"].default


@dataclass(frozen=True)
class UnrequiredSuite:
    name: str
    """The start of its logs' names."""
    title: str
    """For a sentence, such as `the tests in packages/cart`."""
    folder: str
    tests: Tests


def is_imported(task: TaskSpec) -> bool:
    """Whether a task is a published instance, whose own list of tests decides. Only those name no commit."""
    return task.source.commit is None


def unrequired_suites(task: TaskSpec, tree: Project) -> list[UnrequiredSuite]:
    """The task's own suite without its selection, then the others of its workspace. The tree has the hidden tests."""
    if is_imported(task) or task.tests.narrow_suite:
        return []
    own = task.tests
    whole = Tests(
        command=own.command,
        timeout_seconds=_time_limit(own),
        local_ports=own.local_ports,
        doctests=own.doctests,
        inline=own.inline,
        runner=own.runner,
        selecting_command=own.selecting_command,
        rebuild=own.rebuild,
        rebuild_when=own.rebuild_when,
    )
    suites = (
        [UnrequiredSuite("unselected", "the unselected tests", task.subdir, whole)] if own.selected else []
    )
    return suites + [
        _placed(each, task.subdir, whole) for each in other_suites_of(tree.within(task.subdir), task)
    ]


def narrowing_note(task: TaskSpec, files: SuiteFiles, hidden: Collection[str]) -> str | None:
    """What each result says if the user kept a part of the suite from running."""
    if is_imported(task):
        return None
    if task.tests.narrow_suite:
        return NARROWED
    if left_out := _left_out_by_command(files, hidden):
        return (
            f"The task's test command narrows the suite. It leaves out {counted(len(left_out), 'test file')}: "
            f"{listed(left_out, 3)}."
        )
    if found := _FILTER.search(task.tests.command):
        return f"The task's test command narrows the suite with `{found[1] or found[2]}`."
    return None


def holds_any(suite: UnrequiredSuite, task: TaskSpec, tree: Project, tests: set[str]) -> bool:
    """Whether ids of the task's own suite show that it reaches into the folder of this other one."""
    runner = TEST_RUNNERS.get(task.tests.runner or "")
    inside = posixpath.relpath(suite.folder or ".", task.subdir or ".")
    if runner is None or inside.startswith("."):
        return False
    owners = {test.partition("::")[0] + "::" for test in tests if posixpath.basename(inside) in test}
    paths = (
        f"{inside}/{path}" for path in tree.within(suite.folder).paths if "test" in path or "spec" in path
    )
    return any(runner.owns(path, owner) for path in paths for owner in owners)


def _time_limit(tests: Tests) -> int:
    """`freeze` may have cut the limit to what the selected tests need, though never to less than a minute."""
    if tests.timeout_seconds < LEAST_HANG_SECONDS:
        return tests.timeout_seconds
    return max(tests.timeout_seconds, int(_DEFAULT_SECONDS))


def _placed(other: OtherSuite, subdir: str, whole: Tests) -> UnrequiredSuite:
    enter = f"cd {shlex.quote('./' + posixpath.relpath(other.folder or '.', subdir or '.'))} || exit\n"
    settings = {
        "command": enter + other.test,
        "selecting_command": enter + other.selecting if other.selecting else "",
        "runner": other.runner,
        "doctests": True,
    }
    title = other.title or f"the tests in {other.folder or 'the root folder'}"
    name = re.sub(r"\W+", "-", title.removeprefix("the ").removeprefix("tests in "), flags=re.ASCII)[:100]
    return UnrequiredSuite(f"other-{name}", title, other.folder, whole.model_copy(update=settings))


def _left_out_by_command(files: SuiteFiles, hidden: Collection[str]) -> list[str]:
    """The test files that a command does not name, if it names any by their path or their folder."""
    words = (word.strip("'\"").partition("::")[0] for word in files.tests.command.split()[1:])
    patterns = {posixpath.normpath(word.removesuffix("...")) for word in words if word and word[0] != "-"}
    project = files.tree.within(files.subdir)

    def is_named(path: str) -> bool:
        return any(
            fnmatch.fnmatchcase(path, each.replace("**/", "")) or path.startswith(f"{each}/")
            for each in patterns
        )

    def holds_tests(path: str) -> bool:
        whole = posixpath.join(files.subdir, path)
        return files.rules.is_test(whole) and files.is_module(whole, project.read(path))

    # A command that does not name the hidden tests names something else, such as a script that finds them all.
    inside = (posixpath.relpath(path, files.subdir or ".") for path in hidden)
    changed = [path for path in inside if path in project.paths]
    if "." in patterns or not any(is_named(path) and holds_tests(path) for path in changed):
        return []
    unnamed = (path for path in project.paths if not is_named(path) and not lies_in(path, NOT_TESTED))
    return sorted(filter(holds_tests, unnamed))
