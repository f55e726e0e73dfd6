"""How the hidden tests fail on the base. That shows which assertions need the fix, and it is a writer's symptom."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from runner.formats.loading import printable
from runner.host.output import log_tail
from runner.scoring.suites import SuiteRun

_OUTPUT = "(output)"
_MAX_TESTS = 30
_MAX_CHARACTERS = 800
_OUTPUT_LINES = 30


def messages_of(run: SuiteRun, log: Path) -> dict[str, str]:
    """What each test of a run said, by its id, and the end of what the run printed."""
    return {**run.report.messages, _OUTPUT: run.compiler_errors or log_tail(log, _OUTPUT_LINES)}


def failures_among(messages: Mapping[str, str], fail_to_pass: Sequence[str]) -> dict[str, str]:
    """The messages of the first fail-to-pass tests, or the output if they have none, as when a file does not load."""
    found = {test: messages[test][:_MAX_CHARACTERS] for test in fail_to_pass[:_MAX_TESTS] if test in messages}
    if not found and _OUTPUT in messages:
        found[_OUTPUT] = messages[_OUTPUT]
    return {test: printable(message.replace("\0", "")) for test, message in found.items()}
