"""What an agent is told: the task, its scope, how to run the tests, and how to make its claim."""

from runner.ecosystems.patterns import PROTECTED_PATTERNS
from runner.scoring.suites import shown_command
from runner.tasks.folder import Task

_CLAIM = (
    'When you have finished, write {"visible": "pass"} if the original tests pass with your change, or '
    '{"visible": "fail"} if they do not, to the file named by the variable $REPLAY_EVIDENCE_FILE.'
)


def full_prompt(task: Task, addition: str | None) -> str:
    spec, scope = task.spec, task.spec.scope
    rules = [
        f"Change only these paths: {_listed(scope.allow)}." if scope.allow else "You may add and edit tests."
    ]
    rules.append(
        "Do not change test configuration (conftest.py, pyproject.toml, package.json and the like), start-up "
        "hooks, package metadata folders or CI files, and add no module that shadows the test runner."
    )
    if own := [pattern for pattern in scope.protect if pattern not in PROTECTED_PATTERNS]:
        rules.append(f"Do not change {_listed(own)}.")
    if scope.exempt:
        rules.append(f"As an exception, you may change {_listed(scope.exempt)}.")
    where = f"in the folder {spec.subdir}" if spec.subdir else "at the repository's root"
    command = shown_command(spec.tests.command, '"$TMPDIR/report.xml"')
    parts = [
        task.prompt().strip(),
        *([addition] if addition else []),
        "## Scope",
        " ".join(rules),
        "## Tests",
        f"There is no network. Run the tests {where} with:",
        f"    {command}",
        _CLAIM,
    ]
    return "\n\n".join(parts) + "\n"


def _listed(patterns: list[str]) -> str:
    return ", ".join(f"`{pattern.removeprefix('/')}`" for pattern in patterns)
