"""The refusals after which freezing tries another way."""

from runner.errors import Refused

MACHINE_FAULTS = ("index-unreachable", "tool-missing")
"""Refusals that say nothing about the commit, which is therefore tried again."""


class FixNotShown(Refused):
    """The tests run, but none fails without the fix and passes with it."""

    def __init__(self, message: str) -> None:
        super().__init__("no-fail-to-pass", message)
        self.args = (message,)  # From which pickle makes it again.


class ReferenceFails(Refused):
    """The changed tests do not pass with the commit's own fix."""

    def __init__(self, message: str) -> None:
        super().__init__("reference-fails", message)
        self.args = (message,)


def add_lines(refusal: Refused, *lines: str) -> None:
    """Put each line that is not empty at the end of a refusal's message."""
    refusal.message = "\n".join([refusal.message, *filter(None, lines)])
