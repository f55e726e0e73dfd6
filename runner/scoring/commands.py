"""How one of a task's commands is started in its tree."""

import dataclasses
import shlex
from collections.abc import Mapping, Sequence

from runner.formats.task import Tests
from runner.git.plumbing import Changes
from runner.sandbox.backend import Launch
from runner.scoring.scope import compile_patterns
from runner.workspaces.workspace import Workspace

_REBUILD_SECONDS = 3600


def launch_in_project(
    workspace: Workspace,
    tests: Tests,
    command: str,
    overlays: Sequence[Changes],
    env: Mapping[str, str] | None = None,
) -> Launch:
    """It runs in the project's folder, after a rebuild if the `overlays` call for one."""
    seconds = tests.timeout_seconds
    if tests.rebuild and any(
        compile_patterns(tests.rebuild_when).match_files(path for each in overlays for path in each)
    ):
        command, seconds = f"({tests.rebuild}) >&2 || exit\n{command}", seconds + _REBUILD_SECONDS
    # The shell changes folder, so a patch that removed the project's folder fails the tests, not the sandbox.
    enter = f"cd {shlex.quote(str(workspace.tree.path / workspace.config.subdir))} || exit\n"
    launch = workspace.launch(["/bin/sh", "-c", enter + command], seconds, env)
    return dataclasses.replace(launch, cwd=workspace.tree.path)
