"""The kinds of model server. Each is one module, and one entry of `PROVIDERS`."""

import pkgutil
from typing import Protocol

from runner.errors import BadInput
from runner.formats.model import ModelOptions, ModelPin

PROVIDERS = {
    "ollama": "runner.providers.ollama:Ollama",
    "hosted": "runner.providers.hosted:Hosted",
}
"""Loaded on use, because httpx is slow to import and a run with no model needs none of it."""


class ModelSource(Protocol):
    drops_messages: bool
    """Whether the server silently shortens a request that is too long. The gateway then asks it what fits."""
    chat_token_limit: str
    """The key that limits the length of an answer in its Chat Completions API."""

    compacts: bool
    """Whether it may have the route that compacts a conversation."""
    retries: int
    """How often a new contract sends a failed request again."""
    is_local: bool
    """Whether it is one process that serves requests in turn, and can be asked again at no cost."""
    tool_call_errors: str | None
    """A pattern for how its errors begin when it cannot parse the model's tool call."""

    def address(self, given: str | None) -> str:
        """The server's URL, from `--model-url`."""

    async def pin(self, requested: ModelPin, options: ModelOptions, wanted_context: int | None) -> ModelPin:
        """The requested model, with all that can be pinned about it now.

        A wanted context is that of an agent whose requests can ask for one.
        """

    async def check(self, pin: ModelPin) -> ModelPin:
        """The model as observed before a run. Raises a Stop that lists every difference from `pin`."""

    async def check_account(self, pin: ModelPin) -> list[str]:
        """Ask, at no cost, whether the key and the name are right. Raises a Stop, or returns what is unsure."""

    async def takes_tools(self, pin: ModelPin) -> bool:
        """False if the server says, at no cost, that the model cannot call tools."""

    async def recheck(self, pin: ModelPin) -> None:
        """Raise a Stop if the model changed while the agent ran."""

    def notes(self, pin: ModelPin) -> list[str]:
        """What could not be pinned."""

    def same_model(self, one: str, other: str) -> bool: ...

    def key_headers(self, pin: ModelPin, own_header: str | None, key: str) -> dict[str, str]:
        """The headers that carry the key to an API, whose clients may use a header of its own."""

    def context_fix(self, pin: ModelPin, tokens: int) -> str:
        """How to get a context with room for this many tokens."""


def model_source(provider: str) -> ModelSource:
    if provider not in PROVIDERS:
        raise BadInput(f"`provider` must be one of {', '.join(PROVIDERS)}, not {provider!r}.")
    source: ModelSource = pkgutil.resolve_name(PROVIDERS[provider])()
    return source
