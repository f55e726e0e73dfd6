"""How a run's spending is known outside it while it runs, so that a cap holds and a crash loses none of it."""

from pathlib import Path
from typing import Protocol

from runner.errors import Stop
from runner.formats.loading import dump_json, load_json
from runner.formats.model import Usage
from runner.host.files import write_atomic

CAP_STOP = "sweep-cap"


class Account(Protocol):
    """Follows the model requests of one run."""

    async def admit(self) -> None:
        """Return if another request may be forwarded, and otherwise raise Stop."""

    def record(self, usage: Usage) -> None:
        """Take note of all that the run has used so far."""


def cap_reached() -> Stop:
    return Stop(
        "sweep-cap",
        "The sweep reached its --max-cost before this attempt ended.",
        "Raise the cap and resume: the attempt is then made again.",
    )


def known_cost(usage: Usage) -> float | None:
    """The cost in dollars, or its estimate where the exact cost is unknown."""
    return usage.estimated_cost_usd if usage.cost_usd is None else usage.cost_usd


def note_usage(run: Path, usage: Usage) -> None:
    """Keep the usage of a run on another machine beside its future folder, in case it never comes back."""
    write_atomic(_note(run), dump_json(usage))


def noted_usage(run: Path) -> Usage | None:
    return load_json(Usage, _note(run)) if _note(run).exists() else None


def forget_usage(run: Path) -> None:
    _note(run).unlink(missing_ok=True)


def _note(run: Path) -> Path:
    return run.with_name(f".{run.name}.usage.json")
