"""Finds requests that do not fit the model's context, which Ollama shortens without a word."""

import json
import re
import secrets

from runner.formats.errors import Stop
from runner.formats.lenient import Json, mapping, mappings, parsed
from runner.formats.model import ModelPin
from runner.gateway.policy import Admitted
from runner.gateway.upstream import Exchange, Upstream
from runner.gateway.wires.base import Turn
from runner.gateway.wires.ollama import OLLAMA
from runner.identity.ollama import raise_context

BYTES_PER_TOKEN = 4

_TOO_LONG = re.compile(
    r"context.length.exceeded|maximum context length|prompt is too long"
    r"|exceeds? (the )?(model's |available |maximum )*context",
    re.IGNORECASE,
)


def estimated_tokens(request: Admitted) -> int:
    turns = list(request.wire.turns(request.body))
    texts = [turn.text for turn in turns] + [call.arguments for turn in turns for call in turn.calls]
    size = sum(len(text.encode(errors="replace")) for text in texts)
    return (size + len(json.dumps(_tools(request.body.get("tools"))))) // BYTES_PER_TOKEN


def may_be_shortened(request: Admitted, pin: ModelPin) -> bool:
    """A token takes at least a byte, so a request shorter than the context fits."""
    return (
        pin.provider == "ollama" and pin.context_length is not None and len(request.data) > pin.context_length
    )


async def will_be_shortened(request: Admitted, pin: ModelPin, upstream: Upstream) -> bool:
    """Ask Ollama to render the conversation behind a marker, with its own template and tokenizer.

    It drops the oldest messages first, so the marker survives only if everything fits. Nothing is
    generated. Where the server cannot render, an estimate decides.
    """
    marker = secrets.token_hex(4)
    turns = [Turn("user", marker), *request.wire.turns(request.body)]
    body = {
        "model": pin.name,
        "messages": [_message(turn) for turn in turns],
        "tools": _tools(request.body.get("tools")),
        "stream": False,
        "options": {"num_predict": 1},
        "_debug_render_only": True,
    }
    rendered = mapping((await upstream.ask(OLLAMA, body)).get("_debug_info")).get("rendered_template")
    if isinstance(rendered, str):
        return marker not in rendered
    return estimated_tokens(request) > (pin.context_length or 0)


def was_too_long(exchange: Exchange) -> bool:
    """Whether the server refused the request for its length."""
    return exchange.status != 429 and bool(_TOO_LONG.search(exchange.failure or ""))


def too_small(request: Admitted, pin: ModelPin) -> Stop:
    tokens = estimated_tokens(request)
    size = f" of {pin.context_length:,} tokens" if pin.context_length else ""
    fix = "Lock a model with a larger context, or raise the server's limit."
    return Stop(
        "context-too-small",
        f"The agent's opening request, of roughly {tokens:,} tokens, does not fit the model's context{size}.",
        raise_context(pin.name, tokens) if pin.provider == "ollama" else fix,
    )


def _message(turn: Turn) -> Json:
    calls = [{"function": {"name": call.name, "arguments": parsed(call.arguments)}} for call in turn.calls]
    return {"role": turn.role, "content": turn.text, "tool_calls": calls}


def _tools(tools: object) -> list[Json]:
    functions = [mapping(tool.get("function")) or tool for tool in mappings(tools)]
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
