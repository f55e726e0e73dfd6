"""What `compare` returns, and how it meets its caller on the way."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from pydantic import Field

from runner.evidence.events import Observer
from runner.formats.base import Record, Stored
from runner.formats.mining import Mined
from runner.reports.model import Decision, Report
from runner.sweeps.commands import Preview
from runner.sweeps.progress import Summary
from runner.sweeps.session import SweepFrontend


class NewCommit(Record):
    commit: str
    subject: str


class WrittenPrompts(Record):
    """What the writer has done so far. It is paid for while tasks are mined, before any attempt is agreed to."""

    tasks: int
    kept_plain: int
    cost_usd: float | None
    """None if the price is unknown."""


class Compared(Stored):
    out: str
    plan: Preview
    """With `most_tasks`, it lists the tasks that are mined so far, and its worst cases are those of that many."""
    most_tasks: int | None = None
    """Set when it goes on until it is decided."""
    writing: WrittenPrompts | None = None
    warnings: list[str]
    new_commits: list[NewCommit] = Field(default_factory=list)
    """Those that are newer than the comparison's tasks, and might give further ones."""
    summary: Summary | None = None
    """None until it is dispatched."""
    html: str | None = None
    report: Report | None = None


class CompareFrontend(SweepFrontend):
    """This one, for the API, shows nothing and agrees to nothing."""

    def __init__(self, observer: Observer = lambda event: None) -> None:
        super().__init__(observer)
        self.warnings: list[str] = []

    def step(self, words: str) -> None:
        """Hear what is being done."""

    def warn(self, warning: str) -> None:
        """Hear a warning as soon as it is known."""
        self.warnings.append(warning)

    async def mine(self, mine: Callable[..., Awaitable[Mined]], folder: Path) -> Mined:
        """Call `mine`, which takes the keywords `observer` and `on_step` of `freezing.mine.mine`."""
        return await mine()

    def show_preview(self, compared: Compared) -> None:
        """Hear what would be run."""

    def agrees(self) -> bool:
        """Whether to run it, where the options do not say so."""
        return False

    def show_standing(self, decision: Decision, tasks: int) -> None:
        """Hear the decision after so many tasks."""
        self.observer({"event": "standing", **decision.model_dump(mode="json"), "tasks": tasks})
