from typing import Annotated

import typer

from runner.cli.frame import Json, command, run_cancellable
from runner.cli.options import SharedLoopback, TaskArgument
from runner.errors import BadInput

_AGENTS = "codex, claude-code, mini-swe-agent, command or reference."


@command("lock")
def lock(
    task: TaskArgument,
    agent: Annotated[str, typer.Option(metavar="NAME", help=_AGENTS)],
    out: Annotated[str, typer.Option(metavar="CONTRACT", help="The new file to write.")],
    command: Annotated[
        str | None, typer.Option(metavar="CMD", help="The shell command of `--agent command`.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: qwen3:8b, if the agent needs one]")
    ] = None,
    model_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The server's root. [default: local Ollama]")
    ] = None,
    provider: Annotated[str | None, typer.Option(metavar="KIND", help="ollama or hosted.")] = None,
    api_key_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable with a hosted key.")
    ] = None,
    models_dir: Annotated[str | None, typer.Option(metavar="DIR", help="Ollama's models folder.")] = None,
    context_length: Annotated[
        int | None, typer.Option(metavar="N", help="The model's context, in tokens.")
    ] = None,
    parameter: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Set on every request.")
    ] = None,
    stall_seconds: Annotated[
        int | None, typer.Option(metavar="N", help="How long the server may be silent.")
    ] = None,
    tool: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Pin a program for the agent to run.")
    ] = None,
    timeout_seconds: Annotated[int, typer.Option(metavar="N", help="The agent's time.")] = 1800,
    max_requests: Annotated[int, typer.Option(metavar="N", help="Its budget of model requests.")] = 200,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", help="Its budget of tokens.")] = None,
    max_tool_calls: Annotated[int | None, typer.Option(metavar="N", help="Its budget of tool calls.")] = None,
    limit: Annotated[list[str] | None, typer.Option(metavar="KEY=N", help="Such as memory_mb=2048.")] = None,
    attempts: Annotated[int, typer.Option(metavar="N", help="How many authoritative runs it allows.")] = 1,
    require_evidence: Annotated[
        bool, typer.Option("--require-evidence", help="Making no claim fails.")
    ] = False,
    pin_launcher: Annotated[
        bool, typer.Option("--pin-launcher", help="Pin the program that starts replay.")
    ] = False,
    candidate_profile: Annotated[
        str | None, typer.Option(metavar="FILE", help="In place of the shipped one.")
    ] = None,
    verify_profile: Annotated[
        str | None, typer.Option(metavar="FILE", help="In place of the shipped one.")
    ] = None,
    require_capability: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Of the sandbox.")
    ] = None,
    accept_shared_loopback: SharedLoopback = False,
    accept_leak: Annotated[
        bool, typer.Option("--accept-leak", help="Lock though the agent could read a copy of the fix.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Pin a task, an agent, a model and the tools in a contract."""
    given = dict(locals())

    from runner.attempt.locking import lock_contract, write_contract
    from runner.cli.views.tasks import show_contract
    from runner.formats.contract import LockOptions
    from runner.formats.loading import user_path, validate
    from runner.freezing.bundled import open_task
    from runner.host.files import require_new

    chosen = {
        name: value for name, value in given.items() if name in LockOptions.model_fields and value is not None
    }
    options = validate(
        LockOptions, chosen | {"parameters": _pairs(parameter), "limits": _pairs(limit)}, "the options"
    )
    require_new(path := user_path(out))
    opened = run_cancellable(lambda: open_task(task))
    contract = run_cancellable(lambda: lock_contract(opened, options))
    write_contract(contract, path)
    show_contract(contract, path, as_json)


def _pairs(words: list[str] | None) -> dict[str, object]:
    """Each value is read as JSON if it is JSON, and is otherwise a string."""
    from runner.formats.loading import parse_json

    pairs: dict[str, object] = {}
    for word in words or []:
        key, sign, value = word.partition("=")
        if not sign:
            raise BadInput(f"{word!r} is not of the form KEY=VALUE.")
        try:
            pairs[key] = parse_json(value, key)
        except BadInput:
            pairs[key] = value
    return pairs
