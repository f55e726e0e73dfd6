"""What an ecosystem needs in order to watch a test file from within."""

from collections.abc import Callable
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
