"""What every step of freezing is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from runner.ecosystems.base import Failure
from runner.formats.task_options import FreezeOptions
from runner.host.programs import default_jobs
from runner.host.waiting import Progress


class FoundSetup(NamedTuple):
    """Where the search for an environment ended."""

    failures: Sequence[Failure]
    """Those that led there from the first set-up."""
    failing: set[str]
    """The tests that failed with the fix even so."""


@dataclass(frozen=True)
class Neighbours:
    """What the other commits of one `mine` have shown, by a project's folder and a command. Freezing adds to it."""

    slow_suites: set[tuple[str, str]] = field(default_factory=set)
    setups: dict[tuple[str, str], FoundSetup] = field(default_factory=dict)


@dataclass(frozen=True)
class Preset:
    """What the runner's own callers know of a task beforehand. No user sets these."""

    name: str | None = None
    bundled: bool = False
    test_files: Sequence[str] | None = None
    """Require only the tests of these files and of the changed ones, where the runner can choose files."""
    published_prompt: bool = False
    """The prompt is not ours to change, so one that quotes the fix is recorded as a leak and not refused."""
    neighbours: Neighbours | None = None


NO_PRESET = Preset()


@dataclass(frozen=True)
class FreezeContext:
    options: FreezeOptions
    preset: Preset
    progress: Progress
    work: Path
    """A scratch folder."""
    folder: Path
    """Where the task is written. It gets its final name only when it is whole."""

    @property
    def neighbours(self) -> Neighbours:
        return self.preset.neighbours or Neighbours()

    @property
    def cores(self) -> int:
        """How many runs of the tests may go on at once."""
        return self.options.jobs or default_jobs()
