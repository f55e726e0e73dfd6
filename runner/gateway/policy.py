"""Which requests may go to the model server, and in what form. Pure decisions."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from runner.errors import BadInput
from runner.formats.lenient import Json, mapping, mappings, string
from runner.formats.loading import parse_json
from runner.formats.model import ModelPin
from runner.gateway.parameters import with_parameters
from runner.gateway.wires import WIRES
from runner.gateway.wires.base import Wire
from runner.gateway.wires.chat import CHAT
from runner.gateway.wires.ollama import OLLAMA, SAMPLING_OPTIONS
from runner.gateway.wires.responses import COMPACT
from runner.providers import model_source

MAX_REQUEST_BYTES = 16 << 20

_FORBIDDEN = {
    **dict.fromkeys(("models", "fallbacks"), "names other models"),
    **dict.fromkeys(
        ("web_search_options", "search_parameters", "enable_search", "plugins", "mcp_servers", "container"),
        "asks the provider to run a tool itself",
    ),
    **dict.fromkeys(
        ("previous_response_id", "conversation", "prompt", "background"),
        "uses state at the provider, which the gateway cannot witness",
    ),
}


class Refusal(Exception):
    """A request that is answered with an error and never forwarded."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(status, reason)
        self.status = status
        self.reason = reason[:500]


@dataclass(frozen=True)
class Admitted:
    """A request as it is forwarded."""

    wire: Wire
    body: Json
    data: bytes
    dropped: list[str]
    """The agent's keys that were taken out."""
    hide_usage: bool
    """The gateway asked for a last chunk of usage, which the agent does not expect."""

    @property
    def streams(self) -> bool:
        stream = self.body.get("stream")
        return self.wire.streams_by_default if stream is None else bool(stream)


def route(method: str, path: str, pin: ModelPin) -> Wire:
    served = [each for each in WIRES if each != COMPACT.path or model_source(pin.provider).compacts]
    if method != "POST" or path not in served:
        raise Refusal(
            403, f"{method} {path[:200]} is not inference. Only POST to {', '.join(served)} is served."
        )
    return WIRES[path]


def admit(wire: Wire, data: bytes, pin: ModelPin) -> Admitted:
    """The request, written anew so that the server cannot read it otherwise than the gateway did."""
    try:
        asked = mapping(parse_json(data.decode(), "The request"))
    except (BadInput, UnicodeDecodeError) as error:
        raise Refusal(400, str(error)) from None
    _check(wire, asked, pin)
    body = {key: value for key, value in asked.items() if key in wire.keys} | {"model": pin.name}
    dropped = [key for key in asked if key not in wire.keys]
    if wire is OLLAMA:
        options = mapping(body.get("options"))
        dropped += [f"options.{key}" for key in options if key not in SAMPLING_OPTIONS]
        body["options"] = {key: value for key, value in options.items() if key in SAMPLING_OPTIONS}
    hide_usage = False
    if wire is CHAT and body.get("stream"):
        options = mapping(body.get("stream_options"))
        hide_usage = not options.get("include_usage")
        body["stream_options"] = {"include_usage": True}
    if wire.control is None:
        body = with_parameters(wire, body, pin)
    try:
        data = json.dumps(body, separators=(",", ":"), allow_nan=False).encode()
    except ValueError:
        raise Refusal(400, "The request holds a number that JSON does not have.") from None
    return Admitted(wire, body, data, [key[:60] for key in dropped[:20]], hide_usage)


def readmit(request: Admitted, body: Json, pin: ModelPin) -> Admitted:
    """`request` with another body, which is held to the same rules."""
    again = admit(request.wire, json.dumps(body).encode(), pin)
    return replace(request, body=again.body, data=again.data)


def _check(wire: Wire, body: Json, pin: ModelPin) -> None:
    model = string(body.get("model"))
    if not model:
        raise Refusal(400, "The request must be a JSON object that names a model.")
    if not model_source(pin.provider).same_model(model, pin.name):
        raise Refusal(403, f"The request is for {model[:100]!r}; the contract pins {pin.name}.")
    _check_key_case(body, wire.keys)
    for key, effect in _FORBIDDEN.items():
        if body.get(key) not in (None, False, [], ""):
            raise Refusal(403, f"`{key}` {effect}.")
    _check_tools(wire, body.get("tools"))
    for part in _parts(body.get(wire.conversation)):
        _check_tools(wire, part.get("tools"))
        if _points_outside(part):
            raise Refusal(403, "The request asks the provider to fetch a URL. Send the content itself.")


def _check_key_case(holder: Json, keys: frozenset[str]) -> None:
    # Go, in which Ollama is written, matches JSON keys in any case: `Model` would override `model`.
    if twin := next((key for key in holder if key not in keys and key.casefold() in keys), None):
        raise Refusal(400, f"The key {twin!r} must be in lower case.")


def _check_tools(wire: Wire, tools: object) -> None:
    if tools is not None and (not isinstance(tools, list) or len(mappings(tools)) != len(tools)):
        raise Refusal(400, "`tools` must be a list of objects.")
    for tool in mappings(tools):
        _check_key_case(tool, frozenset({"type", "tools"}))
        kind = str(tool.get("type") or "")
        searches_locally = kind == "tool_search" and tool.get("execution") == "client"
        if not re.fullmatch(wire.client_tools, kind) and not searches_locally:
            raise Refusal(
                403, f"A tool of type {kind[:100]!r} may be run by the provider, outside the sandbox."
            )
        _check_tools(wire, tool.get("tools"))


def _parts(items: object) -> Iterator[Json]:
    """The messages and all their parts, but not the arguments of tool calls, which are only data."""
    for item in [items] if isinstance(items, dict) else mappings(items):
        yield item
        for key in ("content", "output", "source"):
            if not isinstance(inner := item.get(key, ""), str):
                yield from _parts(inner)


def _points_outside(part: Json) -> bool:
    links = (part[key] for key in part if key == "url" or key.endswith("_url"))
    urls = (string(link) or string(mapping(link).get("url")) for link in links)
    return any(url and not url.startswith("data:") for url in urls)
