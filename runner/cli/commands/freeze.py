from typing import Annotated

import typer

from runner.cli import task_options as given
from runner.cli.frame import Json, command, run_cancellable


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
    test_path: given.TestPath = None,
    tool: given.Tool = None,
    subdir: given.Subdir = "",
    local_ports: given.LocalPorts = False,
    test_timeout_seconds: given.TestTimeout = 600,
    repeat: given.Repeat = 3,
    accept_leak: given.AcceptLeak = False,
    as_json: Json = False,
) -> None:
    """Make a task from one commit."""
    from runner.cli.describe import show_task
    from runner.cli.output import working
    from runner.formats.loading import read_text, user_path
    from runner.tasks.freeze import FreezeOptions, freeze

    options = FreezeOptions(
        base=base,
        prompt=read_text(user_path(prompt)) if prompt else None,
        setup=setup,
        test=test,
        allow=allow or (),
        protect=protect or (),
        test_paths=test_path or (),
        tools=tool or (),
        subdir=subdir,
        local_ports=local_ports,
        test_timeout_seconds=test_timeout_seconds,
        repeat=repeat,
        accept_leak=accept_leak,
    )
    with working() as progress:
        task = run_cancellable(
            lambda: freeze(user_path(repository), commit, user_path(out), options, progress)
        )
    show_task(task, as_json)
