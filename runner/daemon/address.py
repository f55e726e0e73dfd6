"""Where the daemon listens."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from runner.host.folders import socket_dir

_MAX_ADDRESS_BYTES = 103
"""macOS's limit. Linux allows four more."""


def socket_path() -> Path:
    return socket_dir() / "daemon.sock"


@contextlib.contextmanager
def short_address(path: Path) -> Iterator[str]:
    """A name for `path` that fits a socket's address: if need be, through a link in a private folder."""
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
        return
    # Not TMPDIR, which may be as deep as the home.
    with tempfile.TemporaryDirectory(prefix="replay-", dir="/tmp") as folder:
        (link := Path(folder, "run")).symlink_to(path.parent)
        yield str(link / path.name)
