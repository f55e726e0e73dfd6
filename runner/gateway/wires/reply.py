"""Reads an answer of any format from its bytes, and writes one back."""

import json
import math

from runner.formats.lenient import Json, parsed
from runner.gateway.wires.assembly import Assembly
from runner.gateway.wires.base import Wire
from runner.gateway.wires.forms import ReportedTokens, Said


class ModelReply(Assembly):
    """One answer of the model's, as far as it has arrived."""

    def __init__(self, wire: Wire, max_characters: float = math.inf) -> None:
        super().__init__(max_characters)
        self._wire = wire

    @property
    def said(self) -> Said:
        return self._wire.said(self.whole)

    @property
    def counts(self) -> ReportedTokens:
        return self._wire.counts(self.whole)

    def add_body(self, data: bytes) -> None:
        self._wire.join(self, parsed(data))

    def add_line(self, line: bytes) -> Json:
        """The event that a line of a stream holds, which has been added; empty if it holds none."""
        payload = line.removeprefix(b"data:").strip()
        event = parsed(payload) if payload.startswith(b"{") else {}
        if event:
            self._wire.join(self, event)
        elif payload == self._wire.terminator:
            self.complete = True
        return event


def read_reply(wire: Wire, data: bytes, streamed: bool) -> ModelReply:
    """An answer with all its text, however long that is."""
    reply = ModelReply(wire)
    if streamed:
        for line in data.splitlines():
            reply.add_line(line)
    else:
        reply.add_body(data)
        reply.whole = parsed(data)
    return reply


def encode_answer(wire: Wire, whole: Json, streamed: bool) -> bytes:
    return wire.encode_stream(whole) if streamed else f"{json.dumps(whole)}\n".encode()
