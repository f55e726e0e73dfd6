"""The sandbox back ends. Each is one module, and one entry of `BACKENDS`."""

import sys

from runner.errors import Stop
from runner.sandbox.backend import Backend
from runner.sandbox.backends.bubblewrap import Bubblewrap
from runner.sandbox.backends.seatbelt import Seatbelt

BACKENDS: tuple[Backend, ...] = (Bubblewrap(), Seatbelt())


def native_backend() -> Backend:
    """The first back end for this platform."""
    for backend in BACKENDS:
        if backend.platform == sys.platform:
            return backend
    raise Stop("sandbox-unavailable", f"There is no sandbox for {sys.platform}.", "Use macOS or Linux.")
