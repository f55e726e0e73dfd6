"""The seam between the supervisor and an agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from runner.formats.base import Record


@dataclass(frozen=True)
class ModelAccess:
    """How the agent reaches the pinned model: through the gateway alone."""

    name: str
    url: str
    token: str
    context_length: int | None


@dataclass(frozen=True)
class AgentContext:
    """What an agent is told. Every path is the same inside the sandbox and outside."""

    prompt: str
    prompt_file: Path
    evidence_file: Path
    workspace: Path
    home: Path
    python: Path
    """The runner's base interpreter, with the standard library only."""
    programs: Mapping[str, Path]
    """The real program of each pinned tool."""
    command: str | None
    options: Mapping[str, object]
    model: ModelAccess | None
    timeout_seconds: int
    reference_patch: bytes | None
    """Set for the `reference` agent alone."""


@dataclass(frozen=True)
class Invocation:
    """How to start an agent. The `REPLAY_*` variables, `HOME`, `TMPDIR` and `PATH` are already set."""

    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    stdin: bytes | None = None
    home_files: dict[str, str] = field(default_factory=dict)
    """Written under the private home before the start, by relative path."""
    preference_domain: str | None = None
    """A macOS preference domain that the program cannot start without reading."""


class Agent(Protocol):
    """Says how to start one agent. It starts no process and writes no file. A subclass gets these defaults."""

    tools: tuple[str, ...] = ()
    """The programs that it needs, by their names on `PATH`."""
    model_use: Literal["never", "optional", "required"] = "required"
    options: type[Record] = Record
    """What `--agent-option` may set. The contract pins each value that is given."""
    opening_tokens: int | None = None
    """Roughly what it sends before the model has said anything."""

    def invocation(self, context: AgentContext) -> Invocation: ...
