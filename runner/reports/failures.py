"""What each failing test said, from a run's stored test output. It is for a reader, and bears on no verdict."""

import contextlib
import io
import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from defusedxml.ElementTree import ParseError, iterparse

from runner.ecosystems import TEST_RUNNERS
from runner.scoring.report import MAX_REPORT_BYTES

_COLOUR = re.compile(rb"(?:\x1b|&#27;|&#x1[bB];|#x1B)\[[\d;]*m")
_NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_TAP_POINT = re.compile(r"\s*(not )?ok\b(?: +\d+)?(?: +-)? ?(.*)")
_TAP_END = re.compile(r"\s*(?:(?:not )?ok\b|1\.\.\d|# Subtest|\.\.\.$)")
_TAP_NOISE = re.compile(r"\s*(?:---$|(?:duration_ms|type|failureType): )")
_MAX_TAP_LINES = 60


def failure_messages(log: Path, tests: Sequence[str]) -> dict[str, str]:
    """By test, for those that have one. `log` is the stem of a suite's `.report` and `.stdout`."""
    path = next((each for each in (Path(f"{log}.report"), Path(f"{log}.stdout")) if each.is_file()), None)
    if not tests or path is None or path.stat().st_size > MAX_REPORT_BYTES:
        return {}
    data = _COLOUR.sub(b"", path.read_bytes()).lstrip()
    said: dict[str, str] = {}
    for name, message in (_junit if data.startswith(b"<") else _tap)(data):
        if message:
            said.setdefault(name, message)
    for runner in TEST_RUNNERS.values() if not said else ():
        said |= runner.messages(data.decode(errors="backslashreplace"))
    return {test: said[name] for test in tests for name in reversed(_names(test)) if said.get(name)}


def _names(test: str) -> tuple[str, ...]:
    """The id, and then without its number as a repeat, its parents in TAP, or its first part."""
    return test, re.sub(r" #\d+$", "", test), test.rpartition(" > ")[2], test.partition("::")[2]


def _junit(data: bytes) -> Iterator[tuple[str, str]]:
    with contextlib.suppress(ParseError, ValueError, LookupError):
        for _, case in iterparse(io.BytesIO(_NOT_XML.sub(b"", data)), forbid_dtd=True):
            if case.tag.endswith("testcase"):
                for child in case:
                    if child.tag.endswith(("failure", "error", "skipped")):
                        message, trace = child.get("message", "").strip(), (child.text or "").strip()
                        # A message such as "collection failure" says nothing without the end of its trace.
                        ending = trace.split("\n")[-1] if child.tag.endswith("error") and message else ""
                        told = f"{message}\n{ending}".strip() if message else trace
                        yield f"{case.get('classname', '')}::{case.get('name', '')}", told
                case.clear()


def _tap(data: bytes) -> Iterator[tuple[str, str]]:
    lines = data.decode(errors="backslashreplace").splitlines()
    for number, line in enumerate(lines):
        if (point := _TAP_POINT.fullmatch(line)) and point[1]:
            following = lines[number + 1 : number + 1 + _MAX_TAP_LINES]
            block = itertools.takewhile(lambda each: not _TAP_END.match(each), following)
            message = textwrap.dedent("\n".join(each for each in block if not _TAP_NOISE.match(each)))
            yield re.sub(r"\\([\\#])", r"\1", point[2].strip()), message.strip()
