"""A local worker process. Its standard input is a socket to its parent, which carries lines of `[kind, value]`."""

import json
import os
import socket
import sys
from collections import deque
from collections.abc import AsyncIterator
from typing import Any

import anyio

from runner.errors import Stop
from runner.formats.model import Usage
from runner.host.log import log_to_stderr
from runner.workers.requests import WorkRequest, execute

VERBOSE = "--verbose"
_CHUNK_BYTES = 1 << 16


class _Parent:
    """The process that gives the work. It is also the account of the attempt in hand."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._capped = False
        self._waiting: deque[tuple[anyio.Event, list[Any]]] = deque()
        """The requests to admit, in the order in which they are answered, each with a place for its refusal."""

    async def messages(self) -> AsyncIterator[tuple[str, Any]]:
        unread = b""
        while True:
            await anyio.wait_readable(self._channel)
            try:
                chunk = self._channel.recv(_CHUNK_BYTES)
            except OSError:
                chunk = b""
            if not chunk:
                # The parent is gone. Any sandbox dies with this process, and recovery seals its run.
                os._exit(0)
            *lines, unread = (unread + chunk).split(b"\n")
            for line in lines:
                yield json.loads(line)

    async def obey(self, work: WorkRequest, interrupt: anyio.Event) -> None:
        self._capped = work.capped
        reply = await execute(work, interrupt, lambda event: self._send("event", event), account=self)
        self._send("reply", reply.model_dump())

    async def admit(self) -> None:
        if not self._capped:
            return
        answered, refusal = anyio.Event(), list[Any]()
        self._waiting.append((answered, refusal))
        self._send("admit", None)
        await answered.wait()
        if refusal:
            raise Stop(*refusal)

    def hear_refusal(self, refusal: list[str] | None) -> None:
        answered, place = self._waiting.popleft()
        place.extend(refusal or ())
        answered.set()

    def record(self, usage: Usage) -> None:
        self._send("usage", usage.model_dump())

    def _send(self, kind: str, value: object) -> None:
        try:
            self._channel.sendall(json.dumps([kind, value]).encode() + b"\n")
        except OSError:
            os._exit(1)


async def serve(channel: socket.socket) -> None:
    parent, interrupt = _Parent(channel), anyio.Event()
    async with anyio.create_task_group() as group:
        async for kind, value in parent.messages():
            if kind == "interrupt":
                interrupt.set()
            elif kind == "refusal":
                parent.hear_refusal(value)
            else:
                interrupt = anyio.Event()
                group.start_soon(parent.obey, WorkRequest.model_validate(value), interrupt)


if __name__ == "__main__":
    if VERBOSE in sys.argv:
        log_to_stderr()
    to_parent = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    anyio.run(serve, to_parent)
