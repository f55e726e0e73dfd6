"""The sandbox back ends. Each is one module or folder, and one entry of `BACKENDS`."""

import functools
import logging
import os
import sys

from runner.errors import BadInput, Stop
from runner.sandbox.backend import Backend
from runner.sandbox.backends.bubblewrap import Bubblewrap
from runner.sandbox.backends.landlock import Landlock
from runner.sandbox.backends.seatbelt import Seatbelt

BACKENDS: tuple[Backend, ...] = (Bubblewrap(), Landlock(), Seatbelt())
"""For each platform, the strongest comes first."""
CHOICE = "REPLAY_SANDBOX"


def platform_backends() -> list[Backend]:
    if found := [backend for backend in BACKENDS if backend.platform == sys.platform]:
        return found
    raise Stop("sandbox-unavailable", f"There is no sandbox for {sys.platform}.", "Use macOS or Linux.")


def native_backend() -> Backend:
    """The back end that `REPLAY_SANDBOX` names, or else the first for this platform that can start."""
    if not (name := os.environ.get(CHOICE, "").strip().lower()):
        return _first_usable()
    by_name = {backend.name: backend for backend in platform_backends()}
    if name not in by_name:
        raise BadInput(f"{CHOICE} is {name!r}. On this system it can be {' or '.join(by_name)}.")
    return by_name[name]


@functools.cache
def _first_usable() -> Backend:
    """The first back end that can start, or else the first of all, on which a run then stops."""
    first, *others = platform_backends()
    if not others or (obstacle := first.obstacle()) is None:
        return first
    warn = logging.getLogger("runner").warning
    for backend in others:
        if (also := backend.obstacle()) is None:
            warn(
                "%s Using %s, which confines less; `replay doctor` says more.", obstacle.message, backend.name
            )
            return backend
        warn("%s", also.message)
    return first
