"""The gateway's side towards the model server. The provider's key is used here and goes no further."""

import json
import math
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

import anyio
import httpx

from runner.formats.lenient import Json, mapping, parsed
from runner.formats.model import TOKEN_LIMITS, ModelPin
from runner.gateway.policy import Admitted, admit
from runner.gateway.spool import Spool
from runner.gateway.wires.base import Reply, error_text
from runner.gateway.wires.chat import CHAT
from runner.gateway.wires.messages import MESSAGES
from runner.gateway.wires.responses import RESPONSES
from runner.providers import model_source
from runner.providers.access import redact
from runner.providers.addresses import api_path
from runner.providers.client import describe

MAX_HELD_BYTES = 16 << 20
"""For one line of a stream, or a whole unstreamed answer."""
MAX_KEPT_BYTES = 1 << 20

_CLOSING_SECONDS = 2
_PASSED_HEADERS = ("anthropic-beta", "anthropic-version")


@dataclass
class Exchange:
    """One forwarded request, and what has come back so far."""

    request: Admitted
    number: int = 0
    """Its place among the agent's admitted requests, from 1."""
    at: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))
    started: float = field(default_factory=time.monotonic)
    status: int | None = None
    content_type: str = "application/json"
    streamed: bool = False
    reply: Reply = field(default_factory=Reply)
    kept: bytearray = field(default_factory=bytearray)
    """The start of the answer, for the log and for an error's message."""
    whole: Spool = field(default_factory=Spool)
    size: int = 0
    waiting_since: float | None = None
    """When the gateway began to wait for the server's next bytes, while it does."""
    failure: str | None = None
    overflowed: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)
    """The answer's."""
    withheld: bool = False
    """The agent has seen none of the answer, and the request may yet be sent again."""

    @property
    def error(self) -> Json:
        """The provider's error object, from a refusal or from inside an answer."""
        if self.accepted:
            return self.reply.error_fields
        body = _error_body(self)
        return mapping(body.get("error")) or body

    @property
    def error_codes(self) -> set[str]:
        """Each name that the provider gave its error."""
        error = self.error
        names = (*map(error.get, ("type", "code", "status")), mapping(error.get("details")).get("error_code"))
        return {str(name).lower() for name in names if isinstance(name, str | int)}

    @property
    def accepted(self) -> bool:
        return self.status is not None and 200 <= self.status < 300


class Upstream:
    def __init__(self, client: httpx.AsyncClient, pin: ModelPin, key: str | None) -> None:
        self._client = client
        self._pin = pin
        self._key = key
        self._urls: dict[str, httpx.URL] = {}
        self._source = model_source(pin.provider)
        self._chat_token_limit = self._source.chat_token_limit
        """A spelling that this server takes, for the control request. Many know only one."""

    async def aclose(self) -> None:
        await self._client.aclose()

    async def forward(self, exchange: Exchange, headers: Mapping[str, str]) -> AsyncGenerator[bytes]:
        """Yield the answer, each piece only once it is metered: whole lines of a stream, or else all of it.

        A failure is left in `exchange.failure`.
        """
        exchange.waiting_since = time.monotonic()
        pending = bytearray()
        try:
            async with self._send(exchange, headers) as response:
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
        if (
            exchange.failure is None
            and exchange.request.wire is CHAT
            and "max_tokens" in exchange.request.body
        ):
            self._chat_token_limit = "max_tokens"
        yield rest

    async def control(self, failed: Admitted, seconds: float) -> Exchange:
        """Make a tiny request of the runner's own, in the format of one that failed."""
        wire = failed.wire.control or failed.wire
        message = {"role": "user", "content": "Say OK."} | ({"type": "message"} if wire is RESPONSES else {})
        body = {"model": self._pin.name, "stream": True, wire.conversation: [message]}
        if wire is CHAT:
            body[self._chat_token_limit] = 16
        # A parameter that the server refuses is no fault of the agent's, so the control carries them too;
        # but not a budget for thinking, which would clash with so low a limit.
        parameters = {
            name: value
            for name, value in self._pin.parameters.items()
            if name not in TOKEN_LIMITS and name.partition(".")[0] != "thinking"
        }
        pin = self._pin.model_copy(update={"parameters": parameters | {"max_tokens": 16}})
        exchange = Exchange(admit(wire, json.dumps(body).encode(), pin))
        with anyio.move_on_after(seconds):
            async for _ in self.forward(exchange, {}):
                pass
            return exchange
        exchange.failure = f"there was no whole answer in {seconds:g} s"
        return exchange

    async def count_tokens(self, exchange: Exchange, headers: Mapping[str, str]) -> tuple[int, bytes]:
        """The status and body of the answer. Counting samples nothing, so its failure is nobody's fault."""
        body = b"".join([piece async for piece in self.forward(exchange, headers)])
        return exchange.status if body and exchange.status else 502, body

    async def ask(self, path: str, body: Json) -> Json:
        """The answer to an unstreamed request of the runner's own; empty if there was none."""
        try:
            async with self._post(path, json.dumps(body).encode(), {}) as response:
                return parsed(await response.aread()) if response.is_success else {}
        except httpx.HTTPError:
            return {}

    async def status_of(self, path: str, body: Json) -> int | None:
        """How the server answers a request of the runner's own; None if it does not."""
        try:
            async with self._post(path, json.dumps(body).encode(), {}) as response:
                return response.status_code
        except httpx.HTTPError:
            return None

    def _send(
        self, exchange: Exchange, headers: Mapping[str, str]
    ) -> AbstractAsyncContextManager[httpx.Response]:
        return self._post(exchange.request.wire.path, exchange.request.data, headers)

    @asynccontextmanager
    async def _post(self, path: str, data: bytes, given: Mapping[str, str]) -> AsyncIterator[httpx.Response]:
        headers = {"content-type": "application/json"}
        if path.startswith(MESSAGES.path):
            headers["anthropic-version"] = "2023-06-01"
            headers |= {name: given[name] for name in _PASSED_HEADERS if _is_plain(given.get(name, ""))}
        if self._key:
            headers |= self._source.key_headers(self._pin, path, self._key)
        if path not in self._urls:  # Joining and parsing a URL is a twentieth of the work of a request.
            self._urls[path] = self._client.build_request("POST", api_path(self._pin, path)).url
        async with self._client.stream("POST", self._urls[path], content=data, headers=headers) as response:
            yield response

    def _read_head(self, exchange: Exchange, response: httpx.Response) -> None:
        exchange.status, exchange.headers = response.status_code, response.headers
        if _is_plain(content_type := self._clean(response.headers.get("content-type", ""))):
            exchange.content_type = content_type
        says_stream = "event-stream" in content_type or "ndjson" in content_type
        exchange.streamed = exchange.accepted and (says_stream or exchange.request.streams)

    def _meter(self, exchange: Exchange, data: bytes) -> bytes:
        data = redact(data, self._key)
        exchange.whole.add(data)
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


def _error_body(exchange: Exchange) -> Json:
    # Gemini puts it in a list.
    return parsed(bytes(exchange.kept).strip().removeprefix(b"[").removesuffix(b"]"))


def _failure(exchange: Exchange) -> str | None:
    """What is wrong with an answer that arrived to its end."""
    if not exchange.accepted:
        error = _error_body(exchange).get("error")
        said = error_text(error) if error else exchange.kept[:300].decode(errors="replace")
        return f"HTTP {exchange.status} ({_one_line(said) or 'no message'})"
    if exchange.reply.error is not None:
        return f"the answer ended in an error ({_one_line(exchange.reply.error)})"
    return None if exchange.reply.complete else "the answer was cut (it has no proper end)"


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:300]).strip()
