"""Opens the files of `/proc` for the command, except those of other processes, whose arguments they show.

Landlock can grant `/proc` only whole, so the command has no right to its files. A call that is let through
therefore gains nothing by changing its path, or by reaching `/proc` in a way that is not noticed here.
"""

import errno
import os

from . import processes
from .calls import AT_FDCWD, Call, refusal, signed

_LINKS = {
    "/etc/mtab": "/proc/self/mounts",
    "/proc/mounts": "/proc/self/mounts",
    "/proc/net": "/proc/self/net",
}


def open_for_reading(call: Call) -> None:
    arguments = call.arguments if call.name == "openat" else (AT_FDCWD, *call.arguments)
    flags = signed(arguments[2])
    try:
        path = _absolute(call, signed(arguments[0]), call.text(arguments[1]))
    except OSError:
        return call.let_through()
    if not path.startswith(("/proc/", "/etc/mtab")):
        return call.let_through()
    with call.located(AT_FDCWD, _as_the_caller_means(call, path), follow=not flags & os.O_NOFOLLOW) as file:
        # It may have led elsewhere, as `/proc/self/exe` does.
        if not (real := os.readlink(file)).startswith("/proc/"):
            return call.let_through()
        owner = real.split("/")[2]
        if owner.isdigit() and not processes.is_member(int(owner)):
            raise refusal(errno.ESRCH)  # To this error, a program that lists processes passes on to the next.
        descriptor = os.open(file, os.O_RDONLY | flags & os.O_NONBLOCK)
    try:
        return call.return_descriptor(descriptor, flags)
    finally:
        os.close(descriptor)


def _absolute(call: Call, folder: int, path: str) -> str:
    if path.startswith("/") or not path:
        return path
    start = "cwd" if folder == AT_FDCWD else f"fd/{folder}"
    return os.path.join(os.readlink(f"/proc/{call.thread}/{start}"), path)


def _as_the_caller_means(call: Call, path: str) -> str:
    """The path with the caller's id in place of `self`, which here would be the supervisor."""
    path = os.path.normpath(path)
    for link, target in _LINKS.items():
        if f"{path}/".startswith(f"{link}/"):
            path = target + path.removeprefix(link)
    _, _, name, *rest = path.split("/")
    if name not in ("self", "thread-self"):
        return path
    own = f"/proc/{processes.process_of(call.thread)}"
    return os.path.join(own if name == "self" else f"{own}/task/{call.thread}", *rest)
