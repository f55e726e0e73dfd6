"""Runs independent test runs of one commit side by side, each in a workspace of its own, on cores that are free."""

import contextlib
import dataclasses
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

import anyio

from runner.errors import ungrouped
from runner.freezing.suite import Suite
from runner.host.waiting import in_thread
from runner.workspaces.workspace import open_workspace

Job = Callable[[Suite], Awaitable[None]]
_MIN_SECONDS = 0.3
_FOLDERS_FILLED_A_SECOND = 500


def lanes_for(suite: Suite, seconds: float, cores: int) -> int:
    """How many runs are worth having at once, if each takes at least `seconds`."""
    config = suite.workspace.config
    worthwhile = seconds > _MIN_SECONDS + len(config.base.folders) / _FOLDERS_FILLED_A_SECOND
    # Where sandboxes share the machine's loopback, two runs could want one port.
    apart = not config.local_ports or "private-network" in config.backend.capabilities(True)
    return cores if worthwhile and apart else 1


@contextlib.asynccontextmanager
async def open_lane(suite: Suite, number: int) -> AsyncIterator[Suite]:
    folder, first = suite.logs / f"lane-{number}", suite.workspace
    async with in_thread(open_workspace(first.config, first.profile, folder / "verify")) as workspace:
        yield dataclasses.replace(suite, workspace=workspace, logs=folder)


async def side_by_side(suite: Suite, jobs: Sequence[Job], lanes: int) -> None:
    """Do every job, starting them in order."""
    pending = deque(jobs)

    async def work(lane: Suite) -> None:
        while pending:
            await pending.popleft()(lane)

    async def work_apart(number: int) -> None:
        async with open_lane(suite, number) as lane:
            await work(lane)
        suite.hung |= lane.hung

    with ungrouped():
        async with anyio.create_task_group() as group:
            for number in range(1, min(lanes, len(jobs))):
                group.start_soon(work_apart, number)
            await work(suite)
