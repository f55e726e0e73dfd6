"""Copies that share their blocks with the original, on the disks that can make them: APFS, XFS and btrfs."""

import ctypes
import fcntl
import os
import sys

_FICLONE = 0x40049409
_CLONE_NOFOLLOW = 1


def clone_file(source: str, target: str) -> bool:
    """Whether the disk could clone the file. On Linux the target may exist, and keeps its inode."""
    if sys.platform == "darwin":
        clonefile = ctypes.CDLL(None).clonefile
        return bool(clonefile(os.fsencode(source), os.fsencode(target), _CLONE_NOFOLLOW) == 0)
    existed = os.path.lexists(target)
    with open(source, "rb") as original, open(target, "r+b" if existed else "xb") as copy:
        try:
            fcntl.ioctl(copy, _FICLONE, original.fileno())
        except OSError:
            if not existed:
                os.unlink(target)
            return False
    return True
