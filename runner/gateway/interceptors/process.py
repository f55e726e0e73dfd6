"""An interceptor in a process of its own, so that one which hangs or dies cannot take the gateway with it."""

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import IO

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from runner.formats.contract import InterceptorPin
from runner.formats.lenient import Json, mapping, parsed

LOAD_SECONDS = 120

_MAX_ANSWER_BYTES = 256 << 20
_ENDED = (
    anyio.IncompleteRead,
    anyio.DelimiterNotFound,
    anyio.BrokenResourceError,
    anyio.ClosedResourceError,
    OSError,
)


class InterceptorFailed(Exception):
    """The interceptor raised, or its process ended."""


class InterceptorProcess:
    """Takes one call at a time. A process that was killed or has died stays so until `start` is called again."""

    def __init__(self, pin: InterceptorPin, log: IO[bytes] | None, hidden_variables: list[str]) -> None:
        self.pin = pin
        self._log = log
        self._env = {name: value for name, value in os.environ.items() if name not in hidden_variables}
        self._running: tuple[Process, BufferedByteReceiveStream] | None = None

    @property
    def is_running(self) -> bool:
        return self._running is not None

    async def start(self) -> Json:
        """Load the code, and return the settings that the interceptor declares."""
        process = await anyio.open_process(
            [sys.executable, "-P", "-u", str(Path(__file__).with_name("program.py"))],
            stderr=self._log or subprocess.DEVNULL,
            cwd="/",
            env=self._env,
            start_new_session=True,
        )
        assert process.stdout is not None
        self._running = process, BufferedByteReceiveStream(process.stdout)
        try:
            with anyio.fail_after(LOAD_SECONDS):
                return mapping(
                    await self._call(self.pin.model_dump(include={"file", "name", "code"}), LOAD_SECONDS)
                )
        except TimeoutError:
            raise InterceptorFailed(f"it did not load in {LOAD_SECONDS} s") from None
        except InterceptorFailed:
            await self.aclose()
            raise

    async def intercept(self, context: Json) -> object:
        return await self._call(context, self.pin.timeout_seconds)

    async def aclose(self) -> None:
        if self._running:
            (process, _), self._running = self._running, None
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with anyio.CancelScope(shield=True), contextlib.suppress(*_ENDED):
                await process.aclose()

    async def _call(self, value: Json, seconds: float) -> object:
        if self._running is None:
            raise InterceptorFailed("its process could not be started")
        process, answers = self._running
        assert process.stdin is not None
        request = {"value": value, "give_up_seconds": math.ceil(seconds) + 10}
        try:
            await process.stdin.send(f"{json.dumps(request)}\n".encode())
            answer = parsed(await answers.receive_until(b"\n", _MAX_ANSWER_BYTES))
        except BaseException as error:
            # After a time-out too: its late answer would be taken for that of the next call.
            await self.aclose()
            if isinstance(error, _ENDED):
                raise InterceptorFailed("its process ended") from None
            raise
        if "error" in answer:
            raise InterceptorFailed(answer["error"])
        return answer.get("value")
