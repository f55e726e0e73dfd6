"""The workers, and which of them and of the model servers have capacity."""

from collections import Counter
from typing import Protocol
from urllib.parse import urlsplit

import anyio

from runner.evidence.events import Observer
from runner.evidence.spending import Account
from runner.providers.access import is_loopback
from runner.providers.addresses import parse_address
from runner.workers.requests import WorkReply, WorkRequest

_TICK_SECONDS = 0.5


class Worker(Protocol):
    """Executes one request at a time."""

    name: str
    home: str
    """Workers with one home share environments and tools, so that one check serves them all."""
    host: str

    async def execute(
        self,
        work: WorkRequest,
        interrupt: anyio.Event,
        observer: Observer | None,
        account: Account | None = None,
    ) -> WorkReply:
        """Run the request. If the worker is lost, an attempt that it had begun still ends as a sealed run."""


def server_key(url: str | None, host: str = "") -> str | None:
    """One name for each model server. A loopback address means the one on the worker's own `host`."""
    if url is None:
        return None

    root = parse_address(url).url
    return f"loopback {host}:{urlsplit(root).port}" if is_loopback(root) else urlsplit(root).netloc.lower()


class Pool:
    def __init__(self, jobs: int | None, per_server: int) -> None:
        self.workers: list[Worker] = []
        self.draining = False
        """Nothing more is to be started."""
        self._jobs, self._per_server = jobs, per_server
        self._busy: dict[Worker, str | None] = {}
        self._change = anyio.Event()

    def idle(self) -> list[Worker]:
        if self.draining or (self._jobs and len(self._busy) >= self._jobs):
            return []
        return [worker for worker in self.workers if worker not in self._busy]

    def has_capacity(self, server: str | None) -> bool:
        return server is None or Counter(self._busy.values())[server] < self._per_server

    def take(self, worker: Worker, server: str | None) -> None:
        self._busy[worker] = server

    def give_back(self, worker: Worker) -> None:
        del self._busy[worker]
        self.notify()

    def drain(self) -> None:
        self.draining = True
        self.notify()

    def notify(self) -> None:
        self._change.set()
        self._change = anyio.Event()

    async def changed(self) -> None:
        """Wait for a change, or for a moment: a caller also has flags and clocks to look at."""
        with anyio.move_on_after(_TICK_SECONDS):
            await self._change.wait()
