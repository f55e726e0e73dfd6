"""Text from patches, tests and models, made fit to show."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence

from runner.formats.lenient import Json, mapping, string
from runner.formats.loading import printable

# Controls, and the marks that reorder text so that a diff reads differently from how it runs.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], printable(text))


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str], limit: int, separator: str = ", ") -> str:
    """The first items and a count of the rest, as in `a, b, and 3 more`."""
    shown = list(items[:limit])
    if len(items) > limit:
        shown.append(f"and {len(items) - limit:,} more")
    return separator.join(shown)


def fold(text: str) -> str:
    """The spelling under which a Mac's disk would find a path."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def dollars(amount: float | None) -> str:
    """To the cent, or below ten cents to two figures, so that only nothing reads as zero."""
    if amount is None:
        return "unknown"
    return f"${amount:,.{1 - math.floor(math.log10(amount)) if 0 < amount < 0.1 else 2}f}"


def call_words(call: Json) -> str:
    """A tool call in `trajectory.json`, as its name and the values of its arguments."""
    values = mapping(call.get("arguments")).values()
    words = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values)
    return f"{string(call.get('function_name'))}: {' '.join(words)}"
