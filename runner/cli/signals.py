"""Turns signals into an orderly end."""

import contextlib
import functools
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import anyio

from runner.cli.views.output import print_progress
from runner.errors import ungrouped
from runner.host.waiting import unless_interrupted

T = TypeVar("T")


def run_async(work: Callable[[anyio.Event], Awaitable[T]]) -> T:
    """Run `work`, setting its event on SIGINT, SIGTERM or SIGHUP, so that it can end in good order."""

    async def supervised() -> T:
        interrupt = anyio.Event()

        async def listen(signals: Any) -> None:
            async for _ in signals:
                interrupt.set()

        with anyio.open_signal_receiver(*_ending_signals()) as signals:
            async with anyio.create_task_group() as group:
                group.start_soon(listen, signals)
                outcome = await work(interrupt)
                group.cancel_scope.cancel()
        return outcome

    return anyio.run(supervised)


def run_cancellable(work: Callable[[], Awaitable[T]]) -> T:
    """Run `work`, cancelling it on a signal. The command then exits as interrupted."""
    for outcome in run_async(functools.partial(unless_interrupted, work)):
        return outcome
    raise KeyboardInterrupt


@contextlib.asynccontextmanager
async def cancelled_by_signal() -> AsyncIterator[None]:
    """Cancel the block on a signal. The command then exits as interrupted."""
    with anyio.open_signal_receiver(*_ending_signals()) as signals, ungrouped():
        async with anyio.create_task_group() as group:
            with anyio.CancelScope() as block:
                group.start_soon(_cancel_at_first, signals, block)
                yield
            group.cancel_scope.cancel()
    if block.cancel_called:
        raise KeyboardInterrupt


async def _cancel_at_first(signals: AsyncIterator[int], scope: anyio.CancelScope) -> None:
    await anext(signals)
    scope.cancel()


def _ending_signals() -> list[signal.Signals]:
    # Under nohup a hang-up is ignored, and must stay so.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return [signal.SIGINT, signal.SIGTERM]
    return [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@contextlib.asynccontextmanager
async def draining_on_sigterm(drain: Callable[[], None]) -> AsyncIterator[anyio.Event]:
    """SIGTERM calls `drain`. SIGINT, or a second SIGTERM, sets the event. A closed terminal changes nothing."""
    interrupt = anyio.Event()

    async def listen(signals: AsyncIterator[int]) -> None:
        draining = False
        async for number in signals:
            if number == signal.SIGHUP:
                continue
            drain()
            if draining or number == signal.SIGINT:
                interrupt.set()
            else:
                print_progress(
                    "Draining: the running attempts will finish. Signal again to interrupt them.", "yellow"
                )
            draining = True

    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with anyio.create_task_group() as group:
            group.start_soon(listen, signals)
            yield interrupt
            group.cancel_scope.cancel()
