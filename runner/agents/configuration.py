"""Reads the files that a user gives an agent, and checks its variables."""

import base64
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pydantic import Field

from runner.errors import BadInput
from runner.formats.base import Record
from runner.formats.contract import HOME, InterceptorPin, Place, PlacedFile
from runner.formats.loading import marked_encoding, printable, read_bytes, read_text, user_path, validate
from runner.formats.text import fold

MAX_BYTES = 512 << 10
MAX_FILES = 500
MAX_INTERCEPTOR_BYTES = 128 << 10

_RUNNERS_VARIABLES = ("HOME", "PATH", "TMPDIR")
_LEFT_OUT = (".git", ".DS_Store", "__pycache__")
_TEXT_SUFFIXES = (".md", ".json", ".jsonc", ".toml", ".txt", ".yaml", ".yml")


class Files(Record):
    hidden: list[Place] = Field(default_factory=list)
    files: dict[Place, PlacedFile] = Field(default_factory=dict)


def read_files(sources: Mapping[str, str], base: Path | None = None) -> Files:
    """The content for each destination. A relative source lies in the given folder, or else in the current folder."""
    hidden, files, size = set(), {}, 0
    for typed, source in sources.items():
        destination = _destination(typed, source)
        if not source:
            hidden.add(destination)
            continue
        for place, path in _walk(destination, user_path(source, base)):
            if place in files:
                raise BadInput(f"Two files are given for {place}.")
            files[place] = _read(path)
            size += len(files[place].data)
            if size > MAX_BYTES or len(files) > MAX_FILES:
                raise BadInput(
                    f"A contract holds at most {MAX_FILES} files of {MAX_BYTES:,} bytes in all, and {path} "
                    "passes that. Give a large program with --tool."
                )
    check_overlaps(files)
    return validate(
        Files, {"hidden": sorted(hidden), "files": dict(sorted(files.items()))}, "The agent's files"
    )


def locate_interceptor(typed: str, base: Path | None = None) -> tuple[Path, str]:
    file, _, name = typed.strip().rpartition(":")
    if not file or not name.isidentifier():
        raise BadInput(f"The interceptor {typed!r} is not of the form FILE:NAME, such as redact.py:Redact.")
    return user_path(file, base), name


def read_interceptor(typed: str, base: Path | None = None) -> InterceptorPin:
    """The pin, without the settings that only loading it can tell."""
    path, name = locate_interceptor(typed, base)
    code = read_text(path, MAX_INTERCEPTOR_BYTES).replace("\r\n", "\n")
    return InterceptorPin(file=printable(path.name), name=name, code=code)


def check_variables(env: Mapping[str, str]) -> None:
    if taken := [name for name in env if name in _RUNNERS_VARIABLES or name.startswith("REPLAY_")]:
        raise BadInput(
            f"The runner sets {taken[0]} itself. To put a program on the PATH, give it with --tool."
        )


def _destination(typed: str, source: str) -> str:
    # A shell replaces an unquoted `~`. Only a dot file is surely the agent's: the rest may be in a checkout.
    if typed.startswith(dot_files := os.path.expanduser("~/.")):
        typed = f"{HOME}.{typed.removeprefix(dot_files)}"
    if typed.startswith("/"):
        raise BadInput(
            f"{typed} is not a path in the workspace or under {HOME}. If the shell replaced a ~, quote it."
        )
    if not source and typed.startswith("~"):
        raise BadInput(f"{typed} has no source, and the agent's home holds nothing to hide.")
    return "/".join(part for part in typed.split("/") if part not in ("", "."))


def _walk(destination: str, path: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[str, Path]]:
    """Each file with its destination. Links are followed, since what they lead to is not in the sandbox."""
    if not path.is_dir():
        yield destination, path
        return
    if (real := path.resolve()) in above:
        raise BadInput(f"{path} is a link to a folder that holds it.")
    try:
        names = sorted(name for name in os.listdir(path) if name not in _LEFT_OUT)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if not names and not above:
        raise BadInput(f"{path} is an empty folder. To hide {destination}, give no source.")
    for name in names:
        yield from _walk(f"{destination}/{name}".lstrip("/"), path / name, (*above, real))


def _read(path: Path) -> PlacedFile:
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is neither a file nor a folder.")
    data = read_bytes(path, MAX_BYTES)
    executable = bool(path.stat().st_mode & stat.S_IXUSR)
    try:
        return PlacedFile(text=data.decode(), executable=executable)
    except UnicodeDecodeError:
        if path.suffix.lower() in _TEXT_SUFFIXES:
            found = (marked_encoding(data) or "not UTF-8").replace("utf", "UTF")
            raise BadInput(f"{path} is {found}, and an agent would misread it. Save it as UTF-8.") from None
        return PlacedFile(base64=base64.b64encode(data).decode(), executable=executable)


def check_overlaps(places: Iterable[str]) -> None:
    """Refuse paths that cannot both exist, here or on a Mac's disk."""
    seen: dict[str, str] = {}
    for place in sorted(places, key=len):
        parts = fold(place).split("/")
        for depth in range(1, len(parts) + 1):
            if other := seen.get("/".join(parts[:depth])):
                raise BadInput(f"{place} cannot be placed beside the file {other}.")
        seen[fold(place)] = place
