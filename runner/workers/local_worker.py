"""A local worker process. Its standard input is a socket to its parent, which carries lines of JSON."""

import json
import os
import socket
import sys
from collections.abc import Mapping
from typing import Any

import anyio

from runner.host.log import log_to_stderr
from runner.workers.requests import WorkRequest, execute

INTERRUPT = b"interrupt"
VERBOSE = "--verbose"
_CHUNK_BYTES = 1 << 16


async def serve(channel: socket.socket) -> None:
    def send(kind: str, value: Mapping[str, Any]) -> None:
        try:
            channel.sendall(json.dumps({kind: value}).encode() + b"\n")
        except OSError:
            os._exit(1)

    async def obey(work: WorkRequest, interrupt: anyio.Event) -> None:
        reply = await execute(work, interrupt, lambda event: send("event", event))
        send("reply", reply.model_dump())

    interrupt, unread = anyio.Event(), b""
    async with anyio.create_task_group() as group:
        while True:
            await anyio.wait_readable(channel)
            try:
                chunk = channel.recv(_CHUNK_BYTES)
            except OSError:
                chunk = b""
            if not chunk:
                # The parent is gone. Any sandbox dies with this process, and recovery seals its run.
                os._exit(0)
            *lines, unread = (unread + chunk).split(b"\n")
            for line in lines:
                if line == INTERRUPT:
                    interrupt.set()
                else:
                    interrupt = anyio.Event()
                    group.start_soon(obey, WorkRequest.model_validate_json(line), interrupt)


if __name__ == "__main__":
    if VERBOSE in sys.argv:
        log_to_stderr()
    parent = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    anyio.run(serve, parent)
