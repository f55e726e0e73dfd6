import os
from typing import Annotated

import typer

from runner.cli import task_options as given
from runner.cli.frame import Json, command, run_cancellable
from runner.formats.defaults import REPEAT, TEST_TIMEOUT_SECONDS


@command("mine")
def mine(
    repository: given.Repository,
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder, or an earlier one to resume.")],
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop at N tasks.")] = None,
    revision: Annotated[
        list[str] | None, typer.Option(metavar="REV", help="A branch or a range to walk. [default: HEAD]")
    ] = None,
    commit: Annotated[
        list[str] | None, typer.Option("--commit", metavar="COMMIT", help="Try only these commits.")
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Try refused commits again.")] = False,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="[default: the cores, at most 4]")
    ] = None,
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
    """Make a task from every commit that gives a valid one."""
    from runner.cli.views.mining import mining_progress, show_mined
    from runner.cli.views.output import print_progress
    from runner.formats.loading import user_path
    from runner.freezing.mine import Selection, mine

    options = given.freeze_options(locals())
    selection = Selection(revision or ["HEAD"], commit or (), limit, retry)
    folder, workers = user_path(out), jobs or min(4, os.cpu_count() or 1)
    try:
        with mining_progress() as observer:
            mined = run_cancellable(
                lambda: mine(
                    user_path(repository), folder, options, selection, jobs=workers, observer=observer
                )
            )
    except KeyboardInterrupt:
        print_progress("The tasks so far are kept. Run the same command to go on.")
        raise
    show_mined(mined, folder, as_json)
