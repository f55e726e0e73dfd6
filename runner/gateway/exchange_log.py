"""`exchanges.jsonl`: a line for each request that the gateway forwarded or refused. The recording has the bodies."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

from runner.formats.lenient import Json
from runner.gateway.connection import Head
from runner.gateway.exchange import Exchange
from runner.gateway.policy import Refusal

EXCHANGES = "exchanges.jsonl"
MAX_REFUSALS = 1000
MAX_REFUSED_BYTES = 2000


class ExchangeLog:
    """Past its limit it leaves out further refusals, and says so in `shortened`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._refusals = 0
        self.shortened = False
        path.touch()

    def forwarded(self, exchange: Exchange) -> None:
        request, reply, counts = exchange.request, exchange.reply, exchange.reply.counts
        entry: Json = {
            "kind": "forwarded",
            "at": exchange.at,
            "number": exchange.number,
            "path": request.wire.path,
            "status": exchange.status,
            "seconds": round(time.monotonic() - exchange.started, 3),
            "complete": reply.complete,
            "cut_for_length": exchange.was_cut,
            "failure": exchange.failure,
            "context_overflow": exchange.overflowed,
            "input_tokens": counts.input,
            "cached_tokens": counts.cached,
            "cache_write_tokens": counts.cache_write,
            "output_tokens": counts.output,
            "tool_calls": len(reply.said.calls),
            "dropped": request.dropped,
            "response_bytes": exchange.size,
        }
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

    def counted(self, exchange: Exchange) -> None:
        self._event(
            "counted", number=exchange.number, path=exchange.request.wire.path, status=exchange.status
        )

    def control(self, path: str, failure: str | None) -> None:
        self._event("control", path=path, failure=failure)

    def _event(self, kind: str, **fields: object) -> None:
        self._write({"kind": kind, "at": datetime.now(UTC).isoformat(timespec="milliseconds"), **fields})

    def _write(self, entry: Json) -> None:
        with self._path.open("a", encoding="ascii") as file:
            file.write(json.dumps(entry) + "\n")
