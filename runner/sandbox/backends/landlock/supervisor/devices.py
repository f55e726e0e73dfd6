"""Stands in for a private `/dev/shm` and `/dev/pts`. Granting the host's would share them."""

import contextlib
import errno
import os

from . import kernel
from .calls import Call, Handlers, refusal, signed

_SHARED_MEMORY, _TERMINALS = "/dev/shm/", "/dev/pts/"
_MAX_NAMES = 256
_CLOSE_ON_EXEC = 1
_KEPT_FLAGS = os.O_ACCMODE | os.O_TRUNC | os.O_APPEND | os.O_NONBLOCK


class Devices:
    """Named semaphores and shared memory are anonymous files, which end with the launch.

    Any other path is let through, and so is Landlock's to judge.
    """

    def __init__(self) -> None:
        self._named: dict[str, int] = {}

    def handlers(self) -> Handlers:
        by_name = {"open": self._open, "link": self._link, "unlink": self._unlink}
        return by_name | {f"{name}at": handler for name, handler in by_name.items()}

    def _open(self, call: Call) -> None:
        address, flags = call.arguments[call.name == "openat" :][:2]
        path, flags = call.text(address), signed(flags)
        if path.startswith(_TERMINALS) and path.removeprefix(_TERMINALS).isdigit():
            return _open_terminal(call, path, flags)
        if not _is_shared_memory(path):
            return call.let_through()
        if path not in self._named:
            if not flags & os.O_CREAT:
                raise refusal(errno.ENOENT)
            self._require_room()
            self._named[path] = kernel.call("memfd_create", b"shm", _CLOSE_ON_EXEC)
        elif flags & os.O_CREAT and flags & os.O_EXCL:
            raise refusal(errno.EEXIST)
        with open(os.open(f"/proc/self/fd/{self._named[path]}", flags & _KEPT_FLAGS), "rb", 0) as file:
            return call.return_descriptor(file.fileno(), flags)

    def _link(self, call: Call) -> None:
        old, new = map(call.text, call.arguments[1:4:2] if call.name == "linkat" else call.arguments[:2])
        if old not in self._named or not _is_shared_memory(new):
            return call.let_through()
        if new in self._named:
            raise refusal(errno.EEXIST)
        self._require_room()
        self._named[new] = os.dup(self._named[old])
        return call.succeed()

    def _unlink(self, call: Call) -> None:
        if not _is_shared_memory(path := call.text(call.arguments[call.name == "unlinkat"])):
            return call.let_through()
        if path not in self._named:
            raise refusal(errno.ENOENT)
        os.close(self._named.pop(path))
        return call.succeed()

    def _require_room(self) -> None:
        if len(self._named) >= _MAX_NAMES:
            raise refusal(errno.ENOSPC)


def _is_shared_memory(path: str) -> bool:
    return path.startswith(_SHARED_MEMORY) and "/" not in path.removeprefix(_SHARED_MEMORY)


def _open_terminal(call: Call, path: str, flags: int) -> None:
    """Open a terminal whose other end the caller holds, and so none of the user's."""
    _require_other_end(call, path)
    with open(os.open(path, flags & _KEPT_FLAGS | os.O_NOCTTY), "rb", 0) as terminal:
        _require_other_end(call, path)  # Until it was open, its number could have passed to another terminal.
        call.return_descriptor(terminal.fileno(), flags)


def _require_other_end(call: Call, path: str) -> None:
    for number in map(int, os.listdir(f"/proc/{call.thread}/fd")):
        with contextlib.suppress(FileNotFoundError):
            if call.descriptor_field(number, b"tty-index") == os.path.basename(path).encode():
                return
    raise refusal(errno.EACCES)
