"""A tree as detection sees it: a list of paths and a way to read them."""

import configparser
import contextlib
import dataclasses
import itertools
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from runner.errors import BadInput
from runner.formats.loading import decode, parse_json, parse_toml


@dataclass(frozen=True)
class Project:
    """Reading is lenient: a missing or broken file says nothing, and set-up reports it if it matters."""

    paths: Collection[str]
    read: Callable[[str], bytes]
    tag: str | None = None
    date: str = ""
    """The day of the commit, as `YYYY-MM-DD`."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """The runtimes that the user chose, by name."""
    outer: "Project | None" = None
    """For a project in a `folder`, the whole repository."""
    folder: str = ""

    def within(self, folder: str) -> "Project":
        if not folder:
            return self
        prefix = f"{folder}/"
        paths = {path.removeprefix(prefix) for path in self.paths if path.startswith(prefix)}
        return dataclasses.replace(
            self, paths=paths, read=lambda path: self.read(prefix + path), outer=self, folder=folder
        )

    def enclosing(self) -> Iterator["Project"]:
        """This project, then each folder above it. A workspace keeps its lock file in one of them."""
        yield self
        if self.outer:
            yield from map(self.outer.within, folders_above(self.folder))

    def text(self, path: str) -> str:
        if path not in self.paths:
            return ""
        data = self.read(path)
        try:
            return decode(data, path)
        except BadInput:
            return data.decode("latin-1")

    def toml(self, path: str) -> dict[str, Any]:
        with contextlib.suppress(BadInput):
            return parse_toml(self.text(path), path)
        return {}

    def json(self, path: str) -> dict[str, Any]:
        with contextlib.suppress(BadInput):
            return table(parse_json(self.text(path), path))
        return {}

    def yaml(self, path: str) -> dict[str, Any]:
        """The first document of a file. Every scalar is a string, and tags mean nothing."""
        # The loader that is written in C overflows the stack on deep nesting.
        with contextlib.suppress(yaml.YAMLError, RecursionError):
            return table(next(yaml.load_all(self.text(path), yaml.BaseLoader), None))
        return {}

    def yaml_start(self, path: str, count: int) -> list[str]:
        """The first keys and values of a YAML file, in one list. A lock file would take seconds to load."""
        events = yaml.parse(self.text(path), yaml.BaseLoader)
        scalars = (each.value for each in events if isinstance(each, yaml.ScalarEvent))
        with contextlib.suppress(yaml.YAMLError):
            return list(itertools.islice(scalars, count))
        return []


def parse_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with contextlib.suppress(configparser.Error):
        parser.read_string(text)
        return {name: dict(parser[name]) for name in parser.sections()}
    return {}


def dig(data: object, *keys: str) -> object:
    for key in keys:
        data = table(data).get(key)
    return data


def table(data: object, *keys: str) -> dict[str, Any]:
    found = dig(data, *keys) if keys else data
    return found if isinstance(found, dict) else {}


def strings(value: object) -> list[str]:
    """The strings of a list, or the lines of a string without their comments."""
    if isinstance(value, str):
        return [text for line in value.splitlines() if (text := f" {line}".split(" #")[0].strip())]
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def folders_above(path: str) -> Iterator[str]:
    """Nearest first, and the root, which is "", last."""
    while path:
        path = posixpath.dirname(path)
        yield path
