"""Keeps the output of hidden tests out of what is shared."""

import re

from runner.formats.result import Gate, StopRecord


def shareable_stop(stop: StopRecord | None) -> StopRecord | None:
    """A stop of the verifier quotes the tests' output after its first sentence."""
    if stop is None or stop.code != "verifier-broken":
        return stop
    return stop.model_copy(update={"message": re.split(r"(?<=\.)\s|\n", stop.message)[0]})


def shareable_reason(hidden: Gate) -> str:
    """Why a report was unusable can quote it."""
    head, colon, _ = hidden.reason.partition(":")
    return f"{head}." if colon else head
