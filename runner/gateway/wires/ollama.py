"""Ollama's own chat API."""

from runner.formats.lenient import Json, mapping, mappings
from runner.gateway.wires.base import Reply, Wire, as_text, words
from runner.gateway.wires.chat import chat_turns

SAMPLING_OPTIONS = words(
    "frequency_penalty min_p num_keep num_predict presence_penalty repeat_last_n repeat_penalty seed stop "
    "temperature top_k top_p typical_p"
)
"""The other options, `num_ctx` among them, make Ollama load the model anew."""


def _read(event: Json, reply: Reply) -> None:
    if event.get("error"):
        reply.fail(event["error"])
    message = mapping(event.get("message"))
    reply.add(reply.text, message.get("content"))
    reply.add(reply.reasoning, message.get("thinking"))
    for call in mappings(message.get("tool_calls")):
        function = mapping(call.get("function"))
        started = reply.start_call("", call.get("id"), function.get("name"))
        reply.add(started.arguments, as_text(function.get("arguments")))
    if event.get("done"):
        reply.set_usage(event.get("prompt_eval_count"), None, event.get("eval_count"))
        reply.complete = True


OLLAMA = Wire(
    path="/api/chat",
    conversation="messages",
    keys=words("format logprobs messages model options stream think tools top_logprobs"),
    client_tools="|function",
    parameters={
        "max_tokens": "num_predict",
        "reasoning_effort": "think",
        "reasoning.effort": "think",
        "output_config.effort": "think",
    },
    turns=chat_turns,
    read=_read,
    streams_by_default=True,
)
