"""Passes this process's standard input on to a sandbox."""

import contextlib
import os
import select
import termios
import tty
from collections.abc import AsyncIterator, Iterator

from anyio.to_thread import run_sync

from runner.sandbox.terminal import keys_line, size_line

_CHUNK_BYTES = 1 << 16
_WAIT_SECONDS = 0.1


async def piped_input() -> AsyncIterator[bytes]:
    # Reading a terminal would stop a command that runs in the background.
    while not os.isatty(0) and (chunk := await _read()) != b"":
        if chunk:
            yield chunk


async def typed_input() -> AsyncIterator[bytes]:
    """The keys, and each change of the window's size."""
    size = None
    while (keys := await _read()) != b"":
        if size != (size := os.get_terminal_size(1)):
            yield size_line(size)
        if keys:
            yield keys_line(keys)


@contextlib.contextmanager
def raw_terminal() -> Iterator[None]:
    """Within the block every key, Ctrl-C too, is input."""
    settings = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSADRAIN)
        yield
    finally:
        with contextlib.suppress(termios.error):  # The terminal may have closed.
            termios.tcsetattr(0, termios.TCSADRAIN, settings)


async def _read() -> bytes | None:
    """What has come, which is empty at the end. None if nothing came for a moment."""

    def read() -> bytes | None:
        # The event loop can wait neither for a file nor, on macOS, for a terminal.
        try:
            return os.read(0, _CHUNK_BYTES) if select.select([0], [], [], _WAIT_SECONDS)[0] else None
        except OSError:
            return b""

    return await run_sync(read)
