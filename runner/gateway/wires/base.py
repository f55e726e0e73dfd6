"""What the gateway needs to know of a wire format, and the neutral forms that they all reduce to."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from runner.formats.lenient import Json, count, mapping, mappings, string

MAX_KEPT_CHARACTERS = 1 << 20

Role = Literal["system", "user", "assistant", "tool"]


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


class Turn(NamedTuple):
    role: Role
    text: str
    calls: tuple[Call, ...] = ()
    call_id: str = ""
    """For a tool's result, the call that it answers."""


@dataclass
class PartialCall:
    id: str
    name: str
    arguments: list[str] = field(default_factory=list)


@dataclass
class Reply:
    """One answer of the model's, as far as it has arrived."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[PartialCall] = field(default_factory=list)
    open_calls: dict[str, PartialCall] = field(default_factory=dict)
    """The calls by whatever their later pieces refer to them."""
    pieces: int = 0
    """Streamed pieces so far. Each took at least one token."""
    characters: int = 0
    input_tokens: int | None = None
    input_parts: dict[str, int] = field(default_factory=dict)
    """For a format that reports the input as several counts."""
    cached_tokens: int | None = None
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """Those of `cache_write_tokens` that are kept for an hour."""
    output_tokens: int | None = None
    complete: bool = False
    error: str | None = None
    error_fields: Json = field(default_factory=dict)
    """The provider's own error object, with its type and code."""

    def fail(self, error: object) -> None:
        self.error, self.error_fields = error_text(error), mapping(error)

    def add(self, target: list[str], piece: object) -> None:
        if text := string(piece):
            if self.characters < MAX_KEPT_CHARACTERS:
                target.append(text)
            self.pieces += 1
            self.characters += len(text)

    def start_call(self, key: str, call_id: object, name: object) -> PartialCall:
        call = self.open_calls[key] = PartialCall(string(call_id), string(name))
        self.calls.append(call)
        return call

    def set_usage(self, input_tokens: object, cached_tokens: object, output_tokens: object) -> None:
        if count(input_tokens) is not None:
            self.input_tokens, self.cached_tokens = count(input_tokens), count(cached_tokens)
        if count(output_tokens) is not None:
            self.output_tokens = count(output_tokens)

    def set_openai_usage(self, usage: Json, input_key: str, output_key: str) -> None:
        details = mapping(usage.get(f"{input_key}_details"))
        cached = details.get("cached_tokens", usage.get("prompt_cache_hit_tokens"))
        given, made, total = (count(usage.get(key)) for key in (input_key, output_key, "total_tokens"))
        if given is not None and made is not None and total:
            # Some providers count reasoning in the total alone.
            made = max(made, total - given)
        self.set_usage(given, cached, made)
        self.cache_write_tokens = count(details.get("cache_write_tokens")) or self.cache_write_tokens


@dataclass(frozen=True)
class Wire:
    path: str
    conversation: str
    """The key of the request's messages."""
    keys: frozenset[str]
    """The request keys that are known to be harmless. No other is forwarded."""
    client_tools: str
    """A pattern of the tool types that the agent runs itself."""
    parameters: Mapping[str, str | None]
    """This format's spelling of a contract's parameter, where it differs, with dots between the keys of tables;
    None if it has none."""
    turns: Callable[[Json], Iterator[Turn]]
    read: Callable[[Json, Reply], None]
    """Adds one streamed event, or a whole unstreamed body, to a reply."""
    streams_by_default: bool = False
    control: "Wire | None" = None
    """For a route that gives no ordinary answer, the format of its API that does."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def role_of(message: Json) -> Role:
    match message.get("role"):
        case "system" | "developer":
            return "system"
        case "assistant":
            return "assistant"
        case "tool" | "function":
            return "tool"
    return "user"


def text_of(content: object) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(filter(None, (string(part.get("text")) for part in mappings(content))))


def as_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {})


def error_text(error: object) -> str:
    return string(error) or string(mapping(error).get("message")) or json.dumps(error)
