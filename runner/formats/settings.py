"""`replay.toml`: the options with which a repository's commits become tasks."""

import datetime
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from runner.formats.base import Positive, Stored
from runner.formats.task import Relative

SETTINGS = "replay.toml"


def _name(value: str) -> str:
    if "/" in value or value.startswith("~"):
        raise ValueError("must not be a path, since a repository may not choose what is read outside it")
    return value


def _day(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime.date) else value


_Program = Annotated[str, AfterValidator(_name)]


class Settings(Stored):
    """Each key is the option of `mine` of that name. One that is given on the command line wins."""

    limit: Positive | None = None
    revisions: list[str] | None = None
    commits: list[str] | None = None
    setup: str | None = None
    test: str | None = None
    allow: list[str] | None = None
    protect: list[str] | None = None
    test_paths: list[str] | None = None
    tools: list[_Program] | None = None
    subdir: str | None = None
    local_ports: StrictBool | None = None
    test_timeout_seconds: Positive | None = None
    repeat: Positive | None = None
    accept_leak: StrictBool | None = None
    python: _Program | None = None
    as_of: Annotated[str | None, BeforeValidator(_day)] = None
    whole_suite: StrictBool | None = None
    review: StrictBool | None = None
    review_seconds: Annotated[int, Field(ge=0, strict=True)] | None = None
    mend: StrictBool | None = None
    prompts: Relative | None = None
    """A file in the repository, relative to this one."""
