"""Kills sandboxes, even after the runner has died. Standard library only: it also runs as a script.

As a script it reads lines of `+ KIND VALUE` and `- KIND VALUE`. When its input ends, the runner is gone,
and it kills whatever is still listed.
"""

import contextlib
import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable

Refuses = Callable[[int, str], int]
"""Seatbelt's answer for a process and a Mach name: 0 allowed, 1 refused, negative when it cannot tell."""

_CONTROL = ".control"
_GLOBAL_NAME = 2
_NO_REPORT = 0x40000000


def marked(marker: str, pids: Iterable[int], refuses: Refuses) -> list[int]:
    """The processes of one Seatbelt sandbox, however they detached.

    Only its profile allows the made-up name `marker`. A process with no sandbox is allowed every name, so a
    member must also be refused a second one. That is asked before and after, since a process can enter another
    sandbox, or its id pass to another process, between two questions.
    """
    questions = ((marker + _CONTROL, 1), (marker, 0), (marker + _CONTROL, 1))
    return [pid for pid in pids if all(refuses(pid, name) == answer for name, answer in questions)]


def seatbelt_members(marker: str) -> list[int]:
    system = ctypes.CDLL("/usr/lib/libSystem.B.dylib")
    # The function is variadic. On arm64 only its fixed arguments may be declared.
    system.sandbox_check.argtypes = [ctypes.c_int, ctypes.c_char_p, ctypes.c_int]
    capacity = system.proc_listallpids(None, 0) + 1024
    pids = (ctypes.c_int * capacity)()
    count = system.proc_listallpids(pids, ctypes.sizeof(pids))
    if count <= 0:
        raise OSError("the processes of this machine cannot be listed")

    def refuses(pid: int, name: str) -> int:
        kind = _GLOBAL_NAME | _NO_REPORT
        return int(system.sandbox_check(pid, b"mach-lookup", kind, ctypes.c_char_p(name.encode())))

    return marked(marker, (pid for pid in pids[:count] if pid > 1), refuses)


def kill(pids: Iterable[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def watch(lines: Iterable[str], members: Callable[[str], list[int]] = seatbelt_members) -> None:
    listed: set[tuple[str, str]] = set()
    for line in lines:
        sign, kind, value = line.split()
        (listed.add if sign == "+" else listed.discard)((kind, value))
    kill(int(value) for kind, value in listed if kind == "pid")
    deadline = time.monotonic() + 30
    for marker in (value for kind, value in listed if kind == "marker"):
        while (pids := members(marker)) and time.monotonic() < deadline:
            kill(pids)
            time.sleep(0.005)


if __name__ == "__main__":
    watch(sys.stdin)
