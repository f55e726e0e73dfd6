"""Locks on folders, by which whoever cleans the cache knows what other commands are using."""

import contextlib
import fcntl
import os
import weakref
from collections.abc import Iterator
from pathlib import Path


class Hold:
    """A shared lock on a folder, which lasts as long as this object. It follows the folder when that is renamed."""

    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        weakref.finalize(self, os.close, self._descriptor)
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    @contextlib.contextmanager
    def alone(self) -> Iterator[bool]:
        """Whether this is the folder's only hold. If it is, new ones wait until the block ends."""
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            only = False
        else:
            only = True
        try:
            yield only
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_SH)
