"""The commands that run many attempts."""

import contextlib
import os
from typing import Annotated

import anyio

from runner.cli.frame import INTERRUPTED, OK
from runner.cli.options import Json, argument, option
from runner.cli.signals import draining_on_sigterm
from runner.cli.views.live import TerminalSweep
from runner.cli.views.output import print_json, print_progress, print_result
from runner.cli.views.sweeps import show_preview, show_summary, sweep_exit_code
from runner.daemon.client import socket_path
from runner.daemon.server import open_daemon
from runner.formats.loading import user_path
from runner.formats.sweep_options import ServeOptions, SweepOptions
from runner.sweeps.commands import Preview, sweep


def sweep_command(
    plan: Annotated[str, argument("PLAN", "Names the tasks, agents and attempts.")],
    templates: Annotated[str, option("DIR", "The approved agents, as NAME.toml.")],
    out: Annotated[str, option("DIR", "A new folder, or this plan's sweep to resume.")],
    options: SweepOptions,
    as_json: Json = False,
) -> int:
    if options.dispatch and options.scheduler is not None and not options.scheduler.startswith("tls://"):
        print_progress(
            "warning: without tls://, whoever reaches the cluster can read its hidden tests.", "yellow"
        )
    folder = user_path(out)
    found = anyio.run(sweep, user_path(plan), user_path(templates), folder, options, TerminalSweep())
    if isinstance(found, Preview):
        show_preview(found, as_json)
        return OK
    with contextlib.suppress(OSError):  # The terminal may have closed hours ago.
        if as_json:
            print_json({"format": 1, "dispatch_ready": True, "out": str(folder), **found.model_dump()})
        else:
            print_result()
            show_summary(found.model_dump(), folder)
    return sweep_exit_code(found)


def serve_command(options: ServeOptions, as_json: Json = False) -> int:
    async def work() -> int:
        async with (
            open_daemon(options) as service,
            draining_on_sigterm(service.pool.drain) as interrupt,
        ):
            print_progress(f"Listening on {socket_path()}")
            if as_json:
                print_json(
                    {"format": 1, "socket": str(socket_path()), "pid": os.getpid(), "workers": options.jobs}
                )
            await service.run(interrupt)
        return INTERRUPTED if interrupt.is_set() else OK

    return anyio.run(work)
