"""The model that a contract pins, its budgets, and what a run used of them."""

from typing import Annotated

from pydantic import Field, JsonValue

from runner.formats.base import Positive, Record
from runner.formats.prices import CostLimit, Prices, Rates

DEFAULT_MODEL = "qwen3:8b"
DEFAULT_MODEL_URL = "http://127.0.0.1:11434"
STALL_SECONDS = 600
RETRY_SECONDS = 900
TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
"""One parameter, as the APIs spell it."""

Retries = Annotated[int, Field(ge=0, le=100, strict=True)]


class ModelOptions(Record):
    """The options of `lock` that choose a model."""

    model: str | None = None
    model_url: str | None = None
    """The server's root. Local Ollama when absent."""
    provider: str | None = None
    """`hosted` when `api_key_env` is set, else `ollama`."""
    api_key_env: str | None = None
    """The environment variable from which the gateway takes the provider's key."""
    models_dir: str | None = None
    """Ollama's models folder, when it is not in a usual place."""
    context_length: Positive | None = None
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    """Set on every request, over the agent's own: temperature, top_p, seed and so on."""
    stall_seconds: Positive = STALL_SECONDS
    """How long the server may be silent before a request counts as failed."""
    retries: Retries | None = None
    """How often a request that the provider failed is sent again. The provider's default when absent."""
    retry_seconds: Positive = RETRY_SECONDS
    """How long one attempt may spend on failed requests and the waits after them."""
    prices: Rates | None = None
    """In place of the price list's."""
    unlisted_model: bool = False
    """The provider serves the name, though its list of models lacks it."""


class ModelPin(Record):
    """A model as `lock` found it."""

    name: str
    url: str
    url_is_base: bool = False
    """Whether OpenAI's paths follow the URL directly, with no `/v1` between."""
    api_version: str | None = None
    """Azure's `?api-version=`."""
    provider: str = "ollama"
    api_key_env: str | None = None
    server_version: str | None = None
    digest: str | None = None
    models_dir: str | None = None
    files: dict[str, str] = Field(default_factory=dict)
    """SHA-256 of each file of the model. Empty when its folder was not readable."""
    context_length: Positive | None = None
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    default_parameters: dict[str, float] = Field(default_factory=dict)
    """The model's own sampling settings, sent where a request has none."""
    stall_seconds: Positive = STALL_SECONDS
    retries: Retries = 0
    retry_seconds: Positive = RETRY_SECONDS
    prices: Prices | None = None
    unlisted_model: bool = False


class Budgets(Record):
    """What one attempt may use. Passing one is a rejection that names it."""

    timeout_seconds: Positive = 1800
    max_requests: Positive = 200
    max_tokens: Positive | None = None
    """Input and output, summed over all requests."""
    max_tool_calls: Positive | None = None
    max_cost: CostLimit | None = None
    """In dollars."""


class Usage(Record):
    """What the gateway saw."""

    requests: int = 0
    """Requests of the agent's that were forwarded."""
    refused: int = 0
    input_tokens: int = 0
    """Cached tokens included."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    tool_calls: int = 0
    context_overflows: int = 0
    retries: int = 0
    """Times that a request was sent again. They are not among `requests`, nor their tokens among the tokens."""
    retry_seconds: float = 0.0
    """Spent on those failures and waits, and not charged to the agent."""
    cost_usd: float | None = None
    """None if the price is unknown, or an answer came with no token counts."""
    estimated_cost_usd: float | None = None
    """Set in the second case: the cost with those answers estimated from their size."""
