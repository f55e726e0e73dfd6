"""Makes text from patches, tests and models safe to share."""

import re

from runner.formats.loading import printable
from runner.formats.result import Gate, StopRecord

# Controls, and the marks that reorder text so that a diff reads differently from how it runs.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], printable(text))


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shareable_stop(stop: StopRecord | None) -> StopRecord | None:
    """A stop of the verifier quotes the tests' output after its first sentence."""
    if stop is None or stop.code != "verifier-broken":
        return stop
    return stop.model_copy(update={"message": re.split(r"(?<=\.)\s|\n", stop.message)[0]})


def shareable_reason(hidden: Gate) -> str:
    """Why a report was unusable can quote it."""
    head, colon, _ = hidden.reason.partition(":")
    return f"{head}." if colon else head
