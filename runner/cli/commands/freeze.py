from typing import Annotated

import typer

from runner.cli import task_options as given
from runner.cli.frame import Json, command, run_cancellable
from runner.formats.defaults import REPEAT, TEST_TIMEOUT_SECONDS


@command("freeze")
def freeze(
    repository: given.Repository,
    commit: Annotated[str, typer.Argument(metavar="COMMIT", help="The fix, with its tests.")],
    out: Annotated[str, typer.Option(metavar="TASK", help="The new folder to write.")],
    base: Annotated[str | None, typer.Option(metavar="COMMIT", help="[default: the first parent]")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="FILE", help="[default: the commit message]")] = None,
    setup: given.Setup = None,
    test: given.Test = None,
    allow: given.Allow = None,
    protect: given.Protect = None,
    test_paths: given.TestPath = None,
    tools: given.Tool = None,
    subdir: given.Subdir = "",
    local_ports: given.LocalPorts = False,
    test_timeout_seconds: given.TestTimeout = TEST_TIMEOUT_SECONDS,
    repeat: given.Repeat = REPEAT,
    accept_leak: given.AcceptLeak = False,
    as_json: Json = False,
) -> None:
    """Make a task from one commit."""
    from runner.cli.views.output import working
    from runner.cli.views.tasks import show_task
    from runner.formats.loading import read_text, user_path
    from runner.freezing.freeze import freeze

    options = given.freeze_options(locals() | {"prompt": read_text(user_path(prompt)) if prompt else None})
    with working() as progress:
        task = run_cancellable(
            lambda: freeze(user_path(repository), commit, user_path(out), options, progress)
        )
    show_task(task, as_json)
