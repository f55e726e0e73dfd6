"""Notices a full disk, even one that is freed again before anybody asks."""

import os
from collections.abc import Sequence
from pathlib import Path

import anyio

from runner.errors import Stop

_NEARLY_FULL_BYTES = 1 << 20
_POLL_SECONDS = 0.1


class DiskWatch:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._full: Path | None = None

    async def watch(self) -> None:
        """Look until cancelled."""
        while True:
            self.look()
            await anyio.sleep(_POLL_SECONDS)

    def look(self) -> None:
        self._full = self._full or next(filter(_is_full, self._folders), None)

    def require_room(self) -> None:
        """Stop if a disk is full, or was. A sandboxed command would otherwise be blamed for its failure."""
        self.look()
        if self._full:
            raise Stop("disk-full", f"The disk that holds {self._full} filled up.", "Free some space.")


def _is_full(folder: Path) -> bool:
    try:
        disk = os.statvfs(folder)
    except FileNotFoundError:  # Cleanup has removed it.
        return False
    return disk.f_bavail * disk.f_frsize < _NEARLY_FULL_BYTES or (disk.f_files > 0 and not disk.f_favail)
