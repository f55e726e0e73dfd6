"""What the review of a task found. It bears on no verdict, and no agent sees it."""

from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import Field

from runner.formats.base import Record
from runner.formats.model import Usage

ConcernCode = Literal[
    "unstated-name",
    "unstated-text",
    "unstated-value",
    "unstated-behaviour",
    "weak-tests",
    "prompt-gives-fix",
    "vague-prompt",
    "unfinished-suite",
]
CONCERN_CODES: tuple[ConcernCode, ...] = get_args(ConcernCode)
UNFINISHED_SUITE: ConcernCode = "unfinished-suite"
NO_TEST_RUN = "Any change to the reference: no test was run."


def is_unfair(codes: Iterable[ConcernCode] | None) -> bool:
    """Whether these concerns fault the prompt: it asks for less than the tests do, or gives the fix away."""
    return any(code not in ("weak-tests", UNFINISHED_SUITE) for code in codes or ())


class Concern(Record):
    code: ConcernCode
    message: str
    """The evidence. It may quote the fix and the hidden tests."""
    mended: bool = False
    """Whether the prompt was given what it lacked."""


class Dismissal(Concern):
    reason: str


class MutationResult(Record):
    """A run of the tests with one name, text or limit of the fix changed, or one part left out. It fits any prompt."""

    code: ConcernCode
    value: str
    failing: str | None = None
    """A test that needs the name, wording or limit."""
    tests: list[str] = Field(default_factory=list)
    """All the tests that need the part."""


class Writing(Record):
    """What came of asking a model for the prompt."""

    model: str
    usage: Usage = Field(default_factory=Usage)
    failure: str = ""
    """Why the task kept the prompt that it had. It may quote the fix."""

    @property
    def cost_usd(self) -> float | None:
        """The cost, estimated where the server gave no counts. None if the price is unknown."""
        return self.usage.estimated_cost_usd if self.usage.cost_usd is None else self.usage.cost_usd


class Fairness(Record):
    concerns: list[Concern] = Field(default_factory=list)
    dismissed: list[Dismissal] = Field(default_factory=list)
    not_tried: list[str] = Field(default_factory=list)
    added: str = ""
    """What mending put at the end of the prompt."""
    rewritten_by: str | None = None
    """The model that wrote the prompt."""
    writing: Writing | None = None
    trials: list[MutationResult] = Field(default_factory=list)
    failures: dict[str, str] = Field(default_factory=dict)
    """What the fail-to-pass tests say on the base, by their ids."""
    not_run: list[str] = Field(default_factory=list)
    """The part of `not_tried` that only another run of the tests can change."""
    seconds: float = 0.0

    @property
    def standing(self) -> list[ConcernCode]:
        """The codes of the concerns that are not mended. A task that has one is doubtful."""
        return list(dict.fromkeys(concern.code for concern in self.concerns if not concern.mended))


class TaskSummary(Record):
    """What a report says of a task. It holds no evidence, since runs are shared more widely than tasks."""

    title: str = ""
    date: str | None = None
    """When the commit or the instance was made, as its source wrote it."""
    concerns: list[ConcernCode] | None = None
    """Those that stand. None for a task that was never reviewed."""
    repository: str | None = None
    writer: str | None = None
    """The model that wrote its prompt."""
