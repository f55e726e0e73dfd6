"""Waiting that a cancellation or an interruption can end."""

import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import anyio

from runner.errors import ungrouped
from runner.host.files import try_lock

T = TypeVar("T")


@contextlib.asynccontextmanager
async def hold_lock(path: Path) -> AsyncIterator[None]:
    """Hold a lock that other tasks and processes may hold for long."""
    while (lock := try_lock(path)) is None:
        await anyio.sleep(0.05)
    try:
        yield
    finally:
        os.close(lock)


async def unless_interrupted(work: Callable[[], Awaitable[T]], interrupt: anyio.Event) -> list[T]:
    """The outcome of `work`, in a list that is empty if `interrupt` was set first and cancelled it."""
    finished: list[T] = []

    async def finish() -> None:
        finished.append(await work())
        group.cancel_scope.cancel()

    with ungrouped():
        async with anyio.create_task_group() as group:
            group.start_soon(finish)
            await interrupt.wait()
            group.cancel_scope.cancel()
    return finished
