"""A gateway on a loopback port of its own, with an HTTP client in the agent's place."""

import contextlib
import gzip
import json
import ssl
from dataclasses import dataclass
from pathlib import Path

import anyio
import anyio.from_thread
import httpx
from anyio.abc import SocketAttribute

from runner.formats.model import Budgets, ModelPin
from runner.gateway import Gateway, open_gateway
from support.scripted_wires import RESPONSES


@dataclass
class Session:
    gateway: Gateway
    client: httpx.Client
    pin: ModelPin
    folder: Path
    portal: anyio.from_thread.BlockingPortal

    def wait_until_halted(self):
        self.portal.start_task_soon(self.gateway.halted.wait).result(60)

    def body(self, path, text="Fix it.", **more):
        messages = text if isinstance(text, list) else [{"role": "user", "content": text}]
        return {
            "model": self.pin.name,
            "input" if path == RESPONSES else "messages": messages,
            "stream": True,
            **more,
        }

    def ask(self, path, text="Fix it.", **more):
        return self.client.post(path, json=self.body(path, text, **more))

    def exchanges(self, kind):
        lines = (self.folder / "exchanges.jsonl").read_text().splitlines()
        return [entry for entry in map(json.loads, lines) if entry["kind"] == kind]

    def recording(self, key):
        lines = gzip.decompress((self.folder / "recording.jsonl.gz").read_bytes()).splitlines()
        return [entry for entry in map(json.loads, lines) if key in entry]

    def trajectory(self):
        return json.loads((self.folder / "trajectory.json").read_text())


@contextlib.contextmanager
def gateway_to(model, folder, budgets=None, mediator=None, **pinned):
    """`model` is a `ModelPin` or a `ScriptedModel`. Leaving the block is the agent's end."""
    pin = model if isinstance(model, ModelPin) else ModelPin(name=model.name, url=model.url, **pinned)
    served = serving(pin, Budgets(**budgets or {}), folder, mediator)
    with (
        anyio.from_thread.start_blocking_portal() as portal,
        portal.wrap_async_context_manager(served) as (gateway, port),
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"authorization": f"Bearer {gateway.token}"},
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=False,
            timeout=600,
        ) as client,
    ):
        yield Session(gateway, client, pin, folder, portal)


@contextlib.asynccontextmanager
async def serving(pin, budgets, folder, mediator=None):
    """The gateway and its port. `mediator` may be a context manager that gives one."""
    described = {"agent": "tester", "agent_version": "1", "prompt": "Fix it."}
    async with (
        mediator if hasattr(mediator, "__aenter__") else contextlib.nullcontext(mediator) as mediator,
        open_gateway(pin, budgets, folder, mediator=mediator, **described) as gateway,
        await anyio.create_tcp_listener(local_host="127.0.0.1") as listener,
        anyio.create_task_group() as handlers,
    ):
        handlers.start_soon(listener.serve, gateway.handle)
        try:
            yield gateway, listener.extra(SocketAttribute.local_port)
        finally:
            handlers.cancel_scope.cancel()
