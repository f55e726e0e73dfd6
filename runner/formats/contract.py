"""Contracts, and the options from which `lock` makes one."""

import base64
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field, JsonValue

from runner.formats.base import Positive, Record, Sha256, Stored, digest_of
from runner.formats.model import Budgets, ModelOptions, ModelPin
from runner.formats.prices import CostLimit
from runner.formats.profile import Limits, Profile

HOME = "~/"
"""Begins the path of a file in the agent's home. Any other path is in the workspace."""

MAX_INTERCEPTORS = 8
Point = Literal["agent_startup", "input", "pre_model_call", "post_model_call", "output", "agent_shutdown"]
POINTS: tuple[Point, ...] = get_args(Point)
"""Those of agent-hooks that the gateway emits."""
ANSWER_POINTS = frozenset({"post_model_call", "output"})


def _place(value: str) -> str:
    parts = value.removeprefix(HOME).split("/")
    if {"", ".", "..", "~"} & set(parts) or not value.isprintable():
        raise ValueError(f"must be a path inside the workspace, or under {HOME}")
    if ".git" in map(str.lower, parts):
        raise ValueError("must not be in .git")
    if len(value.encode()) > 512 or any(len(part.encode()) > 255 for part in parts):
        raise ValueError("is too long")
    return value


def _base64(value: str) -> str:
    base64.b64decode(value, validate=True)
    return value


def _argument(value: str) -> str:
    if "\0" in value or value.encode(errors="replace").decode() != value:
        raise ValueError("must be UTF-8 with no NUL")
    return value


Place = Annotated[str, AfterValidator(_place)]
Argument = Annotated[str, Field(max_length=30_000), AfterValidator(_argument)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class LockOptions(ModelOptions):
    """Everything that `lock` takes but the task."""

    agent: str
    command: str | None = None
    agent_options: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings that the agent defines for itself."""
    files: dict[str, str] = Field(default_factory=dict)
    """The file or folder to place at each path. An empty source hides what the repository has there."""
    agent_args: list[Argument] = Field(default_factory=list)
    env: dict[Variable, Argument] = Field(default_factory=dict)
    interceptors: Annotated[list[str], Field(max_length=MAX_INTERCEPTORS)] = Field(default_factory=list)
    """Each is `FILE:NAME`. They see what passes the gateway, in this order."""
    tool: list[str] = Field(default_factory=list)
    """Programs to pin, which the agent may then run."""
    timeout_seconds: Positive = 1800
    max_requests: Positive = 200
    max_tokens: Positive | None = None
    max_tool_calls: Positive | None = None
    max_cost: CostLimit | None = None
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


class PlacedFile(Record):
    text: str = ""
    base64: Annotated[str, AfterValidator(_base64)] | None = None
    """In place of `text`, for content that is not UTF-8."""
    executable: bool = False

    @property
    def data(self) -> bytes:
        return self.text.encode() if self.base64 is None else base64.b64decode(self.base64)


class AgentPin(Record):
    name: str
    command: str | None = None
    options: dict[str, JsonValue] = Field(default_factory=dict)
    label: str | None = None
    """The agent's id in a plan, under which reports show it."""
    prompt: str | None = None
    """Added to the task's prompt as it is."""
    args: list[Argument] = Field(default_factory=list)
    env: dict[Variable, Argument] = Field(default_factory=dict)
    tools: list[str] = Field(default_factory=list)
    """The keys of the contract's `tools` that were named for the agent."""
    flags: list[str] = Field(default_factory=list)
    """How the runner starts it: the command line, variables and settings files. Empty if that is not pinned."""
    hidden: list[Place] = Field(default_factory=list)
    """Files and folders of the repository that its workspace lacks."""
    files: dict[Place, PlacedFile] = Field(default_factory=dict)


class InterceptorPin(Record):
    """Policy code in the gateway's path. It runs outside the sandbox."""

    file: str
    """The name of the file that it was read from."""
    name: str
    code: str
    points: Annotated[list[Point], Field(min_length=1)] = Field(default_factory=lambda: list(POINTS))
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 5

    @property
    def needs_answers(self) -> bool:
        return not ANSWER_POINTS.isdisjoint(self.points)

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"


class WrapperPin(Record):
    """What the runner adds to a task's prompt."""

    text: str
    wording: Sha256
    """The digest of its sentences, before a task's paths and command are put in."""


class Profiles(Record):
    candidate: Profile
    verify: Profile


class Contract(Stored):
    """Everything that one run may depend on."""

    protocol: int
    attempts: Positive = 1
    """The highest number of an attempt."""
    first_attempt: Positive = 1
    """Above 1 for the attempts that a sweep gained later."""
    replacement: Annotated[int, Field(ge=0)] = 0
    """Above 0 if its attempts replace stopped ones, of the same contract with the number before."""
    require_evidence: bool = False
    capabilities: list[str] = Field(default_factory=list)
    """What the sandbox back end must offer."""
    accepted_leaks: list[str] = Field(default_factory=list)
    """Copies of the fix that this agent can read, beyond those that the task records."""
    task: TaskPin
    agent: AgentPin
    wrapper: WrapperPin | None = None
    model: ModelPin | None = None
    interceptors: Annotated[list[InterceptorPin], Field(max_length=MAX_INTERCEPTORS)] = Field(
        default_factory=list
    )
    budgets: Budgets = Field(default_factory=Budgets)
    limits: Limits = Field(default_factory=Limits)
    interpreter: ToolPin
    launcher: ToolPin | None = None
    tools: dict[str, ToolPin]
    profiles: Profiles

    @property
    def digest(self) -> str:
        return digest_of(self)
