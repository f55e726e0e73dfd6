"""Pins a model, and checks that it is still the same before and after a run."""

import json
import re
from pathlib import Path

import anyio.to_thread

from runner.errors import BadInput, Stop
from runner.formats.loading import user_path
from runner.formats.model import DEFAULT_MODEL_URL, ModelOptions, ModelPin
from runner.providers.client import api_key, is_loopback, server_root
from runner.providers.ollama_api import Served, observe, raise_context
from runner.providers.ollama_files import hash_files, listed_files, usual_folders

OPENING_TOKENS = {"codex": 5000, "claude-code": 1200, "mini-swe-agent": 1200}
"""Roughly what each agent sends before the model has said anything."""

_NOT_PARAMETERS = frozenset(
    {"model", "messages", "input", "instructions", "system", "tools", "stream", "stream_options", "options"}
)


async def pin_model(options: ModelOptions) -> ModelPin:
    """The model as it is now, for a contract."""
    pin = _requested(options)
    if pin.provider == "hosted":
        return pin
    try:
        served = await observe(pin, load=True)
    except Stop as stop:
        raise BadInput(str(stop)) from None
    if pin.context_length and served.context_length not in (None, pin.context_length):
        raise BadInput(
            f"Ollama serves {pin.name} with a context of {served.context_length:,} tokens, not "
            f"{pin.context_length:,}, and an agent's request cannot change that. Start Ollama with "
            f"OLLAMA_CONTEXT_LENGTH={pin.context_length}, or set `PARAMETER num_ctx` in a Modelfile."
        )
    pin = _as_served(pin, served)
    pin.models_dir, pin.files = await _pin_files(pin, options.models_dir)
    return pin


async def check_model(pin: ModelPin) -> ModelPin:
    """The model as observed, which equals `pin`; or a stop that lists every difference."""
    if pin.provider == "hosted":
        api_key(pin)
        return pin
    found = _as_served(pin, await observe(pin, load=True))
    if pin.models_dir is not None:
        # On another machine the same files may lie in another folder.
        folders = [Path(pin.models_dir), *usual_folders()]
        folder = next((f for f in folders if listed_files(f, pin.name, pin.digest or "")), folders[0])
        found.models_dir, found.files = str(folder), await _hashed(folder, pin.files)
    _require_same(pin, found, "")
    return found


async def recheck_model(pin: ModelPin) -> None:
    """Stop if the server or the model's digest changed while the agent ran."""
    if pin.provider == "hosted":
        return
    # The loaded context is left out: any other client of the server can change it between two requests.
    served = await observe(pin, load=False)
    found = pin.model_copy(update={"server_version": served.version, "digest": served.digest})
    _require_same(pin, found, "After the agent ran, ")


def model_notes(pin: ModelPin) -> list[str]:
    notes = []
    if pin.provider == "hosted":
        notes.append(f"{pin.name} is a hosted model: its weights are not pinned, only its name and URL.")
    elif not pin.files:
        notes.append(
            f"The files of {pin.name} were not readable at `lock`: only its listed digest is pinned."
        )
    if pin.provider == "ollama" and pin.context_length is None:
        notes.append("The server did not tell its context length, so truncation could go unnoticed.")
    if pin.api_key_env and pin.url.startswith("http:") and not is_loopback(pin.url):
        notes.append(f"The key in ${pin.api_key_env} goes to {pin.url} unencrypted.")
    return notes


async def context_warning(pin: ModelPin, agent: str) -> str | None:
    """A warning when the agent's usual opening request would not fit, or would leave little room."""
    opening = OPENING_TOKENS.get(agent)
    if opening is None or pin.context_length is None or pin.context_length >= 1.5 * opening:
        return None
    effect = "expect the stop context-too-small" if pin.context_length < opening else "it will soon overflow"
    fix = raise_context(pin.name, opening) if pin.provider == "ollama" else "Choose a larger model."
    return (
        f"The context of {pin.name} is {pin.context_length:,} tokens, and {agent} opens with about "
        f"{opening:,}: {effect}. {fix}"
    )


def _requested(options: ModelOptions) -> ModelPin:
    name = options.model or ""
    if not name or not name.isprintable() or " " in name:
        raise BadInput(f"{name!r} is not a model's name.")
    if options.api_key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", options.api_key_env):
        # Not quoted, because it may be the key itself.
        raise BadInput(
            "--api-key-env takes a variable's name in capitals, such as OPENAI_API_KEY; not a key."
        )
    provider = options.provider or ("hosted" if options.api_key_env else "ollama")
    if provider == "hosted" and not options.model_url:
        raise BadInput("A hosted model needs --model-url, the root of its provider's API.")
    if provider == "hosted" and options.models_dir:
        raise BadInput("--models-dir is for Ollama; a hosted model has no files to pin.")
    _check_parameters(options)
    return ModelPin(
        name=name,
        url=server_root(options.model_url or DEFAULT_MODEL_URL),
        provider=provider,
        api_key_env=options.api_key_env,
        context_length=options.context_length,
        parameters=options.parameters,
        stall_seconds=options.stall_seconds,
    )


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


def _as_served(pin: ModelPin, served: Served) -> ModelPin:
    context = served.context_length or pin.context_length
    return pin.model_copy(
        update={"server_version": served.version, "digest": served.digest, "context_length": context}
    )


async def _pin_files(pin: ModelPin, named: str | None) -> tuple[str | None, dict[str, str]]:
    # This machine's usual folders say nothing about the files of a server on another.
    folders = [user_path(named)] if named else usual_folders() if is_loopback(pin.url) else []
    for folder in folders:
        if not (listed := listed_files(folder, pin.name, pin.digest or "")):
            continue
        found = await _hashed(folder, listed)
        if "unreadable" in found.values() and not named:
            continue
        if wrong := [name for name in listed if found[name] != listed[name]]:
            raise BadInput(
                f"{folder / wrong[0]} is {found[wrong[0]]}, but the manifest of {pin.name} lists "
                f"{listed[wrong[0]]}. Pull or create the model again."
            )
        return str(folder), found
    if named:
        raise BadInput(f"{folders[0]} holds no readable manifest of {pin.name} with the digest {pin.digest}.")
    return None, {}


async def _hashed(folder: Path, files: dict[str, str]) -> dict[str, str]:
    return await anyio.to_thread.run_sync(hash_files, folder, list(files), abandon_on_cancel=True)


def _require_same(pin: ModelPin, found: ModelPin, when: str) -> None:
    facts: list[tuple[str, object, object]] = [
        ("the version of Ollama", found.server_version, pin.server_version),
        (f"the digest of {pin.name}", found.digest, pin.digest),
        *((f"the model file {name}", found.files.get(name), digest) for name, digest in pin.files.items()),
    ]
    if pin.context_length is not None:
        facts.append(("the context length", found.context_length, pin.context_length))
    if wrong := [
        f"{what} is {seen}, the contract pins {pinned}" for what, seen, pinned in facts if seen != pinned
    ]:
        text = when + "; ".join(wrong)
        raise Stop(
            "model-identity-mismatch", f"{text[0].upper()}{text[1:]}.", "Restore it, or lock a new contract."
        )
