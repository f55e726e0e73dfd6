"""The command that reruns an attempt from its recording."""

from typing import Annotated

import anyio

from runner.checks.rerun import rerun
from runner.cli.frame import FAULT, OK
from runner.cli.options import Json, MovedTask, RunOut, argument, flag
from runner.cli.views.attempts import stage_lines, stop_exit_code
from runner.cli.views.output import print_json
from runner.cli.views.reruns import show_rerun
from runner.formats.loading import optional_path, user_path


async def rerun_command(
    interrupt: anyio.Event,
    run: Annotated[str, argument("RUN", "A run that used a model, or its archive.")],
    out: RunOut = None,
    task: MovedTask = None,
    accept_profiles: Annotated[
        bool, flag("Use the run's profiles though they name paths of this machine.", "--accept-profiles")
    ] = False,
    as_json: Json = False,
) -> int:
    with stage_lines() as observer:
        found = await rerun(
            user_path(run),
            optional_path(out),
            task=task,
            accept_profiles=accept_profiles,
            observer=observer,
            interrupt=interrupt,
        )
    if as_json:
        print_json(found)
    else:
        show_rerun(found)
    if found.same_patch is False or found.same_gates is False:
        return FAULT
    return stop_exit_code(found.stop) or OK
