"""An answer while its events arrive. Each format adds them to the body that an unstreamed request would get."""

from runner.formats.lenient import Json, mapping
from runner.gateway.wires.forms import error_text, words

_GROWING = words(
    "arguments content input partial_json reasoning reasoning_content refusal text thinking",
)
"""The keys whose text arrives in pieces."""


class Assembly:
    def __init__(self, max_characters: float) -> None:
        self.whole: Json = {}
        self.open_parts: dict[str, Json] = {}
        """The parts of `whole` that may still grow, by whatever later events call them."""
        self.pieces = 0
        """Streamed pieces so far. Each took at least one token."""
        self.characters = 0
        self.complete = False
        self.error: str | None = None
        self.error_fields: Json = {}
        """The provider's own error object, with its type and code."""
        self._max_characters = max_characters

    @property
    def shortened(self) -> bool:
        """Whether further text is only counted, and not kept."""
        return self.characters >= self._max_characters

    def fail(self, error: object) -> None:
        self.error, self.error_fields = error_text(error), mapping(error)

    def grow(self, part: Json, piece: Json, depth: int = 2) -> None:
        """Add a piece to a part of the answer. Texts and lists get longer, and other values are replaced."""
        for key, value in piece.items():
            old = part.get(key)
            if isinstance(value, dict) and depth:
                part[key] = mapping(old)
                self.grow(part[key], value, depth - 1)
            elif isinstance(value, str) and value and key in _GROWING:
                del old
                self._append(part, key, value)
            elif isinstance(value, list) and isinstance(old, list):
                if not self.shortened:
                    old += value
            elif value or not old:
                part[key] = value

    def _append(self, part: Json, key: str, piece: str) -> None:
        if not self.shortened:
            # With no other reference to it, Python extends the text in place and does not copy it.
            text, part[key] = part.get(key), None
            if not isinstance(text, str):
                text = ""
            text += piece
            part[key] = text
        self.pieces += 1
        self.characters += len(piece)
