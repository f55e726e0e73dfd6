"""OpenAI's Chat Completions API."""

from collections.abc import Iterator

from runner.formats.lenient import Json, mapping, mappings, string
from runner.gateway.wires.base import Call, Reply, Turn, Wire, as_text, role_of, text_of, words


def chat_turns(body: Json) -> Iterator[Turn]:
    for message in mappings(body.get("messages")):
        calls = tuple(_call(call) for call in mappings(message.get("tool_calls")))
        yield Turn(
            role_of(message), text_of(message.get("content")), calls, string(message.get("tool_call_id"))
        )


def _call(call: Json) -> Call:
    function = mapping(call.get("function") or call.get("custom"))
    arguments = function.get("arguments", function.get("input"))
    return Call(string(call.get("id")), string(function.get("name")), as_text(arguments or ""))


def _read(event: Json, reply: Reply) -> None:
    if event.get("error"):
        reply.fail(event["error"])
    for choice in mappings(event.get("choices")):
        if choice.get("error") or choice.get("finish_reason") == "error":
            reply.fail(choice.get("error") or event.get("error") or "the provider gave no reason")
        message = mapping(choice.get("delta") or choice.get("message"))
        reply.add(reply.text, message.get("content"))
        reply.add(reply.reasoning, message.get("reasoning") or message.get("reasoning_content"))
        legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
        for position, piece in enumerate(mappings(message.get("tool_calls")) or legacy):
            _read_call(f"{choice.get('index')}.{piece.get('index', position)}", _call(piece), reply)
        if choice.get("finish_reason") or "message" in choice:
            reply.complete = True
    reply.set_openai_usage(mapping(event.get("usage")), "prompt_tokens", "completion_tokens")


def _read_call(key: str, piece: Call, reply: Reply) -> None:
    call = reply.open_calls.get(key)
    # Some servers give every call the index 0, so a new id also starts a new call.
    if call is None or piece.id not in ("", call.id):
        call = reply.start_call(key, piece.id, piece.name)
    reply.add(call.arguments, piece.arguments)


CHAT = Wire(
    path="/v1/chat/completions",
    conversation="messages",
    keys=words(
        "frequency_penalty function_call functions logit_bias logprobs max_completion_tokens max_tokens "
        "messages metadata min_p model n parallel_tool_calls prediction presence_penalty prompt_cache_key "
        "reasoning reasoning_effort response_format safety_identifier seed service_tier stop store stream "
        "stream_options temperature tool_choice tools top_k top_logprobs top_p user verbosity "
        "chat_template_kwargs enable_thinking include_reasoning prompt_cache_retention provider "
        "repetition_penalty thinking thinking_budget"
    ),
    client_tools="function|custom",
    parameters={},
    turns=chat_turns,
    read=_read,
)
