"""Finds requests that do not fit the model's context, which Ollama shortens silently."""

import json
import secrets

from runner.errors import Stop
from runner.formats.lenient import Json, mapping, parsed
from runner.formats.model import ModelPin
from runner.gateway.exchange import Exchange
from runner.gateway.faults import was_too_long
from runner.gateway.policy import Admitted
from runner.gateway.upstream import Upstream
from runner.gateway.wires.forms import Turn
from runner.gateway.wires.ollama import OLLAMA
from runner.gateway.wires.reply import ModelReply
from runner.providers import model_source

BYTES_PER_TOKEN = 4

_MARGIN_TOKENS = 64


def estimated_tokens(request: Admitted) -> int:
    size = _size(list(request.wire.turns(request.body))) + len(json.dumps(_tools(request)))
    return size // BYTES_PER_TOKEN


def estimated_output(reply: ModelReply) -> int:
    said = reply.said
    kept = len(said.text) + len(said.reasoning) + sum(len(call.arguments) for call in said.calls)
    return max(reply.pieces, max(reply.characters, kept) // BYTES_PER_TOKEN)


class ContextWatch:
    """Asks Ollama whether a request fits, but only when its size leaves that in doubt."""

    def __init__(self, pin: ModelPin, upstream: Upstream | None) -> None:
        self._pin = pin
        self._upstream = upstream
        self._renders: bool | None = None
        self._fitted: tuple[Admitted, int] | None = None

    def observe(self, exchange: Exchange) -> None:
        """Mark an exchange whose end shows an overflow, and remember one that fitted."""
        reply, counts, limit = exchange.reply, exchange.reply.counts, self._pin.context_length
        ran_past = limit is not None and (counts.input or 0) + (counts.output or 0) > limit
        if ran_past or was_too_long(exchange) or exchange.request.wire.filled_context(reply.whole):
            exchange.overflowed = True
        whole = reply.complete and not exchange.overflowed
        self._fitted = (exchange.request, counts.input) if counts.input and whole else None

    async def overflows(self, request: Admitted) -> bool:
        limit, upstream = self._pin.context_length, self._upstream
        # A server that refuses what does not fit needs no watch.
        if upstream is None or not model_source(self._pin.provider).drops_messages:
            return False
        if limit is None or len(request.data) <= limit:  # A token takes at least a byte.
            return False
        turns = list(request.wire.turns(request.body))
        if self._most_tokens(request, turns) <= limit:
            return False
        dropped = await self._drops_a_message(upstream, request, turns)
        return estimated_tokens(request) > limit if dropped is None else dropped

    def _most_tokens(self, request: Admitted, turns: list[Turn]) -> int:
        """An upper bound, which is close when the request only adds to one whose tokens were counted."""
        if self._fitted:
            earlier, tokens = self._fitted
            before = list(earlier.wire.turns(earlier.body))
            if turns[: len(before)] == before and earlier.body.get("tools") == request.body.get("tools"):
                return tokens + max(0, len(request.data) - len(earlier.data)) + _MARGIN_TOKENS
        return len(request.data)

    async def _drops_a_message(self, upstream: Upstream, request: Admitted, turns: list[Turn]) -> bool | None:
        """Whether Ollama would shorten the conversation; None if the server cannot say.

        It renders the conversation behind a marker, with its own template and tokenizer, and generates
        nothing. It drops the oldest messages first, so the marker survives only if everything fits.
        """
        if self._renders is None:
            self._renders = "model_info" in await upstream.ask("/api/show", {"model": self._pin.name})
        if not self._renders:
            return None
        marker = secrets.token_hex(4)
        # The padding covers what is lost in translation to Ollama's own format.
        marked = Turn("user", marker + " x" * _MARGIN_TOKENS)
        # Some templates heed a system message only at the start.
        place = next((index for index, turn in enumerate(turns) if turn.role != "system"), 0)
        body: Json = {
            "model": self._pin.name,
            "messages": [_message(turn) for turn in (*turns[:place], marked, *turns[place:])],
            "tools": _tools(request),
            "stream": False,
            "options": {"num_predict": 1},
            "_debug_render_only": True,
        }
        OLLAMA.prepare(body, self._pin)
        answer = await upstream.ask(OLLAMA.path, body)
        rendered = mapping(answer.get("_debug_info")).get("rendered_template")
        return marker not in rendered if isinstance(rendered, str) else None


def too_small(request: Admitted, pin: ModelPin) -> Stop:
    tokens = estimated_tokens(request)
    size = f" of {pin.context_length:,} tokens" if pin.context_length else ""
    return Stop(
        "context-too-small",
        f"The agent's opening request, of roughly {tokens:,} tokens, does not fit the model's context{size}.",
        model_source(pin.provider).context_fix(pin, tokens),
    )


def _size(turns: list[Turn]) -> int:
    texts = [turn.text for turn in turns] + [call.arguments for turn in turns for call in turn.calls]
    return sum(len(text.encode(errors="replace")) for text in texts)


def _message(turn: Turn) -> Json:
    calls = [{"function": {"name": call.name, "arguments": parsed(call.arguments)}} for call in turn.calls]
    return {"role": turn.role, "content": turn.text, "tool_calls": calls}


def _tools(request: Admitted) -> list[Json]:
    return [
        {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}
        for name, description, schema, _ in request.wire.tools(request.body)
    ]
