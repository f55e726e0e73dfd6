"""The answer that `check` gives an agent in the model's place."""

import anyio

from runner.gateway.exchange import Exchange
from runner.gateway.mediator import Substitute, SubstituteAnswer, text_answer
from runner.gateway.wires.base import Wire

TEXT = "This is a check of the set-up. There is nothing to do."


class Canned(Substitute):
    def __init__(self) -> None:
        self.answered = anyio.Event()
        self.openings: dict[Wire, Exchange] = {}
        """The agent's first request for an answer in each format."""

    def answer(self, exchange: Exchange) -> SubstituteAnswer:
        if exchange.request.wire.parent is None:
            self.openings.setdefault(exchange.request.wire, exchange)
            self.answered.set()
        return text_answer(exchange.request, TEXT)
