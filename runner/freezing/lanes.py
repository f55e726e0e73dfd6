"""Runs independent test runs of one commit side by side, each in a workspace of its own, on cores that are free."""

import dataclasses
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

import anyio

from runner.errors import ungrouped
from runner.freezing.suite import Suite
from runner.host.waiting import in_thread
from runner.workspaces.workspace import open_workspace

Job = Callable[[Suite], Awaitable[None]]
_MIN_SECONDS = 1
_FOLDERS_FILLED_A_SECOND = 500


async def side_by_side(suite: Suite, jobs: Sequence[Job], seconds: float, cores: int) -> None:
    """Do every job, starting them in order. `seconds` is how long one run of the tests takes."""
    pending, config = deque(jobs), suite.workspace.config
    worthwhile = seconds > _MIN_SECONDS + len(config.base.folders) / _FOLDERS_FILLED_A_SECOND
    # Where sandboxes share the machine's loopback, two runs could want one port.
    apart = not config.local_ports or "private-network" in config.backend.capabilities(True)

    async def work(lane: Suite) -> None:
        while pending:
            await pending.popleft()(lane)

    async def work_apart(number: int) -> None:
        folder = suite.logs / f"lane-{number}"
        async with in_thread(open_workspace(config, suite.workspace.profile, folder / "verify")) as workspace:
            await work(dataclasses.replace(suite, workspace=workspace, logs=folder))

    with ungrouped():
        async with anyio.create_task_group() as group:
            for number in range(1, min(cores, len(jobs)) if worthwhile and apart else 1):
                group.start_soon(work_apart, number)
            await work(suite)
