"""The gateway's side towards the model server. The provider's key is used here and goes no further."""

import json
import math
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

import anyio
import httpx

from runner.formats.lenient import Json, parsed
from runner.formats.model import ModelPin
from runner.gateway.policy import Admitted, admit, with_parameters
from runner.gateway.wires.base import Reply, Wire, error_text
from runner.gateway.wires.chat import CHAT
from runner.gateway.wires.messages import MESSAGES
from runner.gateway.wires.responses import RESPONSES
from runner.providers import model_source
from runner.providers.access import redact
from runner.providers.client import describe

MAX_HELD_BYTES = 16 << 20
"""For one line of a stream, or a whole unstreamed answer."""
MAX_KEPT_BYTES = 1 << 20

_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
_CLOSING_SECONDS = 2
_PASSED_HEADERS = ("anthropic-beta", "anthropic-version")


@dataclass
class Exchange:
    """One forwarded request, and what has come back so far."""

    request: Admitted
    at: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))
    started: float = field(default_factory=time.monotonic)
    status: int | None = None
    content_type: str = "application/json"
    streamed: bool = False
    reply: Reply = field(default_factory=Reply)
    kept: bytearray = field(default_factory=bytearray)
    """The start of the answer, for the record."""
    size: int = 0
    waiting_since: float | None = None
    """When the gateway began to wait for the server's next bytes, while it does."""
    failure: str | None = None
    overflowed: bool = False

    @property
    def accepted(self) -> bool:
        return self.status is not None and 200 <= self.status < 300


class Upstream:
    def __init__(self, client: httpx.AsyncClient, pin: ModelPin, key: str | None) -> None:
        self._client = client
        self._pin = pin
        self._key = key
        self._source = model_source(pin.provider)

    async def forward(self, exchange: Exchange, headers: Mapping[str, str]) -> AsyncGenerator[bytes]:
        """Yield the answer, each piece only once it is metered: whole lines of a stream, or else all of it.

        A failure is left in `exchange.failure`.
        """
        exchange.waiting_since = time.monotonic()
        pending = bytearray()
        try:
            async with self._post(exchange.request.wire.path, exchange.request.data, headers) as response:
                self._read_head(exchange, response)
                chunks = response.aiter_bytes()
                while chunk := await _next_chunk(chunks, exchange.reply):
                    exchange.size += len(chunk)
                    pending += chunk
                    if len(pending) > MAX_HELD_BYTES:
                        exchange.failure = f"the answer has a part longer than {MAX_HELD_BYTES:,} bytes"
                        return
                    if exchange.streamed and b"\n" in chunk:
                        end = pending.rindex(b"\n") + 1
                        lines, pending = bytes(pending[:end]), pending[end:]
                        exchange.waiting_since = None
                        yield self._meter(exchange, lines)
                    exchange.waiting_since = time.monotonic()
        except httpx.HTTPError as error:
            if not exchange.reply.complete:
                exchange.failure = exchange.failure or self._transport_failure(exchange, error)
                exchange.waiting_since = None
                return
        exchange.waiting_since = None
        rest = self._meter(exchange, bytes(pending))
        exchange.failure = _failure(exchange)
        yield rest

    async def control(self, wire: Wire, seconds: float) -> str | None:
        """Make a tiny request of the runner's own in this format. Returns how it failed, if it did."""
        message = {"role": "user", "content": "Say OK."} | ({"type": "message"} if wire is RESPONSES else {})
        body = {"model": self._pin.name, "stream": True, wire.conversation: [message]}
        limit = {self._source.chat_token_limit if wire is CHAT else "max_tokens": 16}
        # A parameter that the server refuses is no fault of the agent's, so the control carries them too;
        # but not tables, such as a budget for thinking, which could clash with so low a limit.
        parameters = {
            name: value
            for name, value in self._pin.parameters.items()
            if name not in _TOKEN_LIMITS and not isinstance(value, dict)
        }
        pin = self._pin.model_copy(update={"parameters": parameters})
        exchange = Exchange(admit(wire, json.dumps(with_parameters(wire, body, limit)).encode(), pin))
        with anyio.move_on_after(seconds):
            async for _ in self.forward(exchange, {}):
                pass
            return exchange.failure
        return f"there was no whole answer in {seconds:g} s"

    async def ask(self, path: str, body: Json) -> Json:
        """The answer to an unstreamed request of the runner's own; empty if there was none."""
        try:
            async with self._post(path, json.dumps(body).encode(), {}) as response:
                return parsed(await response.aread()) if response.is_success else {}
        except httpx.HTTPError:
            return {}

    @asynccontextmanager
    async def _post(self, path: str, data: bytes, given: Mapping[str, str]) -> AsyncIterator[httpx.Response]:
        headers = {"content-type": "application/json"}
        if path == MESSAGES.path:
            headers["anthropic-version"] = "2023-06-01"
            headers |= {name: given[name] for name in _PASSED_HEADERS if _is_plain(given.get(name, ""))}
        if self._key:
            headers |= self._source.key_headers(path, self._key)
        async with self._client.stream("POST", path, content=data, headers=headers) as response:
            yield response

    def _read_head(self, exchange: Exchange, response: httpx.Response) -> None:
        exchange.status = response.status_code
        if _is_plain(content_type := self._clean(response.headers.get("content-type", ""))):
            exchange.content_type = content_type
        says_stream = "event-stream" in content_type or "ndjson" in content_type
        exchange.streamed = exchange.accepted and (says_stream or exchange.request.streams)

    def _meter(self, exchange: Exchange, data: bytes) -> bytes:
        data = redact(data, self._key)
        exchange.kept += data[: MAX_KEPT_BYTES - len(exchange.kept)]
        if not exchange.accepted:
            return data
        wire, reply = exchange.request.wire, exchange.reply
        if not exchange.streamed:
            wire.read(parsed(data), reply)
            return data
        passed = []
        for line in data.splitlines(keepends=True):
            payload = line.removeprefix(b"data:").strip()
            event = parsed(payload) if payload.startswith(b"{") else {}
            if event:
                wire.read(event, reply)
            elif payload == b"[DONE]" and wire is CHAT:
                reply.complete = True
            if not (exchange.request.hide_usage and event.get("usage") and not event.get("choices")):
                passed.append(line)
        if reply.error is not None:
            exchange.failure = _failure(exchange)
        return b"".join(passed)

    def _transport_failure(self, exchange: Exchange, error: httpx.HTTPError) -> str:
        if isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout):
            return f"the server stalled for {self._pin.stall_seconds} s"
        what = "there was no answer" if exchange.status is None else "the answer was cut"
        return f"{what} ({self._clean(describe(error))[:200]})"

    def _clean(self, text: str) -> str:
        return redact(text.encode(errors="replace"), self._key).decode()


async def _next_chunk(chunks: AsyncIterator[bytes], reply: Reply) -> bytes:
    """The next bytes, or none at the end. A server that leaves a finished stream open is not waited for."""
    with anyio.move_on_after(_CLOSING_SECONDS if reply.complete or reply.error else math.inf):
        return await anext(chunks, b"")
    return b""


def _is_plain(header: str) -> bool:
    return re.fullmatch(r"[!-~]([ -~]{0,2000}[!-~])?", header) is not None


def _failure(exchange: Exchange) -> str | None:
    """What is wrong with an answer that arrived to its end."""
    if not exchange.accepted:
        error = parsed(bytes(exchange.kept)).get("error")
        said = error_text(error) if error else exchange.kept[:300].decode(errors="replace")
        return f"HTTP {exchange.status} ({_one_line(said) or 'no message'})"
    if exchange.reply.error is not None:
        return f"the answer ended in an error ({_one_line(exchange.reply.error)})"
    return None if exchange.reply.complete else "the answer was cut (it has no proper end)"


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:300]).strip()
