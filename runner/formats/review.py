"""What the review of a task found. It bears on no verdict, and no agent sees it."""

from typing import Literal, get_args

from pydantic import Field

from runner.formats.base import Record

ConcernCode = Literal["unstated-name", "unstated-text", "weak-tests", "prompt-gives-fix", "vague-prompt"]
CONCERN_CODES: tuple[ConcernCode, ...] = get_args(ConcernCode)


class Concern(Record):
    code: ConcernCode
    message: str
    """The evidence. It may quote the fix and the hidden tests."""


class Dismissal(Concern):
    reason: str


class Review(Record):
    concerns: list[Concern] = Field(default_factory=list)
    """Those that stand. A task that has one is doubtful."""
    dismissed: list[Dismissal] = Field(default_factory=list)
    not_tried: list[str] = Field(default_factory=list)


class TaskSummary(Record):
    """What a report says of a task. It holds no evidence, since runs are shared more widely than tasks."""

    title: str = ""
    date: str | None = None
    """When the commit or the instance was made, as its source wrote it."""
    concerns: list[ConcernCode] | None = None
    """None for a task that was never reviewed."""
