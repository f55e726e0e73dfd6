"""What each failing test said, from a run's stored test output. It is for a reader, and bears on no verdict."""

import re
from collections.abc import Sequence
from pathlib import Path

from runner.ecosystems import TEST_RUNNERS
from runner.scoring.readers import read_report
from runner.scoring.report import MAX_REPORT_BYTES

_COLOUR = re.compile(rb"(?:\x1b|&#27;|&#x1[bB];|#x1B)\[[\d;]*m")
_WITHOUT_THE_PATCH = re.compile(r"-(witness|reference|base)\b")


def failure_messages(log: Path, tests: Sequence[str]) -> dict[str, str]:
    """By test, for those that have one. `log` is the stem of a gate's first logs, which are searched first."""
    stems = (each.with_suffix("") for each in sorted(log.parent.glob("*.stdout")))
    of_the_gate = (each for each in stems if each.name.startswith("visible") == (log.name == "visible"))
    later = [each for each in of_the_gate if each != log and not _WITHOUT_THE_PATCH.search(each.name)]
    found: dict[str, str] = {}
    for stem in (log, *later):
        if not (missing := [test for test in tests if test not in found]):
            break
        said = _messages_in(stem)
        # Cargo leaves the target out where it prints what a test said.
        messages = {test: said.get(test) or said.get(test.partition("::")[2]) for test in missing}
        found |= {test: message for test, message in messages.items() if message}
    return found


def _messages_in(log: Path) -> dict[str, str]:
    path = next((each for each in (Path(f"{log}.report"), Path(f"{log}.stdout")) if each.is_file()), None)
    if path is None or path.stat().st_size > MAX_REPORT_BYTES:
        return {}
    data = _COLOUR.sub(b"", path.read_bytes())
    if messages := read_report(data, with_messages=True).messages:
        return messages
    text = data.decode(errors="backslashreplace")
    return {test: said for runner in TEST_RUNNERS.values() for test, said in runner.messages(text).items()}
