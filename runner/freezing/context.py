"""What every step of freezing is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.formats.task_options import FreezeOptions
from runner.host.programs import default_jobs
from runner.host.waiting import Progress


@dataclass(frozen=True)
class Preset:
    """What the runner's own callers know of a task beforehand. No user sets these."""

    name: str | None = None
    bundled: bool = False
    test_files: Sequence[str] | None = None
    """Require only the tests of these files and of the changed ones, where the runner can choose files."""
    published_prompt: bool = False
    """The prompt is not ours to change, so one that quotes the fix is recorded as a leak and not refused."""
    slow_suites: set[tuple[str, str]] | None = None
    """The folder and command of each suite that was too slow for a neighbouring commit. Freezing adds to it."""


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
    def cores(self) -> int:
        """How many runs of the tests may go on at once."""
        return self.options.jobs or default_jobs()
