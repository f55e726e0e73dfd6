"""Runs only the test files that a patch changes, over any version of the code."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from runner.ecosystems import TEST_RUNNERS
from runner.formats.task import RequiredTests, TaskSpec, TestOutcome
from runner.git.plumbing import Changes
from runner.quality.changed_tests import is_named
from runner.scoring.other_suites import unrequired_suites
from runner.scoring.parts import Launching, Part, SuiteFiles
from runner.scoring.report import NO_TESTS
from runner.scoring.scope import ScopeRules
from runner.scoring.suites import run_suite
from runner.workspaces.bases import Base, project_of
from runner.workspaces.workspace import Workspace

WHOLE_RUN = "(the run of the changed tests)"
"""Stands for the tests of a run that did not compile, crashed or hung."""
_WANT = re.compile(
    r"Network is unreachable|Name or service not known|failure in name resolution|nodename nor servname"
    r"|dial tcp|failed to lookup address|[Cc]onnection refused|Operation not permitted|Read-only file system"
    r"|\b(ENOTFOUND|EAI_AGAIN|ENETUNREACH|ECONNREFUSED|EPERM|EROFS)\b|No space left on device"
    r"|command not found|sh: \d+: \S+ not found|executable file not found|spawn(Sync)? \S+ ENOENT"
    r"|No such file or directory: '[\w-]+'|No module named '\w+'|Cannot find (module|package) '[@\w]"
)
"""What a test says when the sandbox lacks the network, a service, a program or a package."""


@dataclass(frozen=True)
class Outcomes:
    by_test: dict[str, TestOutcome]
    messages: dict[str, str]
    output: str
    hung: bool = False
    broke_off: bool = False

    def having(self, outcome: TestOutcome) -> set[str]:
        return {test for test, each in self.by_test.items() if each == outcome}

    def lacks_something(self, test: str, names: Collection[str]) -> bool:
        """Whether a test says that it failed for want of something. A file that does not load says so in the output."""
        said = self.messages.get(test) or self.messages.get(test.partition("::")[2], "")
        return bool(_WANT.search(said if is_named(test, names) else said + self.output))


@dataclass(frozen=True)
class OwnSuite:
    """The part of a task's tests that holds the changed ones."""

    workspace: Workspace
    how: Launching
    files: Collection[str]
    """Those to which a run is kept. With none, all the tests run."""
    logs: Path

    async def run(self, name: str, code: Changes, tests: Changes) -> Outcomes:
        settings, log = self.how.tests, self.logs / f"own-{name}"
        laid = project_of(self.workspace.config.base, code | tests)
        if self.files and not any(path in laid.paths for path in self.files):
            return Outcomes({}, {}, "")
        run = await run_suite(self.workspace, settings, [code, tests | self.how.removed], log)
        report = run.report
        output = "\n".join(Path(f"{log}.{each}").read_text(errors="replace") for each in ("stdout", "stderr"))
        # Of tests that share a plain id, one that failed comes last.
        rows = sorted((report.partial | report.outcomes).items(), key=lambda row: row[1] == "failed")
        outcomes = {self.plain_id(test): outcome for test, outcome in rows}
        if run.compiler_errors or report.problem not in (None, NO_TESTS):
            outcomes[WHOLE_RUN] = "failed"
        runner = TEST_RUNNERS.get(settings.runner or "")
        messages = report.messages or dict(runner.messages(output) if runner else {})
        messages = {self.plain_id(test): message for test, message in messages.items()}
        return Outcomes(outcomes, messages, output, bool(run.exited.limit), bool(report.partial))

    def plain_id(self, test: str) -> str:
        runner = TEST_RUNNERS.get(self.how.tests.runner or "")
        return runner.plain_id(test) if runner else test

    def dropped_by_commit(self, lists: RequiredTests) -> set[str]:
        kept = map(self.plain_id, (*lists.pass_to_pass, *lists.fail_to_pass, *lists.waived))
        return set(map(self.plain_id, (*lists.visible, *lists.outdated))).difference(kept)


def own_suite(
    task: TaskSpec, rules: ScopeRules, workspace: Workspace, changed: Changes, logs: Path
) -> OwnSuite:
    """The suite of the project that holds all the changed tests, kept to their files where that can be done."""
    base = workspace.config.base
    tree = project_of(base, {path: blob for path, blob in changed.items() if blob})
    suites = {task.subdir: task.tests}
    for other in unrequired_suites(task, tree):
        suites.setdefault(other.folder, other.tests)
    holding = [each for each in suites if all(path.startswith(posixpath.join(each, "")) for path in changed)]
    folder = max(holding, key=len, default=task.subdir)
    as_written = {"selected": {}, "type_check": "", "inline": False, "doctests": False}
    files = SuiteFiles(tree, suites[folder].model_copy(update=as_written), rules, folder)
    chosen = _files_to_run(files, base, changed, suites[folder].selected)
    return OwnSuite(workspace, files.launching(Part(chosen)), chosen, logs)


def _files_to_run(files: SuiteFiles, base: Base, changed: Changes, selected: Collection[str]) -> set[str]:
    """The changed test files, and for a changed helper or data file those `selected` by the task. Empty for all."""
    runner, folder = files.runner, files.subdir
    if runner is None or (runner.compiles_together and not files.tests.selecting_command):
        return set()

    def holds_tests(path: str) -> bool:
        inside = posixpath.relpath(path, folder or ".")
        versions = filter(None, (changed[path], base.read(path)))
        return not inside.startswith("../") and any(
            runner.holds_tests(inside, blob.data) for blob in versions
        )

    chosen = set(filter(holds_tests, changed))
    if runner.compiles_together:
        # The other files of a package run too, so the run without a new file must have them.
        paths = files.tree.within(folder).paths
        arguments = {runner.argument(posixpath.relpath(path, folder or "."), paths) for path in chosen}
        folders = {posixpath.dirname(path) for path in chosen}
        beside = (path for path in base.files() if posixpath.dirname(path) in folders)
        chosen.update(
            path
            for path in beside
            if runner.argument(posixpath.relpath(path, folder or "."), paths) in arguments
        )
    if changed.keys() - chosen:
        return chosen.union(selected) if selected else set()
    return chosen
