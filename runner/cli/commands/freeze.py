from typing import Annotated

import typer

from runner.cli.frame import Json, command, run_cancellable


@command("freeze")
def freeze(
    repository: Annotated[str, typer.Argument(metavar="REPO")],
    commit: Annotated[str, typer.Argument(metavar="COMMIT", help="The fix, with its tests.")],
    out: Annotated[str, typer.Option(metavar="TASK", help="The new folder to write.")],
    base: Annotated[str | None, typer.Option(metavar="COMMIT", help="[default: the first parent]")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="FILE", help="[default: the commit message]")] = None,
    setup: Annotated[str | None, typer.Option(metavar="CMD", help="Installs what the tests need.")] = None,
    test: Annotated[
        str | None, typer.Option(metavar="CMD", help="Writes JUnit XML or TAP to {report}.")
    ] = None,
    allow: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only these may change.")] = None,
    protect: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="These may not change.")] = None,
    test_path: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="These are tests too.")] = None,
    tool: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A program that the tests need.")
    ] = None,
    subdir: Annotated[str, typer.Option(metavar="DIR", help="The project's folder in the repository.")] = "",
    local_ports: Annotated[bool, typer.Option("--local-ports", help="The tests listen on loopback.")] = False,
    test_timeout_seconds: Annotated[int, typer.Option(metavar="N", min=1)] = 600,
    repeat: Annotated[int, typer.Option(metavar="N", min=1, help="Runs before and after the fix.")] = 2,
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
    )
    with working() as progress:
        task = run_cancellable(
            lambda: freeze(user_path(repository), commit, user_path(out), options, progress)
        )
    show_task(task, as_json)
