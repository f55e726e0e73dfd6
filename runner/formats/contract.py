"""Contracts, and the options from which `lock` makes one."""

from pydantic import Field, JsonValue

from runner.formats.base import Positive, Record, Sha256, Stored, digest_of
from runner.formats.model import Budgets, ModelOptions, ModelPin
from runner.formats.profile import Limits, Profile


class LockOptions(ModelOptions):
    """Everything that `lock` takes but the task."""

    agent: str
    command: str | None = None
    agent_options: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings that the agent defines for itself."""
    tool: list[str] = Field(default_factory=list)
    """Programs to pin, which the agent may then run."""
    timeout_seconds: Positive = 1800
    max_requests: Positive = 200
    max_tokens: Positive | None = None
    max_tool_calls: Positive | None = None
    attempts: Positive = 1
    require_evidence: bool = False
    pin_launcher: bool = False
    """Also pin the program that started `replay`."""
    candidate_profile: str | None = None
    verify_profile: str | None = None
    require_capability: list[str] = Field(default_factory=list)
    accept_shared_loopback: bool = False
    accept_leak: bool = False
    """Lock though the agent's tools or this machine's libraries hold a copy of the fix."""
    limits: Limits = Field(default_factory=Limits)


class ToolPin(Record):
    """A real program. It is matched by version and hash; the path is where `lock` found it."""

    path: str
    version: str
    sha256: Sha256


class TaskPin(Record):
    name: str
    path: str
    digest: Sha256
    scorer_digest: Sha256
    environment_digest: Sha256


class AgentPin(Record):
    name: str
    command: str | None = None
    options: dict[str, JsonValue] = Field(default_factory=dict)
    label: str | None = None
    """The agent's id in a plan, under which reports show it."""
    prompt: str | None = None
    """Added to the task's prompt as it is."""


class Profiles(Record):
    candidate: Profile
    verify: Profile


class Contract(Stored):
    """Everything that one run may depend on."""

    protocol: int
    attempts: Positive = 1
    require_evidence: bool = False
    capabilities: list[str] = Field(default_factory=list)
    """What the sandbox back end must offer."""
    accepted_leaks: list[str] = Field(default_factory=list)
    """Copies of the fix that this agent can read, beyond those that the task records."""
    task: TaskPin
    agent: AgentPin
    model: ModelPin | None = None
    budgets: Budgets = Field(default_factory=Budgets)
    limits: Limits = Field(default_factory=Limits)
    interpreter: ToolPin
    launcher: ToolPin | None = None
    tools: dict[str, ToolPin]
    profiles: Profiles

    @property
    def digest(self) -> str:
        return digest_of(self)
