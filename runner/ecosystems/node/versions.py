"""Chooses a Node for a project and a date, and finds or installs it."""

import datetime
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from nodesemver import satisfies

from runner.ecosystems.project import Project, dig
from runner.tools.programs import ask, locate
from runner.tools.runtimes import conda_prefix

MACHINE = ""
"""Stands for the `node` on `PATH`, whatever its version."""
OLDEST = 10
_NAMED_SERIES = "abcdefghijklmnopqrstuvwxyz"
"""The initials of the long-term series, from Argon, which is 4."""
_FOLDERS = (
    "~/.nvm/versions/node/v{}.*/bin",
    "~/.volta/tools/image/node/{}.*/bin",
    "~/.nodenv/versions/{}.*/bin",
    "~/.asdf/installs/nodejs/{}.*/bin",
    "~/.local/share/mise/installs/node/{}.*/bin",
    "~/.local/share/fnm/node-versions/v{}.*/installation/bin",
    "/opt/homebrew/opt/node@{}/bin",
)


def node_versions(project: Project, floor: int = OLDEST) -> list[str]:
    """The major versions to try, best first: the one that the project names, the machine's, that of its time."""
    allowed = next(
        filter(None, (dig(each.json("package.json"), "engines", "node") for each in project.enclosing())), "*"
    )
    allowed, own = str(allowed), machine_version()
    known = range(floor + floor % 2, max(_long_term(datetime.date.today()) + 2, floor + 1) + 1, 2)
    fitting = [major for major in known if _allows(allowed, major)] or list(known)
    of_the_time = _long_term(
        datetime.date.fromisoformat(project.date) if project.date else datetime.date.today()
    )
    timely = max([major for major in fitting if major <= of_the_time] or fitting[:1])
    named = [max(major, floor) for major in _named_majors(project)][:1]
    usable = [_major(own)] if own and _major(own) >= floor and satisfies(own, allowed, loose=True) else []
    order = dict.fromkeys([*named, *usable, timely])
    return [MACHINE if major in usable and major not in named else str(major) for major in order]


def machine_version() -> str | None:
    program = locate("node")
    said = program and ask(program.path, "--version")
    return said[1:] if said and re.fullmatch(r"v\d+\.\d+\.\d+", said) else None


def major_of(version: str) -> int:
    """Of one of `node_versions`."""
    return _major(version or machine_version() or "0")


def provide_node(version: str) -> Path:
    # The first releases of a series lack much, so the machine's own is taken only from the middle of one.
    own, program = machine_version(), locate("node")
    if own and program and f"{own}.".startswith(f"{version}.") and int(own.split(".")[1]) >= 12:
        return program.path
    folders = [
        each for pattern in _FOLDERS for each in glob.glob(os.path.expanduser(pattern.format(version)))
    ]
    newest = max(folders, key=lambda folder: list(map(int, re.findall(r"\d+", folder))), default=None)
    return Path(newest or conda_prefix("nodejs", version) / "bin", "node").resolve()


def _long_term(day: datetime.date) -> int:
    """The newest series with long-term support. There has been one each October."""
    return 2 * (day.year - 2013 - (day.month < 11))


def _allows(allowed: str, major: int) -> bool:
    named = re.findall(rf"\b{major}\.\d+\.\d+", allowed)
    return any(satisfies(version, allowed, loose=True) for version in (f"{major}.999.0", *named))


def _named_majors(project: Project) -> Iterator[int]:
    for each in project.enclosing():
        tools = re.findall(r"(?m)^node(?:js)?\s+(.*)", each.text(".tool-versions"))
        volta = str(dig(each.json("package.json"), "volta", "node") or "")
        for text in (each.text(".nvmrc"), each.text(".node-version"), *tools, volta):
            if found := re.search(r"(?mi)^\s*(?:v?(\d{1,3})\b|lts/([a-z])[a-z]+)", text):
                yield int(found[1]) if found[1] else 4 + 2 * _NAMED_SERIES.index(found[2].lower())


def _major(version: str) -> int:
    return int(version.partition(".")[0])
