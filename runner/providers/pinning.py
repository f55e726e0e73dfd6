"""Pins a model, and checks that it is still the same before and after a run."""

import json
import re

from runner.errors import BadInput
from runner.formats.model import ModelOptions, ModelPin
from runner.providers import model_source
from runner.providers.access import is_loopback

_NOT_PARAMETERS = frozenset(
    {"model", "messages", "input", "instructions", "system", "tools", "stream", "stream_options", "options"}
)


async def pin_model(options: ModelOptions) -> ModelPin:
    """The model as it is now, for a contract."""
    name = options.model or ""
    if not name or not name.isprintable() or " " in name:
        raise BadInput(f"{name!r} is not a model's name.")
    if options.api_key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", options.api_key_env):
        # Not quoted, because it may be the key itself.
        raise BadInput(
            "--api-key-env takes a variable's name in capitals, such as OPENAI_API_KEY; not a key."
        )
    provider = options.provider or ("hosted" if options.api_key_env else "ollama")
    source = model_source(provider)
    _check_parameters(options)
    kept = options.model_dump(include={"api_key_env", "context_length", "parameters", "stall_seconds"})
    requested = ModelPin(name=name, url=source.address(options.model_url), provider=provider, **kept)
    return await source.pin(requested, options)


async def check_model(pin: ModelPin) -> ModelPin:
    return await model_source(pin.provider).check(pin)


async def recheck_model(pin: ModelPin) -> None:
    await model_source(pin.provider).recheck(pin)


def model_notes(pin: ModelPin) -> list[str]:
    notes = model_source(pin.provider).notes(pin)
    if pin.api_key_env and pin.url.startswith("http:") and not is_loopback(pin.url):
        notes.append(f"The key in ${pin.api_key_env} goes to {pin.url} unencrypted.")
    return notes


def _check_parameters(options: ModelOptions) -> None:
    for name, value in options.parameters.items():
        if name == "num_ctx":
            raise BadInput("num_ctx is the server's setting: use OLLAMA_CONTEXT_LENGTH or a Modelfile.")
        if name.lower() in _NOT_PARAMETERS:
            raise BadInput(f"`{name}` is part of the agent's request, not a model parameter.")
        try:
            json.dumps(value, allow_nan=False)
        except ValueError:
            raise BadInput(f"The parameter `{name}` must be a finite number.") from None
        if _holds_null(value):
            raise BadInput(f"The parameter `{name}` holds null, which a contract cannot store.")


def _holds_null(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return any(map(_holds_null, value)) if isinstance(value, list) else value is None
