"""For `check`: finds why an MCP server that the contract places gave the model no tool."""

import dataclasses
import json
import string
from typing import TYPE_CHECKING

from runner.attempt.state import Attempt
from runner.errors import Stop
from runner.formats.lenient import mapping
from runner.host.output import log_tail
from runner.workspaces.workspace import Workspace

if TYPE_CHECKING:
    from runner.gateway.placed_items import PlacedItem

_START_SECONDS = 60
_GREETING = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "replay", "version": "1"},
    },
}
_CLIENT = """
import subprocess, sys
try:
    server = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    server.stdin.write(sys.argv[1].encode() + b"\\n")
except OSError as error:
    sys.exit(str(error))
sys.exit(not any(b'"result"' in line for line in server.stdout))
"""
"""Exits with 0 once the server answers. It keeps the server's input open, since many end as soon as that closes."""


async def explain_absent_server(attempt: Attempt, workspace: Workspace, server: "PlacedItem") -> str:
    """A warning about a server that starts by itself in the agent's sandbox. Raises Stop for one that does not."""
    settings, agent = server.settings, attempt.contract.agent
    which = f"The {server.use.title} in {server.use.file}"
    if not (command := settings.get("command")):
        raise Stop(
            "agent-launch-failed",
            f"{which} is at a URL, and the sandbox has no network.",
            "Give it a `command`, or take it out.",
        )
    own = mapping(settings.get("env") or settings.get("environment"))
    launch = workspace.launch(
        [], _START_SECONDS, agent.env | {name: str(value) for name, value in own.items()}
    )
    words = [*_as_list(command), *_as_list(settings.get("args", []))]
    argv = [string.Template(str(word)).safe_substitute(launch.env) for word in words]
    launch = dataclasses.replace(
        launch,
        argv=[str(workspace.inputs / "bin/python3"), "-I", "-c", _CLIENT, json.dumps(_GREETING), *argv],
        cwd=workspace.tree.path,
    )
    exited = await workspace.run(launch, attempt.out / "mcp")
    if exited.exit_code or exited.limit:
        how = f"gives no answer in {_START_SECONDS} s" if exited.limit else "fails to start"
        raise Stop(
            "agent-launch-failed",
            f"{which} {how}, so the agent would run without it.\n{log_tail(attempt.out / 'mcp', 5)}\n",
            "It runs in the sandbox, with no network. Pin its program with --tool, and place its files with --file.",
        )
    return (
        f"{which} starts, but {agent.name} offered none of its tools in its first request. "
        "The agent may not read that file, or not wait for the server."
    )


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
