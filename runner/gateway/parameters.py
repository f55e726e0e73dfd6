"""Sets a contract's parameters on a request, each as that request's API spells it. Pure decisions."""

from collections.abc import Iterator

from runner.formats.lenient import Json, count, mapping, merged
from runner.formats.model import TOKEN_LIMITS, ModelPin
from runner.gateway.wires.base import Wire
from runner.gateway.wires.chat import CHAT
from runner.gateway.wires.messages import MESSAGES
from runner.gateway.wires.ollama import OLLAMA
from runner.providers import model_source

_CHAT_LIMITS = TOKEN_LIMITS[:2]
_EFFORTS = ("reasoning_effort", "reasoning.effort", "output_config.effort")
_LEAST_THINKING_TOKENS = 1024

_Path = tuple[str, ...]


def with_parameters(wire: Wire, body: Json, pin: ModelPin) -> Json:
    """`body` with the parameters over its own, and the model's defaults where it has none."""
    given: Json = {}
    for path, value in _leaves(pin.parameters):
        if spelled := _spelled(wire, path, body, pin):
            given = merged(given, _nested(spelled, value))
    if wire is OLLAMA:
        options = {key: given.pop(key) for key in list(given) if key not in wire.keys}
        if given.get("think") == "none":
            given["think"] = False
        return merged(body, given | {"options": options})
    if given.keys() & set(_CHAT_LIMITS):
        body = {key: value for key, value in body.items() if key not in _CHAT_LIMITS}
    defaults = {key: value for key, value in pin.default_parameters.items() if body.get(key) is None}
    body = merged(body | defaults, given)
    return _with_room_to_think(body, given) if wire is MESSAGES else body


def lost_parameters(wire: Wire, pin: ModelPin) -> list[str]:
    """The parameters that this format cannot carry."""
    return [".".join(path) for path, _ in _leaves(pin.parameters) if not _spelled(wire, path, {}, pin)]


def _leaves(parameters: Json) -> Iterator[tuple[_Path, object]]:
    """Each value with its keys, two levels deep. A dotted name stands for a key in a table."""
    for name, value in parameters.items():
        if isinstance(value, dict) and value and "." not in name:
            # With its `type` first, so that the rest of a table is merged into that.
            yield from (((name, key), value[key]) for key in sorted(value, key=lambda key: key != "type"))
        else:
            yield tuple(name.split(".")), value


def _spelled(wire: Wire, path: _Path, body: Json, pin: ModelPin) -> _Path | None:
    name = ".".join(path)
    if name in TOKEN_LIMITS:
        if wire is CHAT:
            return (_chat_limit(name, body, pin),)
        name, path = "max_tokens", ("max_tokens",)
    if wire is CHAT and name in _EFFORTS:
        return _chat_effort(body, pin)
    if name in wire.parameters:
        return tuple(spelling.split(".")) if (spelling := wire.parameters[name]) else None
    return None if wire.parameters.get(path[0], "") is None else path


def _chat_limit(name: str, body: Json, pin: ModelPin) -> str:
    """The agent's spelling, since some models refuse the other; but Ollama would ignore the newer one."""
    if model_source(pin.provider).chat_token_limit == "max_tokens":
        return "max_tokens"
    usual = name if name in _CHAT_LIMITS else "max_tokens"
    return next((key for key in reversed(_CHAT_LIMITS) if key in body), usual)


def _chat_effort(body: Json, pin: ModelPin) -> _Path:
    """Routers take a `reasoning` table, which OpenAI refuses. It is used only where there is one already."""
    others = (
        path for path, _ in _leaves(pin.parameters) if path[0] == "reasoning" and path[1:] != ("effort",)
    )
    has_table = mapping(body.get("reasoning")) or any(others)
    return ("reasoning", "effort") if has_table and "reasoning_effort" not in body else ("reasoning_effort",)


def _nested(path: _Path, value: object) -> Json:
    return {path[0]: _nested(path[1:], value) if path[1:] else value}


def _with_room_to_think(body: Json, given: Json) -> Json:
    """Keep a budget for thinking below `max_tokens`, by changing the one that the contract did not set."""
    thinking, limit = mapping(body.get("thinking")), count(body.get("max_tokens"))
    budget = count(thinking.get("budget_tokens"))
    if budget is None or limit is None or budget < limit:
        return body
    if "max_tokens" not in given:
        return body | {"max_tokens": budget + limit} if "thinking" in given else body
    if limit > _LEAST_THINKING_TOKENS:
        return body | {"thinking": thinking | {"budget_tokens": max(limit // 2, _LEAST_THINKING_TOKENS)}}
    return body | {"thinking": {"type": "disabled"}}
