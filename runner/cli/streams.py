"""Standard streams that a closed descriptor or a reader who has left cannot break."""

import io
import os
import sys
from typing import Any, TextIO


class _Output(io.FileIO):
    _failed = False

    def write(self, data: Any) -> int:
        """Output that nobody reads is dropped, so the command ends in good order and with its own exit code."""
        try:
            return len(data) if self._failed else super().write(data)
        except OSError as error:
            self._failed = True
            if isinstance(error, BrokenPipeError) or self.fileno() == 2:
                return len(data)
            raise OSError(error.errno, error.strerror, "standard output") from None


def unbuffered(descriptor: int) -> io.FileIO:
    return _Output(descriptor, "w", closefd=False)


def forgiving(descriptor: int) -> TextIO:
    """A stream for descriptor 1 or 2. A closed one is filled, or the next file to be opened would take its number."""
    former = sys.stdout if descriptor == 1 else sys.stderr
    if former is None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    raw = io.BufferedWriter(unbuffered(descriptor))
    return io.TextIOWrapper(
        raw, former.encoding if former else "utf-8", "backslashreplace", line_buffering=True
    )
