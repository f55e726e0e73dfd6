"""Measures what the processes of a sandbox hold: memory, and files that have no name."""

import contextlib
import ctypes
import functools
import os
import stat
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

FileId = tuple[int, int]
"""A device and an inode."""

_FOOTPRINT = 9  # The place of ri_phys_footprint among the 64-bit words of rusage_info_v0.


@dataclass
class NamelessFiles:
    """The bytes of open files that no walk of a folder finds, by where they lie."""

    in_memory: dict[FileId, int] = field(default_factory=dict)
    on_disk: dict[FileId, int] = field(default_factory=dict)


def passes_memory_limit(processes: Sequence[psutil.Process], limit_bytes: int) -> bool:
    """Whether the processes hold more than the limit, counting each page once."""
    if sys.platform == "darwin":
        return sum(map(_footprint, processes)) > limit_bytes
    files = nameless_files(processes).in_memory
    room = limit_bytes - sum(files.values())
    # Resident size is cheap to read, and never too low. Shares are slow to read, and add up to too much when
    # a process ends during the count, so they must pass the limit twice.
    return sum(map(_resident, processes)) > room and all(
        sum(_share(process, files) for process in processes) > room for _ in range(2)
    )


def nameless_files(processes: Sequence[psutil.Process]) -> NamelessFiles:
    """Files from `memfd_create`, and deleted ones. Only Linux shows them."""
    found = NamelessFiles()
    for process in processes:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            in_memory = None
            for descriptor in descriptors:
                with contextlib.suppress(OSError):
                    status = descriptor.stat()
                    if stat.S_ISREG(status.st_mode) and not status.st_nlink and status.st_blocks:
                        in_memory = in_memory or _memory_devices(process.pid)
                        place = found.in_memory if status.st_dev in in_memory else found.on_disk
                        place[status.st_dev, status.st_ino] = status.st_blocks * 512
    return found


def _memory_devices(pid: int) -> set[int]:
    mounts = (line.split() for line in Path(f"/proc/{pid}/mountinfo").read_bytes().splitlines())
    numbers = (fields[2].split(b":") for fields in mounts if fields[fields.index(b"-") + 1] == b"tmpfs")
    return {_memfd_device(), *(os.makedev(int(major), int(minor)) for major, minor in numbers)}


@functools.cache
def _memfd_device() -> int:
    # Not os.memfd_create, which a Python built for old systems lacks.
    with open(ctypes.CDLL(None).memfd_create(b"device", 1), "rb") as file:
        return os.fstat(file.fileno()).st_dev


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except (psutil.Error, OSError):
        return 0


def _share(process: psutil.Process, counted: Collection[FileId]) -> int:
    """A process's part of each page that it maps, leaving out the files that are already counted whole."""
    try:
        lines = (
            Path(f"/proc/{process.pid}/{'smaps' if counted else 'smaps_rollup'}").read_bytes().split(b"\n")
        )
    except OSError:  # A process can forbid this look, and must not gain by it.
        return _resident(process)
    kilobytes, wanted = 0, True
    for fields in filter(None, map(bytes.split, lines)):
        if not fields[0].endswith(b":"):
            major, minor = (int(number, 16) for number in fields[3].split(b":"))
            wanted = (os.makedev(major, minor), int(fields[4])) not in counted
        elif fields[0] == b"Pss:" and wanted:
            kilobytes += int(fields[1])
    return kilobytes << 10


def _footprint(process: psutil.Process) -> int:
    """What macOS charges to a process. Unlike its resident size, this includes compressed pages."""
    usage = (ctypes.c_uint64 * 12)()
    if ctypes.CDLL("/usr/lib/libSystem.B.dylib").proc_pid_rusage(process.pid, 0, usage) != 0:
        return _resident(process)
    return int(usage[_FOOTPRINT])
