"""Ollama's own chat API."""

import json
from collections.abc import Iterator
from types import MappingProxyType

from runner.formats.lenient import Json, count, mapping, mappings, merged, string
from runner.formats.model import ModelPin
from runner.gateway.wires.assembly import Assembly
from runner.gateway.wires.base import Wire
from runner.gateway.wires.chat import said_in, sole_message, turns_of
from runner.gateway.wires.forms import ReportedTokens, Said, Turn, list_at, without, words

_SAMPLING_OPTIONS = words(
    "frequency_penalty min_p num_keep num_predict presence_penalty repeat_last_n repeat_penalty seed stop "
    "temperature top_k top_p typical_p"
)
"""The other options, `num_ctx` among them, make Ollama load the model anew."""


class OllamaChat(Wire):
    path = "/api/chat"
    keys = words("format logprobs messages model options stream think tools top_logprobs")
    client_tools = "|function"
    spellings = MappingProxyType(
        {
            "max_tokens": "num_predict",
            "reasoning_effort": "think",
            "reasoning.effort": "think",
            "output_config.effort": "think",
        }
    )
    streams_by_default = True
    stream_type = "application/x-ndjson"
    is_offered_widely = False

    def turns(self, body: Json) -> Iterator[Turn]:
        return turns_of(body)

    def prepare(self, body: Json, pin: ModelPin) -> list[str]:
        options = mapping(body.get("options"))
        body["options"] = {key: value for key, value in options.items() if key in _SAMPLING_OPTIONS}
        if pin.asks_context:
            body["options"]["num_ctx"] = pin.context_length
        return [f"options.{key}" for key in options if key not in _SAMPLING_OPTIONS]

    def with_parameters(self, body: Json, given: Json, pin: ModelPin) -> Json:
        # This API applies the model's defaults itself.
        options = {key: value for key, value in given.items() if key not in self.keys}
        given = without(given, *options)
        if given.get("think") == "none":
            given["think"] = False
        return merged(body, given | {"options": options})

    def token_limit(self, body: Json) -> int | None:
        return super().token_limit(mapping(body.get("options")))

    def join(self, answer: Assembly, event: Json) -> None:
        if event.get("error"):
            answer.fail(event["error"])
        piece = mapping(event.get("message"))
        message = answer.whole.setdefault("message", {})
        answer.grow(message, without(piece, "tool_calls"))
        if calls := mappings(piece.get("tool_calls")):
            list_at(message, "tool_calls").extend(calls)
            answer.pieces += len(calls)
        answer.grow(answer.whole, without(event, "message"))
        if event.get("done"):
            answer.complete = True

    def split(self, whole: Json) -> Iterator[Json]:
        yield whole

    def encode_stream(self, whole: Json) -> bytes:
        return "".join(f"{json.dumps(event)}\n" for event in self.split(whole)).encode()

    def said(self, whole: Json) -> Said:
        return said_in(self.answer_items(whole))

    def counts(self, whole: Json) -> ReportedTokens:
        return ReportedTokens(count(whole.get("prompt_eval_count")), count(whole.get("eval_count")))

    def finish_reason(self, whole: Json) -> str:
        return string(whole.get("done_reason"))

    def was_cut(self, whole: Json) -> bool:
        return self.finish_reason(whole) == "length"

    def blank(self, model: str) -> Json:
        message = self.message("assistant", "")
        return {"model": model, "message": message, "done": True, "prompt_eval_count": 0, "eval_count": 0}

    def answer_items(self, whole: Json) -> list[Json]:
        return mappings([whole.get("message")])

    def add_text(self, whole: Json, text: str) -> None:
        sole_message(self.answer_items(whole))["content"] = text

    def add_call(self, whole: Json, call_id: str) -> None:
        call = {"id": call_id, "type": "function", "function": {"arguments": {}}}
        list_at(sole_message(self.answer_items(whole)), "tool_calls").append(call)


OLLAMA = OllamaChat()
