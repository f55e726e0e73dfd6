"""Runs one confined command: handshake, output, limits, and proof that nothing outlives it."""

import contextlib
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import anyio
from anyio.abc import ByteReceiveStream, Process
from anyio.to_thread import run_sync

from runner.errors import Stop, ungrouped
from runner.formats.profile import Limits
from runner.host.folders import state_dir
from runner.host.log import logged_command
from runner.host.programs import base_python
from runner.host.waiting import hold_lock
from runner.sandbox.backend import Backend, Confinement, Launch
from runner.sandbox.clock import Clock
from runner.sandbox.memory import nameless_files, passes_memory_limit
from runner.sandbox.servers import after_servers, ask_to_quit, not_started
from runner.sandbox.watcher import watched

MB = 1 << 20
_READY_SECONDS = 60
_SERVER_SECONDS = 300
_DEATH_SECONDS = 20
_POLL_SECONDS = 0.1

# Standard input is a socket. The stub reports on it that the sandbox works, which tells a bad profile from a
# failed command, and starts the command only once the runner can find and kill it.
_STUB = 'ulimit -c 0; ulimit -f {blocks}; {threads}printf R >&0 && read -r _ && exec "$@"'
_THREADS = "{{ ulimit -u {0} || ulimit -p {0}; }} 2>/dev/null; "
_LISTEN = """
import _signal, _socket, posix, sys
server, channel = _socket.socket(), _socket.socket(fileno=posix.dup(0))
server.bind(("127.0.0.1", int(sys.argv[1])))
server.listen()
channel.sendmsg([b"L"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, server.fileno().to_bytes(4, sys.byteorder))])
for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(number, _signal.SIG_DFL)
posix.execv(sys.argv[2], sys.argv[2:])
"""


@dataclass
class Exit:
    """How a confined command ended. Every process of it is dead."""

    exit_code: int | None = None
    seconds: float = 0.0
    """The time that counted against its limit."""
    limit: str | None = None
    """The name of the limit that it passed."""
    halted: bool = False
    used_loopback: bool = False


async def run_confined(
    launch: Launch,
    stdout: Path | BinaryIO,
    stderr: Path | BinaryIO,
    *,
    backend: Backend,
    halt: anyio.Event | None = None,
    on_start: Callable[[], None] | None = None,
) -> Exit:
    """How a command ended in the sandbox: by itself, at a limit, or halted. It never runs unconfined."""
    private = "private-network" in backend.capabilities(launch.local_ports)
    inner_listener = private and launch.listener is not None and launch.profile.network == "gateway"
    with ungrouped():
        async with contextlib.AsyncExitStack() as stack:
            if launch.local_ports and not private:
                await stack.enter_async_context(hold_lock(state_dir() / "shared-loopback.lock"))
            details = stack.enter_context(logged_command(launch.argv, profile=launch.profile.name))
            logs = [
                stack.enter_context(log.open("wb", buffering=0)) if isinstance(log, Path) else log
                for log in (stdout, stderr)
            ]
            confinement = stack.enter_context(
                backend.confine(launch, _stubbed(launch, inner_listener, private))
            )
            run = _Run(launch, confinement, logs)
            await anyio.lowlevel.checkpoint()
            with anyio.CancelScope(shield=True):
                await run.prepare(stack, backend)
            if launch.servers:
                await run.start_servers(stack, backend)
            await run.supervise(halt, on_start)
            details.update(exit_code=run.exited.exit_code, limit=run.exited.limit)
            return run.exited


def storage_limit(limits: Limits, size: int, files: int) -> str | None:
    """The name of the limit that so much growth passes."""
    return "disk_mb" if size > limits.disk_mb * MB else "files" if files > limits.files else None


def limit_reason(name: str, launch: Launch, who: str) -> str:
    value = launch.timeout_seconds if name == "timeout_seconds" else getattr(launch.limits, name)
    return f"{name}: {who} passed the limit of {value:g}"


def _stubbed(launch: Launch, inner_listener: bool, private: bool) -> list[str]:
    # The kernel's limits are backstops between two polls, so they lie above the ones that are reported.
    # Its process limit counts threads, and counts the sandbox alone only in a user namespace.
    stub = _STUB.format(
        blocks=launch.limits.disk_mb * MB * 2 // 512,
        threads=_THREADS.format(launch.limits.processes * 8 + 64) if private else "",
    )
    argv = ["/bin/sh", "-c", f"{stub} </dev/null" if launch.stdin is None else stub, "sh", *launch.argv]
    if launch.servers:
        # The handshake comes twice. After the second, nothing that befalls a server is a stop.
        argv = ["/bin/sh", "-c", stub, "sh", *after_servers(launch.servers, argv, has_own_tmp=private)]
    if inner_listener and launch.listener:
        return [str(base_python()), "-I", "-S", "-c", _LISTEN, str(launch.listener.port), *argv]
    return argv


class _Run:
    _process: Process
    _channel: socket.socket

    def __init__(self, launch: Launch, confinement: Confinement, logs: Sequence[BinaryIO]) -> None:
        self.exited = Exit()
        self._launch = launch
        self._confinement = confinement
        self._logs = logs
        self._inner_listener: socket.socket | None = None
        self._output_bytes_left = launch.limits.output_mb * MB
        self._over = anyio.Event()
        self._must_ask_to_quit = False

    async def prepare(self, stack: contextlib.AsyncExitStack, backend: Backend) -> None:
        """Start the sandbox and wait until its stub is ready. The command has not run yet."""
        self._channel, theirs = socket.socketpair()
        with theirs:
            stack.enter_context(self._channel)
            try:
                self._process = await anyio.open_process(
                    self._confinement.argv,
                    stdin=theirs.fileno(),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    cwd=self._launch.cwd,
                    env=self._confinement.env,
                    pass_fds=self._confinement.pass_fds,
                    start_new_session=True,
                )
            except OSError as error:
                raise backend.diagnose(None, str(error)) from None
        self._watch = stack.enter_context(contextlib.ExitStack())
        stack.push_async_callback(self._close)
        self._channel.setblocking(False)
        with anyio.move_on_after(_READY_SECONDS):
            while await self._report(stack) not in (b"R", b""):
                pass
            if self._ready:
                if entry := self._confinement.attach(self._process.pid):
                    self._watch.enter_context(watched(entry))
                return
            text = await self._last_words()
            raise backend.diagnose(await self._process.wait(), text.rstrip("."))
        raise backend.diagnose(None, f"no sign of life in {_READY_SECONDS} s")

    async def start_servers(self, stack: contextlib.AsyncExitStack, backend: Backend) -> None:
        """Wait until the launch's servers are ready. The command has still not run."""
        if self._launch.system_v and "private-ipc" not in backend.capabilities(self._launch.local_ports):
            self._must_ask_to_quit = True
        with anyio.move_on_after(_SERVER_SECONDS):
            await self._send(b"\n")
            if await self._report(stack) == b"R":
                return
            await self._kill()
            raise not_started(await self._last_words())
        raise not_started(f"It gave no sign of life in {_SERVER_SECONDS} s.")

    async def supervise(self, halt: anyio.Event | None, on_start: Callable[[], None] | None) -> None:
        await anyio.lowlevel.checkpoint()
        if on_start:
            on_start()
        clock = Clock(self._launch.credit_seconds)
        async with anyio.create_task_group() as pumps:
            for stream, log in zip((self._process.stdout, self._process.stderr), self._logs, strict=True):
                assert stream is not None
                pumps.start_soon(self._pump, stream, log)
            async with anyio.create_task_group() as helpers:
                if self._launch.listener and self._inner_listener:
                    helpers.start_soon(self._launch.listener.serve, self._inner_listener)
                if halt:
                    helpers.start_soon(self._obey, halt)
                for helper in (self._feed, self._wait, self._poll_processes, self._poll_storage):
                    helpers.start_soon(helper)
                helpers.start_soon(self._keep_time, clock)
                await self._over.wait()
                helpers.cancel_scope.cancel()
            self.exited.seconds = clock.seconds()
            await self._kill()
            self.exited.used_loopback = self._confinement.used_loopback()
            pumps.cancel_scope.deadline = anyio.current_time() + _DEATH_SECONDS

    async def _last_words(self) -> str:
        assert self._process.stderr is not None
        said = b"".join([chunk async for chunk in self._process.stderr])
        return said.decode(errors="replace").strip()[:2000]

    async def _report(self, stack: contextlib.AsyncExitStack) -> bytes:
        await anyio.wait_readable(self._channel)
        word, descriptors, _, _ = socket.recv_fds(self._channel, 1, 1)
        for descriptor in descriptors:
            self._inner_listener = stack.enter_context(socket.socket(fileno=descriptor))
        self._ready = word == b"R"
        return word

    def _end(self, limit: str | None) -> None:
        if not self._over.is_set():
            self.exited.limit = limit
            self._over.set()

    async def _feed(self) -> None:
        stdin = self._launch.stdin or b""
        with contextlib.suppress(OSError):  # The command need not read its input.
            await self._send(b"\n")
            if isinstance(stdin, bytes):
                await self._send(stdin)
            else:
                async for chunk in stdin:
                    await self._send(chunk)
            self._channel.shutdown(socket.SHUT_WR)

    async def _send(self, chunk: bytes) -> None:
        data = memoryview(chunk)
        while data:
            await anyio.wait_writable(self._channel)
            data = data[self._channel.send(data) :]

    async def _wait(self) -> None:
        # `Process.wait` also waits for the pipes, which a detached child may hold open.
        while self._process.returncode is None:
            with anyio.move_on_after(_POLL_SECONDS):
                await self._process.wait()
        self.exited.exit_code = self._process.returncode
        self._end(None)

    async def _keep_time(self, clock: Clock) -> None:
        await clock.wait_until(self._launch.timeout_seconds)
        self._end("timeout_seconds")

    async def _obey(self, halt: anyio.Event) -> None:
        await halt.wait()
        self.exited.halted = not self._over.is_set()
        self._end(None)

    async def _pump(self, stream: ByteReceiveStream, log: BinaryIO) -> None:
        async for chunk in stream:
            kept = memoryview(chunk)[: max(self._output_bytes_left, 0)]
            self._output_bytes_left -= len(chunk)
            while kept:
                kept = kept[log.write(kept) :]
            if self._output_bytes_left < 0:
                self._end("output_mb")
                self.exited.limit = self.exited.limit or "output_mb"

    async def _poll_processes(self) -> None:
        limits = self._launch.limits
        while True:
            await anyio.sleep(_POLL_SECONDS)
            members = await run_sync(self._confinement.members)
            if len(members) > limits.processes:
                self._end("processes")
            elif await run_sync(passes_memory_limit, members, limits.memory_mb * MB):
                self._end("memory_mb")

    async def _poll_storage(self) -> None:
        pause = 0.5
        while measure := self._launch.measure:
            await anyio.sleep(pause)
            started = time.monotonic()
            size, files = await measure()
            deleted = await run_sync(lambda: nameless_files(self._confinement.members()).on_disk)
            if limit := storage_limit(self._launch.limits, size + sum(deleted.values()), files):
                self._end(limit)
            pause = min(max(0.5, 20 * (time.monotonic() - started)), 10)

    async def _kill(self) -> None:
        with anyio.move_on_after(_DEATH_SECONDS, shield=True):
            if self._must_ask_to_quit:
                await run_sync(ask_to_quit, self._launch.servers, self._confinement.members())
            while not self._confinement.kill():
                await anyio.sleep(0.001)
            return
        pids = ", ".join(str(member.pid) for member in self._confinement.members())
        raise Stop(
            "process-survived",
            f"Processes of the sandbox outlived SIGKILL by {_DEATH_SECONDS} s: {pids or 'unknown ids'}.",
            "Look for a hung disk or network mount, and end them before the next run.",
        )

    async def _close(self) -> None:
        with anyio.CancelScope(shield=True):
            self._channel.close()
            try:
                await self._kill()
            finally:
                with anyio.move_on_after(_DEATH_SECONDS):
                    await self._process.aclose()
