"""Counts the time that a confined command is charged with."""

import time
from collections.abc import Callable

import anyio

_TICK_SECONDS = 0.1
_LONGEST_TICK_SECONDS = 0.5


class Clock:
    """Runs only while the runner does.

    No system clock stands still for a suspended process or a paused virtual machine. So time is added up in
    short ticks, and a tick that took far too long counts for little.
    """

    def __init__(self, credit: Callable[[], float] | None = None) -> None:
        self._credit = credit
        self._last = time.monotonic()
        self._awake = 0.0

    def seconds(self) -> float:
        now = time.monotonic()
        self._awake += min(now - self._last, _LONGEST_TICK_SECONDS)
        self._last = now
        return max(self._awake - (self._credit() if self._credit else 0), 0)

    async def wait_until(self, seconds: float) -> None:
        while (left := seconds - self.seconds()) > 0:
            await anyio.sleep(min(left, _TICK_SECONDS))
