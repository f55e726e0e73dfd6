"""`replay.toml`: the options with which a repository's commits become tasks."""

from typing import Annotated

from pydantic import field_validator

from runner.formats.base import Stored
from runner.formats.options import Flag
from runner.formats.task import Relative
from runner.formats.task_options import CheckOptions, ScopeOptions, SelectionOptions, TaskOptions

SETTINGS = "replay.toml"


class Settings(TaskOptions, ScopeOptions, CheckOptions, SelectionOptions, Stored):
    """Each key is the option of `mine` of that name. One that is given on the command line wins."""

    prompts: Annotated[Relative | None, Flag("FILE", "A file of prompts, relative to this one.")] = None

    @field_validator("tools", "python")
    @classmethod
    def _names_only(cls, value: str | list[str]) -> str | list[str]:
        names = [value] if isinstance(value, str) else value
        if any("/" in name or name.startswith("~") for name in names):
            raise ValueError("must not be a path, since a repository may not choose what is read outside it")
        return value
