"""Matches SWE-bench's test ids with those in our reports."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from runner.ecosystems import described_tests_in, published_ids
from runner.ecosystems.project import Project
from runner.errors import Refused
from runner.evidence.journal import scratch_journal
from runner.formats.task import HIDDEN_TESTS, RequiredTests
from runner.git.plumbing import Changes
from runner.tasks.folder import Task
from runner.workspaces.bases import project_of


@dataclass(frozen=True)
class Selection:
    required: RequiredTests
    dropped: list[str]
    """Listed pass-to-pass tests that do not pass here with the reference fix."""
    passed_before: list[str]
    """Listed fail-to-pass tests that pass here without it. They stay required."""


def task_node_ids(task: Task) -> dict[str, str]:
    """Each test that the hidden gate requires, with the id that its own tools print."""
    required = task.required()
    prefix = f"{task.spec.subdir}/" if task.spec.subdir else ""
    paths = [path for path in _tested_tree(task)[0].paths if path.startswith(prefix)]
    tests = [*required.fail_to_pass, *required.pass_to_pass]
    ids = {test: test for test in tests}
    return ids | published_ids(task.spec.environment, tests, [path.removeprefix(prefix) for path in paths])


def described_tests(task: Task) -> dict[str, set[str]]:
    """The names of the tests that a runner prints by each description."""
    (tree, hidden), names = _tested_tree(task), defaultdict(set)
    for path in {*hidden, *task.spec.tests.selected}:
        for name, description in described_tests_in(path, tree):
            names[description].add(name)
    return names


def listed_files(names: Iterable[str], paths: Iterable[str]) -> list[str]:
    """The files that ids such as `tests/test_x.py::y` and `y (tests.test_x.Case)` name."""
    files = {name.partition("::")[0] for name in names}
    owners = {
        f"/{found[1].replace('.', '/')}/" for name in files if (found := re.search(r" \(([\w.]+)\)$", name))
    }
    modules = {
        owner[: end.start()]
        for owner in owners
        for end in re.finditer("/", owner)
        if owner.count("/", 0, end.start()) > 1
    }
    return sorted(
        path for path in paths if path in files or f"/{os.path.splitext(path)[0]}".endswith(tuple(modules))
    )


def _tested_tree(task: Task) -> tuple[Project, Changes]:
    """The base with the hidden tests laid over it, and the hidden tests alone."""
    base = task.base()
    with scratch_journal() as journal:
        hidden = base.patcher(journal.work / "git").apply((task.path / HIDDEN_TESTS).read_bytes())
    return project_of(base, hidden), hidden


def as_logged(node_id: str) -> str:
    """The id as SWE-bench's log parser records it, with single spaces."""
    return " ".join(node_id.split())


def select(
    validated: RequiredTests,
    nodes: dict[str, str],
    fail_to_pass: Sequence[str],
    pass_to_pass: Sequence[str],
    described: Mapping[str, set[str]] | None = None,
) -> Selection:
    """The tests to require: just those that the instance lists, each as it was seen to behave here."""
    if not fail_to_pass and not pass_to_pass:
        return Selection(validated, [], [])
    exact, loose = defaultdict(set), defaultdict(set)
    for test, node in nodes.items():
        for form in (test, node, as_logged(node)):
            exact[form].add(test)
        for form in _loose_forms(test, node):
            loose[form].add(test)
    for description, names in (described or {}).items():
        loose[description] |= {test for name in names for test in loose.get(name, ())}
    found = {name: exact.get(name) or loose.get(name, set()) for name in (*fail_to_pass, *pass_to_pass)}
    if absent := [name for name in fail_to_pass if not found[name]]:
        message = f"Of its FAIL_TO_PASS, {len(absent)} do not pass here with its patch, such as {absent[0]}."
        raise Refused("tests-differ", message)
    listed, fixed = set().union(*found.values()), set(validated.fail_to_pass)
    if not any(found[name] & fixed for name in fail_to_pass):
        raise Refused("tests-differ", "None of its FAIL_TO_PASS fails here before its patch.")
    kept = {
        name: [test for test in getattr(validated, name) if test in listed]
        for name in ("fail_to_pass", "pass_to_pass", "absent_before")
    }
    kept["waived"] = sorted({*fixed, *validated.pass_to_pass} - listed)
    return Selection(
        validated.model_copy(update=kept),
        dropped=[name for name in pass_to_pass if not found[name]],
        passed_before=[name for name in fail_to_pass if not found[name] & fixed],
    )


def _loose_forms(test: str, node: str) -> list[str]:
    """Other forms in which an instance may list a test: cut at a space, as unittest prints it, and bare."""
    owner, _, name = test.partition("::")
    modules = (owner, owner.partition(".")[2])
    printed = [f"{name} ({module}{ending})" for module in modules for ending in ("", f".{name}")]
    return [as_logged(node).partition(" ")[0], *printed, name]
