"""Anthropic's Messages API."""

import dataclasses
from collections.abc import Iterator

from runner.formats.lenient import Json, count, mapping, mappings, string
from runner.gateway.wires.base import Call, Reply, Turn, Wire, as_text, role_of, text_of, words


def _turns(body: Json) -> Iterator[Turn]:
    if system := text_of(body.get("system")):
        yield Turn("system", system)
    for message in mappings(body.get("messages")):
        calls = []
        for block in mappings(message.get("content")):
            if block.get("type") == "tool_result":
                yield Turn("tool", text_of(block.get("content")), call_id=string(block.get("tool_use_id")))
            elif block.get("type") == "tool_use":
                calls.append(
                    Call(string(block.get("id")), string(block.get("name")), as_text(block.get("input")))
                )
        if (text := text_of(message.get("content"))) or calls:
            yield Turn(role_of(message), text, tuple(calls))


def _read(event: Json, reply: Reply) -> None:
    key = str(event.get("index"))
    match event.get("type"):
        case "message_start":
            _read_usage(mapping(event.get("message")), reply)
        case "content_block_start":
            _read_block(key, mapping(event.get("content_block")), reply)
        case "content_block_delta":
            delta = mapping(event.get("delta"))
            reply.add(reply.text, delta.get("text"))
            reply.add(reply.reasoning, delta.get("thinking"))
            if call := reply.open_calls.get(key):
                reply.add(call.arguments, delta.get("partial_json"))
        case "message_delta":
            _read_usage(event, reply)
        case "message_stop":
            reply.complete = True
        case "error":
            reply.fail(event.get("error"))
        case "message" | None if "content" in event:
            for index, block in enumerate(mappings(event["content"])):
                _read_block(str(index), block, reply)
            _read_usage(event, reply)
            reply.complete = True


def _read_block(key: str, block: Json, reply: Reply) -> None:
    reply.add(reply.text, block.get("text"))
    reply.add(reply.reasoning, block.get("thinking"))
    if block.get("type") == "tool_use":
        call = reply.start_call(key, block.get("id"), block.get("name"))
        if block.get("input"):
            call.arguments.append(as_text(block["input"]))


def _read_usage(holder: Json, reply: Reply) -> None:
    """Here alone `input_tokens` leaves out what was cached, and a later event may repeat only some counts."""
    usage = mapping(holder.get("usage"))
    for name in ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"):
        if (tokens := count(usage.get(name))) is not None and (tokens or name not in reply.input_parts):
            reply.input_parts[name] = tokens
    total = sum(reply.input_parts.values()) if reply.input_parts else None
    reply.set_usage(total, reply.input_parts.get("cache_read_input_tokens"), usage.get("output_tokens"))
    reply.cache_write_tokens = reply.input_parts.get("cache_creation_input_tokens", 0)
    for_an_hour = count(mapping(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    reply.cache_write_1h_tokens = for_an_hour or reply.cache_write_1h_tokens


MESSAGES = Wire(
    path="/v1/messages",
    conversation="messages",
    keys=words(
        "cache_control context_management max_tokens messages metadata model output_config output_format "
        "service_tier stop_sequences stream system temperature thinking tool_choice tools top_k top_p "
        "inference_geo speed"
    ),
    client_tools=r"|custom|(bash|text_editor|memory|computer)_\d+",
    parameters={
        "stop": "stop_sequences",
        "seed": None,
        "reasoning_effort": "output_config.effort",
        "reasoning.effort": "output_config.effort",
        "reasoning": None,
    },
    turns=_turns,
    read=_read,
)
COUNT_TOKENS = dataclasses.replace(MESSAGES, path="/v1/messages/count_tokens", control=MESSAGES)
