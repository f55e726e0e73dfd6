"""Reads the settings of Node's tools, which are written as scripts, JSON with comments, YAML or TOML."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from runner.ecosystems.node.grammar import GRAMMARS, JAVASCRIPT, parse_script
from runner.ecosystems.project import Project


class Setting(NamedTuple):
    key: str
    strings: list[str]
    """All that its value holds, however deep."""


def settings_in(project: Project, path: str) -> list[Setting]:
    """Every key of a file at any depth, and every variable if it is a script."""
    text = project.text(path)
    if posixpath.splitext(path)[1] in GRAMMARS:
        source = parse_script(path, text)
    elif text.lstrip().startswith(("{", "/")):
        source = JAVASCRIPT.parse(f"({text}\n)")
    else:
        return settings_of(project.toml(path) if path.endswith(".toml") else project.yaml(path))
    if source is None:
        return []
    return [Setting(each.name, source.strings(each.value)) for each in source.assignments()]


def settings_of(data: object) -> list[Setting]:
    """Every key of parsed data, at any depth."""
    return [
        Setting(str(key), [each for each in _parts(value) if isinstance(each, str)])
        for part in _parts(data)
        if isinstance(part, dict)
        for key, value in part.items()
    ]


def _parts(data: object) -> Iterator[object]:
    """A value and all that it holds, in order. What YAML's aliases repeat is given once."""
    pending, seen = [data], set()
    while pending:
        part = pending.pop()
        if not isinstance(part, dict | list):
            yield part
        elif id(part) not in seen:
            seen.add(id(part))
            yield part
            pending += reversed(part.values() if isinstance(part, dict) else part)
