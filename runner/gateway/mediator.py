"""The two seams in the gateway's path: changing what passes, and answering with no server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import httpx

from runner.formats.model import ModelPin
from runner.gateway.exchange import Exchange
from runner.gateway.policy import Admitted, Refusal
from runner.gateway.upstream import Upstream
from runner.gateway.wires.editing import edit_answer
from runner.gateway.wires.reply import encode_answer
from runner.providers.access import Credentials


class Denied(Refusal):
    """A request or an answer that a mediator does not let pass."""

    def __init__(self, reason: str) -> None:
        super().__init__(403, reason)


class Mediator:
    """Sees each admitted request, numbered from 1, and may change or deny it. This one lets everything pass."""

    holds_answers = False
    """Whether `after` is called. The agent then gets no part of an answer before it has returned."""

    async def before(self, number: int, request: Admitted) -> Admitted:
        """The request to send. Raises Refusal to send none."""
        return request

    async def after(self, exchange: Exchange, answer: bytes) -> bytes:
        """What the agent gets of a whole answer. Raises Denied to give it none."""
        return answer


class SubstituteAnswer(NamedTuple):
    status: int
    content_type: str
    body: bytes


class Substitute(Mediator):
    """Answers in the model server's place. The gateway then needs no key, opens no connection and never stops."""

    def answer(self, exchange: Exchange) -> SubstituteAnswer:
        raise NotImplementedError


def text_answer(request: Admitted, text: str) -> SubstituteAnswer:
    """An answer in the request's format that has this text and calls no tool."""
    wire = request.wire
    whole = wire.blank(request.body["model"])
    if wire.parent is None:
        edit_answer(wire, whole, text, [])
    content_type = wire.stream_type if request.streams else "application/json"
    return SubstituteAnswer(200, content_type, encode_answer(wire, whole, request.streams))


class SubstituteUpstream(Upstream):
    """Meters a substitute's answers as it would a server's."""

    def __init__(self, substitute: Substitute, pin: ModelPin) -> None:
        super().__init__(httpx.AsyncClient(transport=httpx.AsyncBaseTransport()), pin, Credentials(pin))
        self._substitute = substitute

    @asynccontextmanager
    async def _send(self, exchange: Exchange) -> AsyncIterator[httpx.Response]:
        status, kind, body = self._substitute.answer(exchange)
        yield httpx.Response(status, headers={"content-type": kind}, content=body)
