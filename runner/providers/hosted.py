"""A model behind a provider's API. Only its name and address can be pinned."""

from runner.errors import BadInput
from runner.formats.model import ModelOptions, ModelPin
from runner.providers.access import api_key
from runner.providers.client import server_root


class Hosted:
    drops_messages = False
    chat_token_limit = "max_completion_tokens"  # OpenAI's newer models refuse `max_tokens`.

    def address(self, given: str | None) -> str:
        if not given:
            raise BadInput("A hosted model needs --model-url, the root of its provider's API.")
        return server_root(given)

    async def pin(self, requested: ModelPin, options: ModelOptions) -> ModelPin:
        if options.models_dir:
            raise BadInput("--models-dir is for Ollama; a hosted model has no files to pin.")
        return requested

    async def check(self, pin: ModelPin) -> ModelPin:
        api_key(pin)
        return pin

    async def recheck(self, pin: ModelPin) -> None:
        pass

    def notes(self, pin: ModelPin) -> list[str]:
        return [f"{pin.name} is a hosted model: its weights are not pinned, only its name and URL."]

    def same_model(self, one: str, other: str) -> bool:
        return one == other

    def key_headers(self, path: str, key: str) -> dict[str, str]:
        return {"x-api-key": key} if path == "/v1/messages" else {"authorization": f"Bearer {key}"}

    def context_fix(self, pin: ModelPin, tokens: int) -> str:
        return "Lock a model with a larger context, or raise the server's limit."
