"""Keeps one reaper process informed of the sandboxes that this process has running."""

import atexit
import contextlib
import subprocess
import threading
from collections.abc import Iterator

from runner.host.programs import base_python
from runner.sandbox import reaper

_lock = threading.Lock()
_process: "subprocess.Popen[bytes] | None" = None
_listed: set[str] = set()


@contextlib.contextmanager
def watched(entry: str) -> Iterator[None]:
    """Have the sandbox killed if this process dies inside the block."""
    with _lock:
        _send(f"+ {entry}\n")
        _listed.add(entry)
    try:
        yield
    finally:
        with _lock:
            _listed.discard(entry)
            _send(f"- {entry}\n")


def _send(line: str) -> None:
    global _process
    if _process is None or _process.poll() is not None:
        _process = subprocess.Popen(
            [base_python(), "-I", "-S", reaper.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            env={},
            start_new_session=True,
        )
        line = "".join(f"+ {entry}\n" for entry in _listed) + line
    assert _process.stdin is not None
    _process.stdin.write(line.encode())


@atexit.register
def _stop_reaper() -> None:
    if _process is not None:
        _process.communicate()
