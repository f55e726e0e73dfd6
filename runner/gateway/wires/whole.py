"""Turns a streamed answer into the body that an unstreamed request would get, and back, in each format."""

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

from runner.formats.lenient import Json, mapping, mappings, parsed, string
from runner.gateway.policy import Admitted
from runner.gateway.wires.base import Wire
from runner.gateway.wires.chat import CHAT
from runner.gateway.wires.messages import COUNT_TOKENS, MESSAGES
from runner.gateway.wires.ollama import OLLAMA
from runner.gateway.wires.responses import RESPONSES

_GROWING = frozenset(
    (
        "arguments",
        "content",
        "input",
        "partial_json",
        "reasoning",
        "reasoning_content",
        "refusal",
        "text",
        "thinking",
    )
)
"""The keys whose text arrives in pieces."""


def events_of(stream: bytes) -> list[Json]:
    return [event for line in stream.splitlines() if (event := parsed(line.removeprefix(b"data:")))]


def decode_answer(wire: Wire, data: bytes, streamed: bool) -> Json:
    return _form(wire).join(events_of(data)) if streamed else parsed(data)


def encode_answer(wire: Wire, whole: Json, streamed: bool) -> bytes:
    if not streamed or wire is OLLAMA:
        return f"{json.dumps(whole)}\n".encode()
    frames = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in _form(wire).split(whole)
    ]
    return "".join([*frames, "data: [DONE]\n\n" if wire is CHAT else ""]).encode()


def content_type(request: Admitted) -> str:
    if not request.streams:
        return "application/json"
    return "application/x-ndjson" if request.wire is OLLAMA else "text/event-stream"


def blank_answer(request: Admitted) -> Json:
    """A finished answer that says nothing and took no tokens."""
    wire, head = request.wire, {"id": "replay", "model": request.body["model"]}
    message, usage = {"role": "assistant", "content": ""}, {"input_tokens": 0, "output_tokens": 0}
    if wire is COUNT_TOKENS:
        return {"input_tokens": 0}
    if wire is MESSAGES:
        return head | {"type": "message", **message, "content": [], "stop_reason": "end_turn", "usage": usage}
    if wire is OLLAMA:
        return head | {"message": message, "done": True, "prompt_eval_count": 0, "eval_count": 0}
    if wire is CHAT:
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return head | {"object": "chat.completion", "created": 0, "choices": [choice], "usage": usage}
    usage["total_tokens"] = 0
    return head | {"object": "response", "created_at": 0, "status": "completed", "output": [], "usage": usage}


def _grow(whole: Json, piece: Json) -> None:
    for key, value in piece.items():
        old = whole.get(key)
        if isinstance(value, dict) and isinstance(old, dict):
            _grow(old, value)
        elif (
            old and type(old) is type(value) and (type(old) is list or (type(old) is str and key in _GROWING))
        ):
            whole[key] += value
        elif value or not old:
            whole[key] = value


def _join_chat(events: list[Json]) -> Json:
    whole: Json = {}
    choices: dict[str, Json] = {}
    calls: dict[str, Json] = {}
    for event in events:
        for part in mappings(event.pop("choices", None)):
            index = str(part.get("index"))
            choice = choices.setdefault(index, {"message": {"role": "assistant", "content": ""}})
            delta = mapping(part.pop("delta", None) or part.pop("message", None))
            for position, piece in enumerate(mappings(delta.pop("tool_calls", None))):
                key = f"{index}.{piece.pop('index', position)}"
                # Some servers give every call the index 0, so a new id also starts a new call.
                if key not in calls or piece.get("id") not in (None, "", calls[key].get("id")):
                    calls[key] = {}
                    choice["message"].setdefault("tool_calls", []).append(calls[key])
                _grow(calls[key], piece)
            _grow(choice, part | {"message": delta})
        _grow(whole, event)
    return whole | {"choices": list(choices.values())}


def _split_chat(whole: Json) -> Iterator[Json]:
    head = _without(whole, "choices", "usage") | {"object": "chat.completion.chunk"}
    for choice in mappings(whole.get("choices")):
        delta = dict(mapping(choice.get("message")))
        if calls := mappings(delta.get("tool_calls")):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        yield head | {"choices": [{"index": choice.get("index", 0), "delta": delta, "finish_reason": None}]}
        yield head | {"choices": [_without(choice, "message") | {"delta": {}}]}
    if whole.get("usage"):
        yield head | {"choices": [], "usage": whole["usage"]}


def _join_ollama(events: list[Json]) -> Json:
    whole: Json = {}
    for event in events:
        _grow(whole, event)
    return whole


def _join_messages(events: list[Json]) -> Json:
    whole: Json = {}
    blocks: dict[str, Json] = {}
    for event in events:
        index, delta = str(event.get("index")), _without(mapping(event.get("delta")), "type")
        match event.get("type"):
            case "message" | None if "content" in event:
                return event
            case "message_start":
                whole = mapping(event.get("message"))
            case "content_block_start":
                blocks[index] = mapping(event.get("content_block"))
            case "content_block_delta":
                _grow(blocks.setdefault(index, {}), delta)
            case "message_delta":
                _grow(whole, delta | {"usage": mapping(event.get("usage"))})
    for block in blocks.values():
        if arguments := string(block.pop("partial_json", "")):
            block["input"] = parsed(arguments)
    return whole | {"content": list(blocks.values())}


def _split_messages(whole: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}
    for index, block in enumerate(mappings(whole.get("content"))):
        keys = [key for key in ("text", "thinking", "signature") if key in block]
        empty: Json = dict.fromkeys(keys, "")
        deltas = [{"type": f"{key}_delta", key: block[key]} for key in keys]
        if "input" in block:
            empty["input"] = {}
            deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    delta = {key: whole.get(key) for key in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": delta, "usage": mapping(whole.get("usage"))}
    yield {"type": "message_stop"}


def _join_responses(events: list[Json]) -> Json:
    whole = next((mapping(event["response"]) for event in reversed(events) if "response" in event), {})
    whole = whole or next((event for event in events if "output" in event), {})
    # Agents act on these events, and some servers leave the items out of the last one.
    done = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
    return whole | {"output": mappings(done or whole.get("output"))}


def _split_responses(whole: Json) -> Iterator[Json]:
    events: list[Json] = [
        {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}}
    ]
    for index, item in enumerate(mappings(whole.get("output"))):
        place = {"output_index": index, "item_id": item.get("id")}
        empty: Json = {key: value for key, value in (("content", []), ("arguments", "")) if key in item}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        for number, part in enumerate(mappings(item.get("content"))):
            if part.get("type") == "output_text":
                at = place | {"content_index": number}
                events.append({"type": "response.content_part.added", **at, "part": part | {"text": ""}})
                events.append({"type": "response.output_text.delta", **at, "delta": part.get("text")})
        if item.get("type") == "function_call":
            events.append(
                {"type": "response.function_call_arguments.delta", **place, "delta": item.get("arguments")}
            )
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    end = "incomplete" if whole.get("status") == "incomplete" else "completed"
    events.append({"type": f"response.{end}", "response": whole})
    return (event | {"sequence_number": number} for number, event in enumerate(events))


def _without(table: Json, *keys: str) -> Json:
    return {key: value for key, value in table.items() if key not in keys}


class _Form(NamedTuple):
    join: Callable[[list[Json]], Json]
    split: Callable[[Json], Iterator[Json]]


_FORMS = {
    CHAT.path: _Form(_join_chat, _split_chat),
    MESSAGES.path: _Form(_join_messages, _split_messages),
    OLLAMA.path: _Form(_join_ollama, lambda whole: iter([whole])),
    RESPONSES.path: _Form(_join_responses, _split_responses),
}


def _form(wire: Wire) -> _Form:
    return _FORMS[(wire.control or wire).path]
