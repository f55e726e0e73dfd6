"""Finds requests that do not fit the model's context, which Ollama shortens silently."""

import json
import re
import secrets

from runner.errors import Stop
from runner.formats.lenient import Json, mapping, mappings, parsed
from runner.formats.model import ModelPin
from runner.gateway.policy import Admitted
from runner.gateway.upstream import Exchange, Upstream
from runner.gateway.wires.base import Turn
from runner.gateway.wires.ollama import OLLAMA
from runner.providers import model_source

BYTES_PER_TOKEN = 4

_MARGIN_TOKENS = 64

_TOO_LONG = re.compile(
    r"context.length.exceeded|maximum context length|prompt is too long"
    r"|exceeds? (the )?(model's |available |maximum )*context"
    r"|(longer|larger|greater) than the (model's )?max(imum)? (context|model length)"
    r"|input token count .{0,30}exceeds|input is too long|exceeded model token limit"
    r"|maximum prompt length is|too large for model with",
    re.IGNORECASE,
)
_TOO_LONG_CODES = {"context_length_exceeded", "exceed_context_size_error", "model_context_window_exceeded"}


def estimated_tokens(request: Admitted) -> int:
    return (
        _size(list(request.wire.turns(request.body))) + len(json.dumps(_tools(request)))
    ) // BYTES_PER_TOKEN


class ContextWatch:
    """Asks Ollama whether a request fits, but only when its size leaves that in doubt."""

    def __init__(self, pin: ModelPin, upstream: Upstream) -> None:
        self._pin = pin
        self._upstream = upstream
        self._renders: bool | None = None
        self._fitted: tuple[Admitted, int] | None = None

    def remember(self, exchange: Exchange) -> None:
        tokens = exchange.reply.input_tokens
        whole = exchange.reply.complete and not exchange.overflowed
        self._fitted = (exchange.request, tokens) if tokens and whole else None

    async def overflows(self, request: Admitted) -> bool:
        limit = self._pin.context_length
        # A token takes at least a byte. A server that refuses what does not fit needs no watch.
        if limit is None or len(request.data) <= limit or not model_source(self._pin.provider).drops_messages:
            return False
        turns = list(request.wire.turns(request.body))
        if self._most_tokens(request, turns) <= limit:
            return False
        dropped = await self._drops_a_message(request, turns)
        return estimated_tokens(request) > limit if dropped is None else dropped

    def _most_tokens(self, request: Admitted, turns: list[Turn]) -> int:
        """An upper bound, which is close when the request only adds to one whose tokens were counted."""
        if self._fitted:
            earlier, tokens = self._fitted
            before = list(earlier.wire.turns(earlier.body))
            if turns[: len(before)] == before and earlier.body.get("tools") == request.body.get("tools"):
                return tokens + max(0, len(request.data) - len(earlier.data)) + _MARGIN_TOKENS
        return len(request.data)

    async def _drops_a_message(self, request: Admitted, turns: list[Turn]) -> bool | None:
        """Have Ollama render the conversation behind a marker, with its own template and tokenizer.

        It drops the oldest messages first, so the marker survives only if everything fits. Nothing is
        generated. None if the server cannot do this.
        """
        if self._renders is None:
            self._renders = "model_info" in await self._upstream.ask("/api/show", {"model": self._pin.name})
        if not self._renders:
            return None
        marker = secrets.token_hex(4)
        # The padding covers what is lost in translation to Ollama's own format.
        marked = Turn("user", marker + " x" * _MARGIN_TOKENS)
        # Some templates heed a system message only at the start.
        place = next((index for index, turn in enumerate(turns) if turn.role != "system"), 0)
        body = {
            "model": self._pin.name,
            "messages": [_message(turn) for turn in (*turns[:place], marked, *turns[place:])],
            "tools": _tools(request),
            "stream": False,
            "options": {"num_predict": 1},
            "_debug_render_only": True,
        }
        answer = await self._upstream.ask(OLLAMA.path, body)
        rendered = mapping(answer.get("_debug_info")).get("rendered_template")
        return marker not in rendered if isinstance(rendered, str) else None


def was_too_long(exchange: Exchange) -> bool:
    """Whether the server refused the request for its length."""
    if exchange.failure is None or exchange.status == 429:
        return False
    return bool(exchange.error_codes & _TOO_LONG_CODES or _TOO_LONG.search(exchange.failure))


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
    tools = [
        tool
        for entry in mappings(request.body.get("tools"))
        for tool in mappings(entry.get("tools")) or [entry]
    ]
    functions = [mapping(tool.get("function")) or tool for tool in tools]
    return [
        {
            "type": "function",
            "function": {
                "name": function.get("name"),
                "description": function.get("description"),
                "parameters": function.get("parameters") or function.get("input_schema"),
            },
        }
        for function in functions
    ]
