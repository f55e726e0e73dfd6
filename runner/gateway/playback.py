"""Answers an agent from a recording, and finds where its requests part from the recorded ones."""

import functools
import itertools
import json
from collections.abc import Sequence
from typing import NamedTuple

from runner.formats.lenient import mapping
from runner.formats.rerun import Divergence
from runner.formats.text import one_line
from runner.gateway.exchange import Exchange
from runner.gateway.mediator import Denied, Substitute, SubstituteAnswer
from runner.gateway.policy import Admitted, Refusal
from runner.gateway.recording import Recorded
from runner.gateway.volatile import Renaming, steady
from runner.gateway.wires.reply import encode_answer, read_reply

_IDENTIFYING_KEYS = ("client_metadata", "metadata", "prompt_cache_key", "safety_identifier", "user")
_SHOWN_CHARACTERS = 160
_LOOK_AHEAD = 64


class _Part(NamedTuple):
    name: str
    text: str


class Playback(Substitute):
    """Each recorded answer is given once, to the request that is most like the one that it answered."""

    def __init__(self, recording: Sequence[Recorded], *, holds_answers: bool) -> None:
        self.holds_answers = holds_answers
        self._unused = list(recording)
        self._chosen: dict[int, Recorded] = {}
        self._first: Divergence | None = None
        self._renaming = Renaming()
        self._learned: set[tuple[str, str]] = set()
        self._steady = functools.cache(steady)

    def divergence(self) -> Divergence | None:
        """The first difference in substance. Ask once the agent has ended."""
        if self._first or not self._unused:
            return self._first
        return Divergence(exchange=self._unused[0].number, what="the agent did not make this request")

    async def before(self, number: int, request: Admitted) -> Admitted:
        recorded = self._choose(number, request)
        if recorded is None:
            raise Refusal(403, "The recording has no answer left for this request.")
        if recorded.status is None and recorded.denied:
            raise Denied(recorded.denied)
        self._chosen[number] = recorded
        return request

    def answer(self, exchange: Exchange) -> SubstituteAnswer:
        recorded = self._chosen[exchange.number]
        if recorded.status is None:
            return SubstituteAnswer(
                502, "application/json", b'{"error": {"message": "The server gave no answer."}}'
            )
        return SubstituteAnswer(
            recorded.status, recorded.content_type, self._renamed(recorded, recorded.answer)
        )

    async def after(self, exchange: Exchange, answer: bytes) -> bytes:
        recorded = self._chosen[exchange.number]
        if recorded.denied:
            raise Denied(recorded.denied)
        return answer if recorded.rewritten is None else self._renamed(recorded, recorded.rewritten)

    def _choose(self, number: int, request: Admitted) -> Recorded | None:
        """Agents may make requests side by side, so the order alone does not say which is which."""
        now, best = _parts(request), None
        for recorded in [each for each in self._unused if each.request.wire is request.wire][:_LOOK_AHEAD]:
            old = _parts(recorded.request)
            index = self._first_difference(old, now)
            if best is None or index is None or index > best[0]:
                best = (len(now) + 1 if index is None else index, recorded, old)
            if index is None:
                break
        if best is None:
            what = f"the recording has no further request to {request.wire.path}"
            self._first = self._first or Divergence(exchange=number, what=what)
            return None
        _, recorded, old = best
        self._unused = [each for each in self._unused if each is not recorded]
        for pair in ((a.text, b.text) for a, b in zip(old, now, strict=False) if a != b):
            if pair not in self._learned:
                self._learned.add(pair)
                self._renaming.learn(*pair)
        if not self._first and (index := self._first_difference(old, now)) is not None:
            self._first = self._describe(recorded.number, old[index:], now[index:])
        return recorded

    def _first_difference(self, old: list[_Part], now: list[_Part]) -> int | None:
        for index, (a, b) in enumerate(zip(old, now, strict=False)):
            if a.name != b.name or not self._says_the_same(a.text, b.text):
                return index
        return None if len(old) == len(now) else min(len(old), len(now))

    def _says_the_same(self, recorded: str, now: str) -> bool:
        """An id that has been learned in one place may stand bare in another."""
        if recorded == now or self._steady(recorded) == self._steady(now):
            return True
        return self._steady(self._renaming.apply(recorded)) == self._steady(now)

    def _describe(self, number: int, old: list[_Part], now: list[_Part]) -> Divergence:
        texts = [self._steady(parts[0].text) if parts else "" for parts in (old, now)]
        start = max(
            0, sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, *texts))) - _SHOWN_CHARACTERS // 4
        )
        recorded, asked = (one_line(text[start : start + _SHOWN_CHARACTERS]) for text in texts)
        names = dict.fromkeys(parts[0].name for parts in (old, now) if parts)
        return Divergence(
            exchange=number, what=f"{' against '.join(names)} differs", recorded=recorded, now=asked
        )

    def _renamed(self, recorded: Recorded, data: bytes) -> bytes:
        """The answer with this run's paths and ids. A stream may split one, so it is joined first."""
        wire, streams = recorded.request.wire, recorded.request.streams
        if not self._renaming:
            return data
        reply = read_reply(wire, data, streams)
        if not reply.complete or reply.error is not None:
            return data
        renamed = self._rename(reply.whole)
        return data if renamed == reply.whole else encode_answer(wire, mapping(renamed), streams)

    def _rename(self, value: object) -> object:
        if isinstance(value, dict):
            return {key: self._rename(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self._rename, value))
        return self._renaming.apply(value) if isinstance(value, str) else value


def _parts(request: Admitted) -> list[_Part]:
    """What a request says to the model: each turn without its ids, then each setting."""
    wire, body = request.wire, request.body
    parts = []
    for number, turn in enumerate(wire.turns(body), 1):
        lines = [turn.text, *(f"{call.name} {call.arguments}" for call in turn.calls)]
        parts.append(_Part(f"message {number} ({turn.role})", "\n".join(lines)))
    settings = sorted(body.keys() - {*_IDENTIFYING_KEYS, wire.conversation, wire.system_key})
    return parts + [_Part(f"`{key}`", json.dumps(body[key], sort_keys=True)) for key in settings]
