"""Whether a file of data or settings is well formed, under the most lenient reading that a program might give it."""

import json
import posixpath
import re
import tomllib

import yaml

from runner.errors import BadInput
from runner.formats.loading import decode

SUFFIXES = (".json", ".toml", ".yaml", ".yml")
_MAX_BYTES = 8 << 20
_MAY_HOLD_COMMENTS = re.compile(
    r"(^|/)(\.[^/]|[^/]*(config|settings)[^/]*$|(deno|biome|turbo|nx|typedoc|tslint|tsdoc|cspell|wrangler|renovate"
    r"|angular|project|rush|api-extractor|devcontainer|manifest|launch|tasks)[\w.-]*$)"
)
_STRING = r'("(?:[^"\\\n]|\\.)*")'
# Lines that the parsers, of TOML 1.0 and YAML 1.1, may refuse where later versions allow them.
_NEWER_TOML = re.compile(r"\{|\\[ex]|\d:\d\d")
_NEWER_YAML = re.compile(r"\S[ ]*\t|[\[{].*\?|[&*]\w*[^\w\s,\]}-]")


def data_error(path: str, data: bytes) -> str | None:
    """The parser's message for a malformed file. None if it is sound, or is past what can be told."""
    suffix = posixpath.splitext(path)[1]
    try:
        if len(data) <= _MAX_BYTES:
            text = decode(data, path)
            if suffix == ".json":
                return _json_error(path, text)
            return _toml_error(text) if suffix == ".toml" else _yaml_error(text)
    except (BadInput, RecursionError):
        pass
    return None


def _json_error(path: str, text: str) -> str | None:
    if _MAY_HOLD_COMMENTS.search(path):
        # Each comment, and then each comma before a closing bracket, gives way to its own line ends.
        for extra in (r"//[^\n]*|/\*.*?(?:\*/|\Z)", r",(?=\s*[\]}])"):
            text = re.sub(f"(?s){_STRING}|{extra}", lambda found: found[1] or re.sub(".", "", found[0]), text)
    try:
        json.loads(text, parse_int=str)
    except ValueError as error:
        return str(error)
    return None


def _toml_error(text: str) -> str | None:
    try:
        tomllib.loads(text)
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        if not (place and _NEWER_TOML.search(_line(text, int(place[1])))):
            return str(error)
    return None


def _yaml_error(text: str) -> str | None:
    try:
        for _ in yaml.parse(text):
            pass
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if not _NEWER_YAML.search(_line(text, line)):
            return f"{error.problem} (line {line})"
    except yaml.YAMLError:
        pass
    return None


def _line(text: str, number: int) -> str:
    return "".join(text.split("\n")[number - 1 : number])
