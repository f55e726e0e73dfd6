"""The answer that `check` gives an agent in the model's place."""

import anyio

from runner.gateway.exchange import Exchange
from runner.gateway.mediator import Answer, Substitute, text_answer
from runner.gateway.wires.base import Wire

TEXT = "This is a check of the set-up. There is nothing to do."


class Canned(Substitute):
    def __init__(self) -> None:
        self.answered = anyio.Event()
        self.wires: list[Wire] = []
        """The formats in which the agent asked for an answer."""

    def answer(self, exchange: Exchange) -> Answer:
        wire = exchange.request.wire
        if wire.parent is None and wire not in self.wires:
            self.wires.append(wire)
            self.answered.set()
        return text_answer(exchange.request, TEXT)
