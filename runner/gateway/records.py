"""`exchanges.jsonl`: each request that the gateway forwarded or refused, one to a line."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

from runner.formats.lenient import Json
from runner.gateway.connection import Head
from runner.gateway.policy import Refusal
from runner.gateway.upstream import Exchange

EXCHANGES = "exchanges.jsonl"
MAX_LOG_BYTES = 64 << 20
MAX_REFUSALS = 1000
MAX_REFUSED_BYTES = 2000


class ExchangeLog:
    """Past its limits it leaves out bodies and further refusals, and says so in `shortened`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = 0
        self._refusals = 0
        self._previous: Json = {}
        self.shortened = False
        path.touch()

    def forwarded(self, exchange: Exchange) -> None:
        request, reply = exchange.request, exchange.reply
        entry: Json = {
            "kind": "forwarded",
            "at": exchange.at,
            "path": request.wire.path,
            "status": exchange.status,
            "seconds": round(time.monotonic() - exchange.started, 3),
            "complete": reply.complete,
            "failure": exchange.failure,
            "context_overflow": exchange.overflowed,
            "input_tokens": reply.input_tokens,
            "cached_tokens": reply.cached_tokens,
            "cache_write_tokens": reply.cache_write_tokens,
            "output_tokens": reply.output_tokens,
            "tool_calls": len(reply.calls),
            "dropped": request.dropped,
            "response_bytes": exchange.size,
        }
        if self._size < MAX_LOG_BYTES:
            entry["request"] = abridge(request.body, self._previous)
            entry["response"] = exchange.kept.decode(errors="replace")
            self._previous = request.body
        else:
            self.shortened = True
        self._write(entry)

    def refused(self, head: Head | None, body: bytes, refusal: Refusal) -> None:
        self._refusals += 1
        if self._refusals > MAX_REFUSALS:
            self.shortened = True
            return
        self._event(
            "refused",
            method=head and head.method[:20],
            path=head and head.path[:200],
            status=refusal.status,
            reason=refusal.reason,
            request=body[:MAX_REFUSED_BYTES].decode(errors="replace"),
        )

    def retried(self, exchange: Exchange, wait_seconds: float) -> None:
        self._event(
            "retried",
            path=exchange.request.wire.path,
            status=exchange.status,
            failure=exchange.failure,
            seconds=round(time.monotonic() - exchange.started, 3),
            response_bytes=exchange.size,
            wait_seconds=round(wait_seconds, 3),
        )

    def counted(self, path: str, status: int) -> None:
        self._event("counted", path=path, status=status)

    def control(self, path: str, failure: str | None) -> None:
        self._event("control", path=path, failure=failure)

    def _event(self, kind: str, **fields: object) -> None:
        self._write({"kind": kind, "at": datetime.now(UTC).isoformat(timespec="milliseconds"), **fields})

    def _write(self, entry: Json) -> None:
        with self._path.open("a", encoding="ascii") as file:
            self._size += file.write(json.dumps(entry) + "\n")


def abridge(body: Json, previous: Json) -> Json:
    """`body` with each list's repeat of the previous request counted, not stored.

    Agents send the whole conversation each time, so a full record would grow with its square.
    """
    return {key: _abridged(value, previous.get(key)) for key, value in body.items()}


def _abridged(value: object, before: object) -> object:
    if not isinstance(value, list) or not isinstance(before, list):
        return value
    pairs = enumerate(zip(value, before, strict=False))
    same = next((index for index, (new, old) in pairs if new != old), min(len(value), len(before)))
    return {"repeated": same, "then": value[same:]} if same else value
