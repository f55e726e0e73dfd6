"""OpenAI's Chat Completions API."""

import json
import re
from collections.abc import Iterator, Mapping

from runner.formats.lenient import Json, mapping, mappings, parsed, string
from runner.formats.model import TOKEN_LIMITS, ModelPin
from runner.gateway.wires.assembly import Assembly
from runner.gateway.wires.base import Wire
from runner.gateway.wires.forms import (
    KeyPath,
    ReportedTokens,
    Said,
    ToolCall,
    Turn,
    Unwritable,
    as_text,
    list_at,
    openai_counts,
    role_of,
    text_of,
    without,
    words,
)
from runner.providers import model_source

_LIMITS = ("max_tokens", "max_completion_tokens")
_EFFORTS = ("reasoning_effort", "reasoning.effort", "output_config.effort")
_UNKNOWN_KEY = re.compile(r"unsupported|not supported|unrecognized|unknown|extra.(inputs|forbidden)", re.I)


class Chat(Wire):
    path = "/v1/chat/completions"
    keys = words(
        "frequency_penalty function_call functions logit_bias logprobs max_completion_tokens max_tokens "
        "messages metadata min_p model n parallel_tool_calls prediction presence_penalty prompt_cache_key "
        "reasoning reasoning_effort response_format safety_identifier seed service_tier stop store stream "
        "stream_options temperature tool_choice tools top_k top_logprobs top_p user verbosity "
        "chat_template_kwargs enable_thinking include_reasoning prompt_cache_retention provider "
        "repetition_penalty thinking thinking_budget"
    )
    client_tools = "function|custom"
    terminator = b"[DONE]"

    def turns(self, body: Json) -> Iterator[Turn]:
        return turns_of(body)

    def prepare(self, body: Json, pin: ModelPin) -> list[str]:
        if body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        return []

    def asks_for_usage(self, body: Json) -> bool:
        return bool(mapping(body.get("stream_options")).get("include_usage"))

    def spell(self, path: KeyPath, body: Json, pin: ModelPin) -> KeyPath | None:
        name = ".".join(path)
        if name in TOKEN_LIMITS:
            return (_limit_key(name, body, pin),)
        return _effort_path(body, pin) if name in _EFFORTS else path

    def with_parameters(self, body: Json, given: Json, pin: ModelPin) -> Json:
        if given.keys() & set(_LIMITS):
            body = without(body, *_LIMITS)
        body = super().with_parameters(body, given, pin)
        # The agent may have stated its own effort in more than one place.
        if effort := given.get("reasoning_effort") or mapping(given.get("reasoning")).get("effort"):
            for table, key in (("reasoning", "effort"), ("chat_template_kwargs", "reasoning_effort")):
                if key in mapping(body.get(table)):
                    body[table] = body[table] | {key: effort}
        return body

    def respelling(self, body: Json, refusal: str) -> dict[str, str]:
        # OpenAI's newer models refuse the one name, and some other servers the other.
        for key, other in (_LIMITS, _LIMITS[::-1]):
            if key in body and key in refusal and _UNKNOWN_KEY.search(refusal):
                return {key: other}
        return {}

    def signatures(self, whole: Json) -> dict[str, Json]:
        # Gemini signs a call in its `extra_content`, and routers put that in the message's `reasoning_details`.
        found: dict[str, Json] = {}
        for message in self.answer_items(whole):
            for call in mappings(message.get("tool_calls")):
                kept = {
                    "extra_content": call.get("extra_content"),
                    "reasoning_details": message.get("reasoning_details"),
                }
                if any(kept.values()):
                    found |= dict.fromkeys(_names_of(call), kept)
        return found

    def with_signatures(self, body: Json, signatures: Mapping[str, Json]) -> Json:
        if not (signatures and isinstance(messages := body.get("messages"), list)):
            return body
        signed = [_signed(each, signatures) if isinstance(each, dict) else each for each in messages]
        return body if signed == messages else body | {"messages": signed}

    def join(self, answer: Assembly, event: Json) -> None:
        if event.get("error"):
            answer.fail(event["error"])
        for part in mappings(event.get("choices")):
            if part.get("error") or part.get("finish_reason") == "error":
                reason = part.get("native_finish_reason") or "the provider gave no reason"
                answer.fail(part.get("error") or event.get("error") or reason)
            _join_choice(answer, part)
            if part.get("finish_reason") or "message" in part:
                answer.complete = True
        answer.grow(answer.whole, without(event, "choices"))

    def split(self, whole: Json) -> Iterator[Json]:
        head = without(whole, "choices", "usage") | {"object": "chat.completion.chunk"}
        for choice in mappings(whole.get("choices")):
            delta = dict(mapping(choice.get("message")))
            if calls := mappings(delta.get("tool_calls")):
                delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
            yield head | {
                "choices": [{"index": choice.get("index", 0), "delta": delta, "finish_reason": None}]
            }
            yield head | {"choices": [without(choice, "message") | {"delta": {}}]}
        if whole.get("usage"):
            yield head | {"choices": [], "usage": whole["usage"]}

    def is_usage_alone(self, event: Json) -> bool:
        return bool(event.get("usage")) and not event.get("choices")

    def said(self, whole: Json) -> Said:
        return said_in(self.answer_items(whole))

    def counts(self, whole: Json) -> ReportedTokens:
        return openai_counts(mapping(whole.get("usage")), "prompt_tokens", "completion_tokens")

    def finish_reason(self, whole: Json) -> str:
        return string(_first_choice(whole).get("finish_reason"))

    def was_cut(self, whole: Json) -> bool:
        return self.finish_reason(whole).lower() in ("length", "max_tokens", "model_length")

    def blank(self, model: str) -> Json:
        return {
            "id": "replay",
            "model": model,
            "object": "chat.completion",
            "created": 0,
            "choices": [{"index": 0, "message": self.message("assistant", ""), "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }

    def answer_items(self, whole: Json) -> list[Json]:
        return mappings([choice.get("message") for choice in mappings(whole.get("choices"))])

    def add_text(self, whole: Json, text: str) -> None:
        sole_message(self.answer_items(whole))["content"] = text

    def add_call(self, whole: Json, call_id: str) -> None:
        call = {"id": call_id, "type": "function", "function": {"arguments": "{}"}}
        list_at(sole_message(self.answer_items(whole)), "tool_calls").append(call)

    def settle(self, whole: Json, *, had_calls: bool) -> None:
        has_calls = bool(self.said(whole).calls)
        if has_calls != had_calls:
            _first_choice(whole)["finish_reason"] = "tool_calls" if has_calls else "stop"


CHAT = Chat()


def turns_of(body: Json) -> Iterator[Turn]:
    for message in mappings(body.get("messages")):
        calls = tuple(_call(call) for call in mappings(message.get("tool_calls")))
        yield Turn(
            role_of(message), text_of(message.get("content")), calls, string(message.get("tool_call_id"))
        )


def said_in(messages: list[Json]) -> Said:
    calls = []
    for message in messages:
        if listed := mappings(message.get("tool_calls")):
            calls += [_call(call) for call in listed]
        elif message.get("function_call"):
            calls.append(_call({"function": message["function_call"]}))
    thoughts = (
        each.get("reasoning") or each.get("reasoning_content") or each.get("thinking") for each in messages
    )
    return Said(
        "".join(text_of(each.get("content")) for each in messages), "".join(map(string, thoughts)), calls
    )


def sole_message(messages: list[Json]) -> Json:
    if not messages:
        raise Unwritable("this kind of answer holds no message")
    return messages[0]


def _call(call: Json) -> ToolCall:
    function = mapping(call.get("function") or call.get("custom"))
    arguments = function.get("arguments", function.get("input"))
    return ToolCall(string(call.get("id")), string(function.get("name")), as_text(arguments or ""))


def _first_choice(whole: Json) -> Json:
    return next(iter(mappings(whole.get("choices"))), {})


def _join_choice(answer: Assembly, part: Json) -> None:
    index = str(part.get("index"))
    if index not in answer.open_parts:
        answer.open_parts[index] = {"message": {"role": "assistant", "content": ""}}
        list_at(answer.whole, "choices").append(answer.open_parts[index])
    choice, delta = answer.open_parts[index], mapping(part.get("delta") or part.get("message"))
    for position, piece in enumerate(mappings(delta.get("tool_calls"))):
        key = f"call {index} {piece.get('index', position)}"
        call = answer.open_parts.get(key)
        # Some servers give every call the index 0, so a new id also starts a new call.
        if call is None or piece.get("id") not in (None, "", call.get("id")):
            call = answer.open_parts[key] = {}
            list_at(choice["message"], "tool_calls").append(call)
            answer.pieces += 1
        answer.grow(call, without(piece, "index"))
    answer.grow(choice["message"], without(delta, "tool_calls"))
    answer.grow(choice, without(part, "delta", "message"))


def _limit_key(name: str, body: Json, pin: ModelPin) -> str:
    """The agent's spelling, since some models refuse the other; but Ollama would ignore the newer one."""
    if model_source(pin.provider).chat_token_limit == "max_tokens":
        return "max_tokens"
    usual = name if name in _LIMITS else "max_tokens"
    return next((key for key in reversed(_LIMITS) if key in body), usual)


def _effort_path(body: Json, pin: ModelPin) -> KeyPath:
    """Where the effort goes: in a `reasoning` table only if there is one already, since OpenAI refuses it."""
    pinned = {name.removeprefix("reasoning.") for name in pin.parameters if name.startswith("reasoning.")}
    pinned |= mapping(pin.parameters.get("reasoning")).keys()
    has_table = mapping(body.get("reasoning")) or pinned - {"effort"}
    return ("reasoning", "effort") if has_table and "reasoning_effort" not in body else ("reasoning_effort",)


def _names_of(call: Json) -> list[str]:
    """The names by which a call is known again, best first. An agent may give it an id of its own."""
    found = _call(call)
    content = json.dumps([found.name, parsed(found.arguments)], sort_keys=True)
    return [f"{found.id} {content}", found.id, content] if found.id else [content]


def _signed(message: Json, signatures: Mapping[str, Json]) -> Json:
    calls, details = [], message.get("reasoning_details")
    for call in mappings(message.get("tool_calls")):
        kept = next((signatures[name] for name in _names_of(call) if name in signatures), {})
        lost = kept.get("extra_content") and not call.get("extra_content")
        calls.append(call | {"extra_content": kept["extra_content"]} if lost else call)
        details = details or kept.get("reasoning_details")
    if not calls:
        return message
    return message | {"tool_calls": calls} | ({"reasoning_details": details} if details else {})
