"""How a test runner's files are given tests that must fail, and are watched from within."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

ELSEWHERE = "elsewhere"
"""Written in place of the report's copy by a worker process, which ends before the report is written."""


class Marks(NamedTuple):
    """For one test file in one run."""

    name: str
    """Random letters, from which to make identifiers."""
    report: str
    """Where the runner writes its report."""
    findings: str
    """The file to which the planted code writes what it found."""


Watch = Callable[[str, bytes, Marks], bytes]
"""Gives a test file, by its path and content, with code added to it. The file's lines keep their numbers."""

EQUALITY = "equality"
"""The watch that notes, one to a line, each place where a test compares an object that equals everything."""
REPORT = "report"
"""The watch that copies the report as soon as the runner has written it, before any code that runs at exit."""


@dataclass(frozen=True)
class Planter:
    """How to add tests that must fail to a test runner's files."""

    can_host: Callable[[str, bytes], bool]
    source: Callable[[str, bytes], str]
    """The source to add to a test file, with `{name}`, and the unequal strings `{left}` and `{right}`."""
    count: int = 1
    """How many failures that source gives at the least."""
    position: Callable[[bytes], int] = len
    """Where in a file to put it."""
    watches: Mapping[str, Watch] = field(default_factory=dict)
    """What else can be watched from within a test file, by the names above."""
    hides_errors: bool = False
    """Whether an error between tests may show only in the exit status, or only while no test fails."""
