"""What an agent is told: the task, its scope, how to run the tests, and how to make its claim."""

from runner.ecosystems.patterns import PROTECTED_PATTERNS
from runner.formats.base import digest_of
from runner.formats.contract import Contract, WrapperPin
from runner.scoring.selection import TESTS
from runner.scoring.suites import shown_command
from runner.tasks.folder import Task

_REPORT = '"$TMPDIR/report.xml"'
# Every word of the wrapper is here, so that the digest of this table changes whenever the wording does.
_WORDING = {
    "allow": "Change only these paths: {}.",
    "open": "You may add and edit tests.",
    "configuration": "Do not change test configuration (conftest.py, pyproject.toml, package.json and the "
    "like), start-up hooks, package metadata folders or CI files, and add no module that shadows the test runner.",
    "protect": "Do not change {}.",
    "exempt": "As an exception, you may change {}.",
    "folder": "in the folder {}",
    "root": "at the repository's root",
    "slow": "\n\nThe whole suite is slow. To run part of it, put test files (for unittest, their modules) "
    "in place of TESTS:\n\n    {}",
    "rebuild": "\n\nAfter changing a file that is compiled or generated from, first run:\n\n    {}",
    "whole": "## Scope\n\n{rules}\n\n## Tests\n\nThere is no network. Run the tests {where} with:\n\n"
    "    {command}{more}\n\n"
    'When you have finished, write {{"visible": "pass"}} if the original tests pass with your change, or '
    '{{"visible": "fail"}} if they do not, to the file named by the variable $REPLAY_EVIDENCE_FILE.',
}


def full_prompt(task: Task, contract: Contract) -> str:
    """The task's prompt, the agent's own, and the wrapper that the contract pins or else this release's."""
    parts = [task.prompt().strip(), contract.agent.prompt, (contract.wrapper or wrapper_of(task)).text]
    return "\n\n".join(filter(None, parts)) + "\n"


def wrapper_of(task: Task) -> WrapperPin:
    spec, scope, words = task.spec, task.spec.scope, _WORDING
    rules = [
        words["allow"].format(_listed(scope.allow)) if scope.allow else words["open"],
        words["configuration"],
    ]
    if own := [pattern for pattern in scope.protect if pattern not in PROTECTED_PATTERNS]:
        rules.append(words["protect"].format(_listed(own)))
    if scope.exempt:
        rules.append(words["exempt"].format(_listed(scope.exempt)))
    where = words["folder"].format(spec.subdir) if spec.subdir else words["root"]
    more = ""
    if spec.tests.selected:
        # The chosen files are not named, since they would show where the fix belongs.
        some = shown_command(spec.tests.selecting_command, _REPORT).replace(TESTS, "TESTS")
        more += words["slow"].format(some)
    if spec.tests.rebuild:
        more += words["rebuild"].format(spec.tests.rebuild)
    text = words["whole"].format(
        rules=" ".join(rules), where=where, command=shown_test_command(task), more=more
    )
    return WrapperPin(text=text, wording=digest_of(words))


def shown_test_command(task: Task) -> str:
    tests = task.spec.tests
    return "; ".join(filter(None, (tests.type_check, shown_command(tests.command, _REPORT))))


def _listed(patterns: list[str]) -> str:
    return ", ".join(f"`{pattern.removeprefix('/')}`" for pattern in patterns)
