"""The coroutines of `runner.aio` as blocking functions."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import ParamSpec, TypeVar

import anyio
from anyio.from_thread import start_blocking_portal

from runner import aio

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(function: Callable[P, Awaitable[T]]) -> Callable[P, T]:
    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        work = functools.partial(function, *arguments, **keywords)
        if not _loop_is_running():
            return anyio.run(work)
        with start_blocking_portal() as portal:  # A notebook's own loop occupies this thread.
            return portal.call(work)

    call.__module__ = __name__  # So that pickle finds it, and a process pool can call it.
    return call


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


freeze = _blocking(aio.freeze)
mine = _blocking(aio.mine)
edit = _blocking(aio.edit)
lock = _blocking(aio.lock)
check = _blocking(aio.check)
run = _blocking(aio.run)
score = _blocking(aio.score)
calibrate = _blocking(aio.calibrate)
sweep = _blocking(aio.sweep)
compare = _blocking(aio.compare)
report = _blocking(aio.report)
audit = _blocking(aio.audit)
rerun = _blocking(aio.rerun)
