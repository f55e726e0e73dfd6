"""Watches files for the command. Landlock would let it watch any folder, and so learn the names used there."""

import contextlib
import errno
import os

from . import kernel, processes
from .calls import AT_FDCWD, Call, Handlers, refusal, signed

_MOVED_ITSELF, _DO_NOT_FOLLOW = 0x800, 0x2000000
_CLOSE_ON_EXEC = 1
_FEWEST_TO_SWEEP = 8


class Watches:
    """The supervisor makes each inotify instance and keeps a copy, since a container lets it borrow none.

    All instances share one inode. So each gets a first watch on an empty file of its own, which never has an
    event, and is known by the line that the kernel shows for that watch.
    """

    def __init__(self, rules: list[tuple[str, int]]) -> None:
        self._rules = rules
        self._instances: dict[bytes, tuple[int, int]] = {}
        """By that line: the instance and the empty file."""
        self._sweep_at = _FEWEST_TO_SWEEP

    def handlers(self) -> Handlers:
        return {"inotify_init": self._make, "inotify_init1": self._make, "inotify_add_watch": self._add}

    def _make(self, call: Call) -> None:
        flags = signed(call.arguments[0]) if call.name == "inotify_init1" else 0
        if len(self._instances) >= self._sweep_at:
            self._close_abandoned()
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, instance := kernel.call("inotify_init1", flags))
            stack.callback(os.close, mark := kernel.call("memfd_create", b"mark", _CLOSE_ON_EXEC))
            kernel.call("inotify_add_watch", instance, b"/proc/self/fd/%d" % mark, _MOVED_ITSELF)
            call.return_descriptor(instance, flags)
            self._instances[_first_watch(os.getpid(), instance)] = instance, mark
            stack.pop_all()

    def _add(self, call: Call) -> None:
        number, mask = signed(call.arguments[0]), call.arguments[2] & 0xFFFFFFFF
        call.descriptor_path(number)
        if (kept := self._instances.get(_first_watch(call.thread, number))) is None:
            raise refusal(errno.EINVAL)
        if not (path := call.text(call.arguments[1])):
            raise refusal(errno.ENOENT)
        with call.located(AT_FDCWD, path, follow=not mask & _DO_NOT_FOLLOW) as file:
            if not self._is_readable(file):
                raise refusal(errno.EACCES)
            call.succeed(kernel.call("inotify_add_watch", kept[0], os.fsencode(file), mask & ~_DO_NOT_FOLLOW))

    def _is_readable(self, located: str) -> bool:
        right = kernel.LIST if os.path.isdir(located) else kernel.READ_FILE
        path = f"{os.readlink(located)}/"
        return any(rights & right and path.startswith(f"{root.rstrip('/')}/") for root, rights in self._rules)

    def _close_abandoned(self) -> None:
        """Close the copies of instances that the command has closed. A user can have only a few."""
        held = set()
        for pid in processes.members():
            with contextlib.suppress(OSError):
                held |= {_first_watch(pid, int(number)) for number in os.listdir(f"/proc/{pid}/fd")}
        for key in self._instances.keys() - held:
            for descriptor in self._instances.pop(key):
                os.close(descriptor)
        self._sweep_at = len(self._instances) + _FEWEST_TO_SWEEP


def _first_watch(pid: int, number: int) -> bytes:
    """Empty if the descriptor is closed or is no inotify instance."""
    with contextlib.suppress(FileNotFoundError), open(f"/proc/{pid}/fdinfo/{number}", "rb") as file:
        return next((line for line in file if line.startswith(b"inotify wd:1 ")), b"")
    return b""
