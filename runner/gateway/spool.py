"""Holds an answer for the recording while it arrives, in little memory however long it is."""

import zlib
from collections.abc import Iterator

MAX_ANSWER_BYTES = 64 << 20

_PIECE_BYTES = 1 << 20


class Spool:
    def __init__(self) -> None:
        self._size = 0
        self._packed: list[bytes] = []
        self._rest = bytearray()

    @property
    def overflowed(self) -> bool:
        return self._size > MAX_ANSWER_BYTES

    def add(self, data: bytes) -> None:
        self._size += len(data)
        if self.overflowed:
            return
        self._rest += data
        if len(self._rest) >= _PIECE_BYTES:
            self._packed.append(zlib.compress(self._rest, 1))
            self._rest.clear()

    def pieces(self) -> Iterator[bytes]:
        yield from map(zlib.decompress, self._packed)
        yield bytes(self._rest)
