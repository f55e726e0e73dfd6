"""Makes a command's flags from a record of options, and the record from what was typed."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from inspect import Parameter
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from runner.errors import BadInput
from runner.formats.loading import user_path
from runner.formats.options import Options, flag_of


class Choices:
    """Names for the help to list, from tables that a record cannot import.

    A command's parameter takes it as in `options: Annotated[LockOptions, Choices(agent=AGENTS)]`.
    """

    def __init__(self, **names: Iterable[str]) -> None:
        self.names = names


@dataclass(frozen=True)
class RecordFlags:
    """The flags that stand for one parameter of a command."""

    record: type[Options]
    choices: Mapping[str, Iterable[str]] = field(default_factory=dict)

    def parameters(self) -> list[Parameter]:
        """A parameter for Typer for each field, with a class's own fields before those that it inherits."""
        fields = self.record.model_fields
        declared = (name for each in self.record.__mro__ for name in getattr(each, "__annotations__", {}))
        return [self._parameter(name, fields[name]) for name in dict.fromkeys(declared) if name in fields]

    def validated(self, typed: Mapping[str, Any]) -> Options:
        """The record for Typer's values. Typer checks none of them, so that the record alone refuses."""
        given = {
            name: _value(info, typed[name])
            for name, info in self.record.model_fields.items()
            if typed[name] not in (None, [])
        }
        return self.record.of(given)

    def _parameter(self, name: str, info: FieldInfo) -> Parameter:
        flag = flag_of(info)
        spelling, text, default = self.record.flag_name(name), flag.help, flag.default
        kind: object = str
        if not flag.metavar:
            kind = bool
            if info.default is True or flag.has_opposite:
                positive, negative = spelling[2:], f"no-{spelling[2:]}"
                spelling, default = f"--{positive}/--{negative}", positive if info.default else negative
        elif flag.pairs or list in _types_in(info.annotation):
            kind = list[str]
        elif isinstance(info.default, int | float | str) and info.default != "":
            default = default or str(info.default)
        if name in self.choices:
            text += f" One of {', '.join(self.choices[name])}."
        if default:
            text += f" [default: {default}]"
        option = typer.Option(spelling, metavar=flag.metavar or None, help=text, show_default=False)
        absent = Parameter.empty if info.is_required() else None
        return Parameter(name, Parameter.KEYWORD_ONLY, default=absent, annotation=Annotated[kind, option])


def record_flags(annotation: Any) -> RecordFlags | None:
    """The flags for a parameter whose type is a record of options, and None for any other."""
    record, *extras = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
    if get_origin(record) or not (isinstance(record, type) and issubclass(record, Options)):
        return None
    return RecordFlags(record, next((each.names for each in extras if isinstance(each, Choices)), {}))


def _types_in(annotation: Any) -> set[object]:
    """The alternatives of a type, without their bounds or the types of their items."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _types_in(arguments[0])
    if origin in (None, list, dict):
        return {origin or annotation}
    return {kind for argument in arguments for kind in _types_in(argument)}


def _value(info: FieldInfo, typed: Any) -> object:
    """What the API would be given in place of the typed words. Text that is no number stays text."""
    flag = flag_of(info)
    if flag.read:
        return flag.read(user_path(typed))
    if flag.pairs:
        return {key: flag.pairs(text) for key, text in _table(typed).items()}
    if _types_in(info.annotation) & {int, float}:
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(typed)
    return typed


def _table(words: Iterable[str]) -> dict[str, str]:
    table: dict[str, str] = {}
    for word in words:
        key, sign, value = word.partition("=")
        if not sign:
            raise BadInput(f"{word!r} is not of the form KEY=VALUE.")
        if table.setdefault(key, value) != value:
            raise BadInput(f"{key!r} is given twice.")
    return table
