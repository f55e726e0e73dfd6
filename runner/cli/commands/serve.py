from typing import Annotated

import typer

from runner.cli.frame import INTERRUPTED, OK, Json, command
from runner.cli.sweep_options import MaxAgents, MaxTasks, PauseAfter, PerServer
from runner.formats.defaults import MAX_AGENTS, MAX_TASKS, PAUSE_AFTER, PER_SERVER


@command("serve")
def serve(
    jobs: Annotated[int, typer.Option(metavar="N", min=1, max=256, help="Attempts at once.")] = 1,
    per_server: PerServer = PER_SERVER,
    templates: Annotated[
        str | None, typer.Option(metavar="DIR", help="Approve these templates, and no others.")
    ] = None,
    max_agents: MaxAgents = MAX_AGENTS,
    max_tasks: MaxTasks = MAX_TASKS,
    pause_after: PauseAfter = PAUSE_AFTER,
    as_json: Json = False,
) -> int:
    """Work through a durable queue, until SIGTERM."""
    import os

    import anyio

    from runner.cli.views.output import print_json, print_progress
    from runner.cli.views.sweeps import draining_on_sigterm
    from runner.daemon.address import socket_path
    from runner.daemon.server import open_daemon
    from runner.daemon.submissions import Policy
    from runner.formats.loading import user_path
    from runner.sweeps.plans import approved_templates

    policy = Policy(user_path(templates) if templates else None, max_agents, max_tasks, pause_after)
    if policy.templates:
        approved_templates(policy.templates)

    async def work() -> int:
        async with (
            open_daemon(jobs, per_server, policy) as service,
            draining_on_sigterm(service.pool.drain) as interrupt,
        ):
            print_progress(f"Listening on {socket_path()}")
            if as_json:
                print_json({"format": 1, "socket": str(socket_path()), "pid": os.getpid(), "workers": jobs})
            await service.run(interrupt)
        return INTERRUPTED if interrupt.is_set() else OK

    return anyio.run(work)
