"""Plans, and the templates that are all a plan may name."""

from typing import Annotated

from pydantic import AfterValidator, Field, StrictBool

from runner.formats.base import Positive, Record, Stored
from runner.formats.contract import LockOptions

MAX_AGENTS = 8
MAX_TASKS = 200
MAX_PROMPT_CHARACTERS = 20_000
MAX_ATTEMPTS = 10_000
MAX_NAME_BYTES = 48


def _name(value: str) -> str:
    if not (value[:1].isalnum() and all(each.isalnum() or each in "._-" for each in value)):
        raise ValueError("must start with a letter or digit, and hold only those and . _ -")
    if len(value.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"must be at most {MAX_NAME_BYTES} bytes long")
    return value


Name = Annotated[str, AfterValidator(_name)]
"""Safe as part of a file's name."""


class Template(LockOptions, Stored):
    """An approved agent: the options of `lock`."""


class PlanAgent(Record):
    id: Name
    """The name under which reports show it."""
    template: str
    """The name of a file in the templates folder, without `.toml`."""
    prompt: Annotated[str, Field(strict=True, max_length=MAX_PROMPT_CHARACTERS)] | None = None
    """Added to each task's prompt as it is."""
    retired: StrictBool = False
    """It keeps the runs that it has made in the sweep, and makes no more."""


class Plan(Stored):
    """Every agent tries every task `attempts` times."""

    tasks: list[str] = Field(min_length=1)
    """Task folders or globs of them, relative to the plan, or names of bundled tasks."""
    attempts: Annotated[Positive, Field(le=MAX_ATTEMPTS)] = 1
    replacements: Annotated[int, Field(ge=0, le=MAX_ATTEMPTS, strict=True)] = 0
    """How many attempts, in the whole sweep, may be made again after a stop that was not the agent's fault."""
    agents: list[PlanAgent] = Field(min_length=1)
