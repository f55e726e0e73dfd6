"""The commands that make contracts."""

from dataclasses import dataclass
from typing import Annotated

from runner.agents import AGENTS
from runner.attempt.use_cases import lock
from runner.cli.options import Json, SharedLoopback, TaskArgument, flag, option
from runner.cli.views.tasks import show_contract
from runner.errors import BadInput
from runner.formats.contract import LockOptions
from runner.formats.loading import parse_json, user_path, validate
from runner.providers import PROVIDERS


@dataclass(frozen=True)
class LockFlags:
    """`LockOptions`, as they are typed."""

    agent: Annotated[str, option("NAME", f"One of {', '.join(AGENTS)}.")]
    agent_option: Annotated[list[str] | None, option("KEY=VALUE", "A setting of the agent's own.")] = None
    file: Annotated[
        list[str] | None,
        option("DEST=SOURCE", "Place it in the workspace, or under ~/. No source hides DEST."),
    ] = None
    agent_arg: Annotated[list[str] | None, option("ARG", "Add to the agent's command line.")] = None
    env: Annotated[list[str] | None, option("KEY=VALUE", "Set a variable for the agent.")] = None
    command: Annotated[str | None, option("CMD", "The shell command of `--agent command`.")] = None
    model: Annotated[str | None, option("NAME", "[default: qwen3:8b, if the agent needs one]")] = None
    model_url: Annotated[str | None, option("URL", "The server's root. [default: local Ollama]")] = None
    provider: Annotated[str | None, option("KIND", f"One of {', '.join(PROVIDERS)}.")] = None
    api_key_env: Annotated[str | None, option("NAME", "The variable with a hosted key.")] = None
    models_dir: Annotated[str | None, option("DIR", "Ollama's models folder.")] = None
    context_length: Annotated[int | None, option("N", "The model's context, in tokens.")] = None
    parameter: Annotated[list[str] | None, option("KEY=VALUE", "Set on every request.")] = None
    stall_seconds: Annotated[int | None, option("N", "How long the server may be silent.")] = None
    retries: Annotated[
        int | None, option("N", "Of a request that the provider fails. [default: 7; Ollama 0]")
    ] = None
    retry_seconds: Annotated[
        int | None, option("N", "The time for retries in one attempt. [default: 900]")
    ] = None
    price: Annotated[
        list[str] | None, option("KIND=D", "Dollars per million tokens: input, output, cache_read...")
    ] = None
    unlisted_model: Annotated[
        bool, flag("The provider serves the name, but does not list it.", "--unlisted-model")
    ] = False
    interceptor: Annotated[
        list[str] | None, option("FILE:NAME", "Put agent-hooks policy code in the gateway's path.")
    ] = None
    tool: Annotated[list[str] | None, option("NAME", "Pin a program for the agent to run.")] = None
    timeout_seconds: Annotated[int, option("N", "The agent's time.")] = 1800
    max_requests: Annotated[int, option("N", "Its budget of model requests.")] = 200
    max_tokens: Annotated[int | None, option("N", "Its budget of tokens.")] = None
    max_tool_calls: Annotated[int | None, option("N", "Its budget of tool calls.")] = None
    max_cost: Annotated[float | None, option("D", "Its budget in dollars.")] = None
    limit: Annotated[list[str] | None, option("KEY=N", "Such as memory_mb=2048.")] = None
    attempts: Annotated[int, option("N", "How many authoritative runs it allows.")] = 1
    require_evidence: Annotated[bool, flag("Making no claim fails.", "--require-evidence")] = False
    pin_launcher: Annotated[bool, flag("Pin the program that starts replay.", "--pin-launcher")] = False
    candidate_profile: Annotated[str | None, option("FILE", "In place of the shipped one.")] = None
    verify_profile: Annotated[str | None, option("FILE", "In place of the shipped one.")] = None
    require_capability: Annotated[list[str] | None, option("NAME", "Of the sandbox.")] = None
    accept_shared_loopback: SharedLoopback = False
    accept_leak: Annotated[
        bool, flag("Lock though the agent could read a copy of the fix.", "--accept-leak")
    ] = False

    def options(self) -> LockOptions:
        given = {
            name: value
            for name, value in vars(self).items()
            if name in LockOptions.model_fields and value is not None
        }
        tables = {"agent_options": self.agent_option, "parameters": self.parameter, "limits": self.limit}
        given |= {name: _pairs(words) for name, words in tables.items()}
        given |= {
            "files": _text_pairs(self.file),
            "env": _text_pairs(self.env),
            "agent_args": self.agent_arg or [],
            "interceptors": self.interceptor or [],
        }
        if self.price:
            given["prices"] = {kind: _dollars(text) for kind, text in _text_pairs(self.price).items()}
        return validate(LockOptions, given, "the options")


async def lock_command(
    task: TaskArgument,
    out: Annotated[str, option("CONTRACT", "The new file to write.")],
    flags: LockFlags,
    as_json: Json = False,
) -> None:
    path = user_path(out)
    show_contract(await lock(task, flags.options(), path), path, as_json)


def _pairs(words: list[str] | None) -> dict[str, object]:
    """Each value is read as JSON if it is JSON, and is otherwise a string."""
    pairs: dict[str, object] = {}
    for key, value in map(_pair, words or []):
        try:
            pairs[key] = parse_json(value, key)
        except BadInput:
            pairs[key] = value
    return pairs


def _text_pairs(words: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for key, value in map(_pair, words or []):
        if pairs.setdefault(key, value) != value:
            raise BadInput(f"{key!r} is given twice.")
    return pairs


def _pair(word: str) -> tuple[str, str]:
    key, sign, value = word.partition("=")
    if not sign:
        raise BadInput(f"{word!r} is not of the form KEY=VALUE.")
    return key, value


def _dollars(text: str) -> float:
    try:
        return float(text.strip().removeprefix("$"))
    except ValueError:
        raise BadInput(
            f"{text!r} is not a price; expected dollars per million tokens, such as 2.50."
        ) from None
