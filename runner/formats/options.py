"""How an option is declared: once, as a field of a record, with its type, bounds, default and help.

    repeat: Annotated[Positive, Flag("N", "Runs before and after the fix.")] = 3

The command line makes `--repeat N` of that, the API takes `repeat=`, and a file takes the key `repeat`. All of them
go through `validate`, so they refuse the same values in the same words.
"""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, Field, GetJsonSchemaHandler
from pydantic.fields import FieldInfo

from runner.errors import BadInput
from runner.formats.base import Positive, Record
from runner.formats.loading import parse_json, validate

OptionsT = TypeVar("OptionsT", bound="Options")


@dataclass(frozen=True)
class Flag:
    """How a field is typed on the command line, and what the help says of it."""

    metavar: str
    """Empty for a switch."""
    help: str
    name: str = ""
    """The flag, where it is not the field's name with `-` for `_`."""
    default: str = ""
    """The default in words, where it is worked out later."""
    read: Callable[[Path], object] | None = None
    """Set where the command line names a file and the API takes its content."""
    pairs: Callable[[str], object] | None = None
    """Set for a table that is typed as repeated KEY=VALUE. It reads one VALUE."""
    has_opposite: bool = False
    """Set for a switch that is spelled `--no-NAME` too, whatever its default."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {**handler(schema), "description": self.help}


def switch(text: str) -> Flag:
    """A flag that takes no value. One that is on by default also gets the spelling `--no-NAME`."""
    return Flag("", text)


def flag_of(info: FieldInfo) -> Flag:
    return next(each for each in reversed(info.metadata) if isinstance(each, Flag))


class Options(Record):
    """The options of a command, or a part that several commands share. Each field has a `Flag`."""

    @classmethod
    def of(cls, given: Mapping[str, object]) -> Self:
        """The record for a caller's flags or keywords, of which one that is None counts as not given."""
        known = cls.model_fields
        values = {name: value for name, value in given.items() if value is not None or name not in known}
        return validate(cls, values, "the options")

    @classmethod
    def flag_name(cls, name: str) -> str:
        """How a field is typed on the command line."""
        return flag_of(cls.model_fields[name]).name or f"--{name.replace('_', '-')}"

    def given(self) -> dict[str, Any]:
        """The options that the caller set, including those set to their default."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def to(self, kind: type[OptionsT], **changes: object) -> OptionsT:
        """A record of another class, with the given options that both classes have, and with some changed."""
        shared = {name: value for name, value in self.given().items() if name in kind.model_fields}
        return kind.of(shared | changes)


def json_or_text(text: str) -> object:
    """The value that the text spells in JSON, or else the text itself."""
    try:
        return parse_json(text, "the value")
    except BadInput:
        return text


def _day(value: object) -> str:
    try:
        return datetime.date.fromisoformat(str(value).strip()).isoformat()
    except ValueError:
        raise ValueError(f"must be a date such as 2021-03-31, not {str(value)[:40]!r}") from None


Day = Annotated[str, BeforeValidator(_day)]
"""A date or its text, kept as YYYY-MM-DD."""
Count = Annotated[int, Field(ge=0, strict=True)]
Jobs = Annotated[Positive | None, Flag("N", "How many run at once.", default="the cores, at most 4")]
SHARED_LOOPBACK = switch("On macOS, let tests that need a port use this machine's loopback.")
SharedLoopback = Annotated[bool, SHARED_LOOPBACK]


class JobsOptions(Options):
    jobs: Jobs = None
