"""Contracts, and the options from which `lock` makes one."""

import base64
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field, JsonValue

from runner.formats.base import Positive, Record, Sha256, Stored, digest_of
from runner.formats.model import Budgets, ModelOptions, ModelPin
from runner.formats.options import Flag, SharedLoopback, json_or_text, switch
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


class LockOptions(ModelOptions, Budgets):
    """Everything that `lock` takes but the task."""

    agent: Annotated[str, Flag("NAME", "The agent to run.")]
    command: Annotated[str | None, Flag("CMD", "The shell command of `--agent command`.")] = None
    agent_options: Annotated[
        dict[str, JsonValue],
        Flag("KEY=VALUE", "A setting of the agent's own.", "--agent-option", pairs=json_or_text),
    ] = {}
    files: Annotated[
        dict[str, str],
        Flag(
            "DEST=SOURCE",
            "Place it in the workspace, or under ~/. No source hides DEST.",
            "--file",
            pairs=str,
        ),
    ] = {}
    agent_args: Annotated[list[Argument], Flag("ARG", "Add to the agent's command line.", "--agent-arg")] = []
    env: Annotated[
        dict[Variable, Argument], Flag("KEY=VALUE", "Set a variable for the agent.", pairs=str)
    ] = {}
    interceptors: Annotated[
        list[str],
        Field(max_length=MAX_INTERCEPTORS),
        Flag("FILE:NAME", "Put agent-hooks policy code in the gateway's path.", "--interceptor"),
    ] = []
    tool: Annotated[list[str], Flag("NAME", "Pin a program for the agent to run.")] = []
    attempts: Annotated[Positive, Flag("N", "How many authoritative runs it allows.")] = 1
    require_evidence: Annotated[bool, switch("Making no claim fails.")] = False
    pin_launcher: Annotated[bool, switch("Pin the program that starts replay.")] = False
    candidate_profile: Annotated[str | None, Flag("FILE", "In place of the shipped one.")] = None
    verify_profile: Annotated[str | None, Flag("FILE", "In place of the shipped one.")] = None
    require_capability: Annotated[list[str], Flag("NAME", "Of the sandbox.")] = []
    accept_shared_loopback: SharedLoopback = False
    accept_leak: Annotated[bool, switch("Lock though the agent could read a copy of the fix.")] = False
    limits: Annotated[Limits, Flag("KEY=N", "Such as memory_mb=2048.", "--limit", pairs=json_or_text)] = (
        Field(default_factory=Limits)
    )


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
