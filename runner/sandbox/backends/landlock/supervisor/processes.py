"""Tells the command's processes from all others, and kills them. They are the supervisor's descendants."""

import contextlib
import errno
import os
import signal
from collections.abc import Iterator

from . import kernel
from .calls import Call, Handlers, refusal, signed

# Each call that acts on a process, and which argument names it.
SIGNALLING = {"kill": 0, "tkill": 0, "tgkill": 0, "rt_sigqueueinfo": 0, "rt_tgsigqueueinfo": 0, "fcntl": 2}
ADJUSTING = {
    "prlimit64": 0,
    "sched_setaffinity": 0,
    "sched_setattr": 0,
    "sched_setparam": 0,
    "sched_setscheduler": 0,
    "setpriority": 1,
    "ioprio_set": 1,
}
_PARENT, _GROUP = 1, 2


def handlers() -> Handlers:
    return dict.fromkeys(SIGNALLING | ADJUSTING, _act_on_own)


def is_member(pid: int) -> bool:
    """Raises ProcessLookupError if there is no such process."""
    ancestor, supervisor = _field(pid, _PARENT), os.getpid()
    while ancestor not in (0, supervisor):
        try:
            ancestor = _field(ancestor, _PARENT)
        except ProcessLookupError:  # It has just ended, so its children have a new parent.
            if (parent := _field(pid, _PARENT)) == ancestor:
                return False
            ancestor = parent
    return ancestor == supervisor


def members() -> Iterator[int]:
    for pid in _newest_first():
        with contextlib.suppress(ProcessLookupError):
            if is_member(pid):
                yield pid


def process_of(thread: int) -> int:
    with open(f"/proc/{thread}/status", "rb") as file:
        return next(int(line.split()[1]) for line in file if line.startswith(b"Tgid:"))


def require_own(target: int) -> None:
    """Refuse a process or a group that is not the command's. The id is read as `kill` reads it."""
    if target == -1 or (target > 0 and not is_member(target)):
        raise refusal(errno.EPERM)
    # The command has its own session, so no group holds both its processes and others.
    if target < 0 and not any(_is_member_in(pid, -target) for pid in _newest_first()):
        raise refusal(errno.ESRCH)


def kill_members() -> None:
    """Kill each descendant by its id, until the kernel says that none is left."""
    while _reap():
        for pid in _newest_first():
            with contextlib.suppress(OSError), open_process(pid) as process:
                if is_member(pid):
                    kill(process)


@contextlib.contextmanager
def open_process(pid: int) -> Iterator[int]:
    """A descriptor that means this process even after its id has passed to another."""
    process = kernel.call("pidfd_open", pid, 0)
    try:
        yield process
    finally:
        os.close(process)


def kill(process: int) -> None:
    with contextlib.suppress(OSError):
        kernel.call("pidfd_send_signal", process, signal.SIGKILL, None, 0)


def _act_on_own(call: Call) -> None:
    # The id is in a register, which the caller cannot change while it waits.
    require_own(signed(call.arguments[(SIGNALLING | ADJUSTING)[call.name]]))
    call.let_through()


def _reap() -> bool:
    """Collect the children that have ended. Returns whether any is left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _is_member_in(pid: int, group: int) -> bool:
    try:
        return _field(pid, _GROUP) == group and is_member(pid)
    except ProcessLookupError:
        return False


def _newest_first() -> list[int]:
    return [int(name) for name in reversed(os.listdir("/proc")) if name.isdigit()]


def _field(pid: int, index: int) -> int:
    try:
        with open(f"/proc/{pid}/stat", "rb", 0) as file:
            return int(file.read().rpartition(b")")[2].split()[index])
    except (FileNotFoundError, PermissionError, IndexError):
        raise refusal(errno.ESRCH) from None
