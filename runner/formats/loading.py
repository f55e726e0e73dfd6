"""Reads files as people save them, within stated limits, and says where a mistake is."""

import codecs
import difflib
import json
import os
import re
import stat
import tomllib
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from runner.errors import BadInput

M = TypeVar("M", bound=BaseModel)
StrPath = str | os.PathLike[str]

MAX_TEXT_BYTES = 1 << 20
MAX_JSON_BYTES = 64 << 20
MAX_NESTING = 64

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NUMBER_OR_SWITCH = (
    "int_type",
    "float_type",
    "bool_type",
    "greater_than",
    "greater_than_equal",
    "less_than_equal",
)
"""The faults whose message quotes the value. Any other value may be a secret."""
# tomllib takes quadratic time over one long dotted key.
_DEEP_KEY = re.compile(
    rf"""^[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{MAX_NESTING}}}""", re.MULTILINE
)


def user_path(path: StrPath, base: Path | None = None) -> Path:
    """An absolute, resolved path from one that a person typed, relative to `base` or the current folder."""
    if "\0" in os.fspath(path):
        raise BadInput(f"{os.fspath(path)!r} is not a path: it holds a NUL.")
    return Path(os.path.realpath((base or Path()) / os.path.expanduser(path)))


def optional_path(path: StrPath | None) -> Path | None:
    return user_path(path) if path else None


def read_bytes(path: Path, limit: int) -> bytes:
    """A file's content, refused when it is longer than `limit`."""
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            raise BadInput(f"{path} is a folder; expected a file.")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise BadInput(f"{path} is larger than the limit of {limit:,} bytes.")
    return data


def marked_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, when a byte-order mark says so."""
    return next((name for mark, name in _MARKS if data.startswith(mark)), None)


def decode(data: bytes, source: object) -> str:
    """Text with LF line ends, from UTF-8 or from a marked UTF-16 or UTF-32."""
    encoding = marked_encoding(data)
    try:
        text = data.decode(encoding or "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(
            f"{source} is not {(encoding or 'utf-8').upper()} (line {line}); it may be Windows-1252 or "
            "Latin-1. Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise BadInput(f"{source} holds NUL bytes: it is binary, or UTF-16 with no mark. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    return decode(read_bytes(path, limit), path)


def parse_toml(text: str, source: object) -> dict[str, Any]:
    try:
        if _DEEP_KEY.search(text):
            raise RecursionError
        data = tomllib.loads(text)
    except RecursionError:
        raise _too_deep(source) from None
    except ValueError as error:
        raise BadInput(f"{source} is not valid TOML: {error}{_found_at(text, str(error))}.") from None
    _check_nesting(data, source)
    return data


def parse_json(text: str, source: object) -> Any:
    try:
        data = json.loads(text)
    except RecursionError:
        raise _too_deep(source) from None
    except ValueError as error:
        raise BadInput(f"{source} is not valid JSON: {error}.") from None
    _check_nesting(data, source)
    return data


def validate(model: type[M], data: object, source: object) -> M:
    """`data` as a `model`, or a message that names each wrong key."""
    if isinstance(data, dict) and "format" in model.model_fields and data.get("format", 1) != 1:
        hint = ", written with no quotes" if isinstance(data["format"], str) else ""
        raise BadInput(f"{source} has format {data['format']!r}; this release reads format 1{hint}.")
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = [_explain(model, fault) for fault in error.errors()]
        more = f"; and {len(faults) - 8} more" if len(faults) > 8 else ""
        raise BadInput(f"{source}: {'; '.join(faults[:8])}{more}.") from None


def load_toml(model: type[M], path: Path) -> M:
    return validate(model, parse_toml(read_text(path), path), path)


def load_json(model: type[M], path: Path) -> M:
    return validate(model, parse_json(read_text(path, MAX_JSON_BYTES), path), path)


def dump_toml(record: BaseModel) -> bytes:
    return tomli_w.dumps(record.model_dump(mode="json", exclude_none=True)).encode()


def dump_json(value: object) -> bytes:
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json")
    return (json.dumps(value, indent=2) + "\n").encode()


def printable(text: str) -> str:
    """`text` with the bytes of a file name that are not UTF-8 spelled out, so that it can be stored."""
    return text.encode(errors="backslashreplace").decode()


def _found_at(text: str, message: str) -> str:
    """The line that a parser's message points to, and the character there if the eye could mistake it."""
    if not (place := re.search(r"line (\d+), column (\d+)", message)):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    character = line[int(place[2]) - 1 : int(place[2])]
    odd = "" if character.isascii() else f", at the character {unicodedata.name(character, ascii(character))}"
    return f", in {line.strip()[:60]!r}{odd}"


def _too_deep(source: object) -> BadInput:
    return BadInput(f"{source} is nested more than {MAX_NESTING} levels deep.")


def _check_nesting(data: object, source: object) -> None:
    level = [data]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for item in level
            if isinstance(item, dict | list)
            for child in (item.values() if isinstance(item, dict) else item)
        ]
        if not level:
            return
    raise _too_deep(source)


def _explain(model: type[BaseModel], fault: ErrorDetails) -> str:
    location, kind, message = fault["loc"], fault["type"], fault["msg"]
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if kind == "missing":
        return f"`{where}` is missing"
    if kind != "extra_forbidden":
        message = message.removeprefix("Value error, ")
        if kind in _NUMBER_OR_SWITCH:
            message += f", not {fault['input']!r:.40}"
        return f"`{where}`: {message}" if where else message
    for part in location[:-1]:
        if field := model.model_fields.get(str(part)):
            model = next(_models_in(field.annotation), model)
    keys = list(model.model_fields)
    if near := difflib.get_close_matches(str(location[-1]).lower(), keys, n=1):
        return f"unknown key `{where}` (the nearest is `{near[0]}`)"
    return f"unknown key `{where}` (the keys here are {', '.join(keys) or 'none'})"


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
