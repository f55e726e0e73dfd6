"""OpenAI's Responses API."""

import dataclasses
from collections.abc import Iterator

from runner.formats.lenient import Json, mapping, mappings, string
from runner.gateway.wires.base import Call, Reply, Turn, Wire, as_text, role_of, text_of, words


def _call(item: Json) -> Call | None:
    kind = string(item.get("type"))
    if not kind.endswith("_call"):
        return None
    arguments = next((item[key] for key in ("arguments", "input", "action", "operation") if key in item), "")
    return Call(
        string(item.get("call_id") or item.get("id")), string(item.get("name")) or kind, as_text(arguments)
    )


def _turns(body: Json) -> Iterator[Turn]:
    if instructions := string(body.get("instructions")):
        yield Turn("system", instructions)
    if prompt := string(body.get("input")):
        yield Turn("user", prompt)
    for item in mappings(body.get("input")):
        if call := _call(item):
            yield Turn("assistant", "", (call,))
        elif string(item.get("type")).endswith("_call_output"):
            yield Turn("tool", text_of(item.get("output")), call_id=string(item.get("call_id")))
        elif "role" in item:
            yield Turn(role_of(item), text_of(item.get("content")))


def _read(event: Json, reply: Reply) -> None:
    match event.get("type"):
        case "response.output_text.delta":
            reply.add(reply.text, event.get("delta"))
        case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta":
            reply.add(reply.reasoning, event.get("delta"))
        case "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta":
            reply.add([], event.get("delta"))
        case "response.output_item.added" | "response.output_item.done":
            _read_item(mapping(event.get("item")), reply)
        case "response.completed" | "response.incomplete" | "response.failed":
            _read_end(mapping(event.get("response")), reply, failed=event["type"] == "response.failed")
        case "error":
            reply.fail(event.get("error") or event)
        case None if "output" in event or event.get("error"):
            _read_end(event, reply, failed=bool(event.get("error")))


def _read_item(item: Json, reply: Reply) -> None:
    if call := _call(item):
        partial = reply.open_calls.get(call.id) or reply.start_call(call.id, call.id, call.name)
        partial.arguments = [call.arguments]
    elif item.get("type") == "message" and not reply.text:
        reply.add(reply.text, text_of(item.get("content")))
    elif item.get("type") == "reasoning" and not reply.reasoning:
        reply.add(reply.reasoning, text_of(item.get("content")) or text_of(item.get("summary")))


def _read_end(response: Json, reply: Reply, *, failed: bool) -> None:
    # A compaction's output repeats items of the request, which are not the model's answer.
    for item in [] if response.get("object") == "response.compaction" else mappings(response.get("output")):
        _read_item(item, reply)
    reply.set_openai_usage(mapping(response.get("usage")), "input_tokens", "output_tokens")
    if failed:
        reply.fail(response.get("error"))
    else:
        reply.complete = True


RESPONSES = Wire(
    path="/v1/responses",
    conversation="input",
    keys=words(
        "client_metadata include input instructions max_output_tokens metadata model parallel_tool_calls "
        "prompt_cache_key prompt_cache_retention reasoning safety_identifier service_tier store stream "
        "stream_options temperature text tool_choice tools top_logprobs top_p truncation user "
        "context_management max_tool_calls provider"
    ),
    client_tools="function|custom|namespace|local_shell|apply_patch",
    parameters={
        "max_tokens": "max_output_tokens",
        "seed": None,
        "stop": None,
        "top_k": None,
        "reasoning_effort": "reasoning.effort",
        "output_config.effort": "reasoning.effort",
        "thinking": None,
    },
    turns=_turns,
    read=_read,
)
COMPACT = dataclasses.replace(RESPONSES, path="/v1/responses/compact", control=RESPONSES)
