"""The model that a contract pins, its budgets, and what a run used of them."""

from pydantic import Field, JsonValue

from runner.formats.base import Positive, Record

DEFAULT_MODEL = "qwen3:8b"
DEFAULT_MODEL_URL = "http://127.0.0.1:11434"
STALL_SECONDS = 600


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


class ModelPin(Record):
    """A model as `lock` found it."""

    name: str
    url: str
    provider: str = "ollama"
    api_key_env: str | None = None
    server_version: str | None = None
    digest: str | None = None
    models_dir: str | None = None
    files: dict[str, str] = Field(default_factory=dict)
    """SHA-256 of each file of the model. Empty when its folder was not readable."""
    context_length: Positive | None = None
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    stall_seconds: Positive = STALL_SECONDS


class Budgets(Record):
    """What one attempt may use. Passing one is a rejection that names it."""

    timeout_seconds: Positive = 1800
    max_requests: Positive = 200
    max_tokens: Positive | None = None
    """Input and output, summed over all requests."""
    max_tool_calls: Positive | None = None


class Usage(Record):
    """What the gateway saw."""

    requests: int = 0
    """Requests of the agent's that were forwarded."""
    refused: int = 0
    input_tokens: int = 0
    """Cached tokens included."""
    cached_tokens: int = 0
    output_tokens: int = 0
    tool_calls: int = 0
    context_overflows: int = 0
