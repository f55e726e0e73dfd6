"""For the back ends that have no mounts, and so no `/tmp` of their own."""

import contextlib
import dataclasses
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from runner.sandbox.backend import Launch

_LONGEST_TEMP = 103 - 36  # A socket's address holds 103 bytes on macOS, and multiprocessing adds up to 36.
_PREFIX = "replay-tmp-"


@contextlib.contextmanager
def with_short_temp(launch: Launch) -> Iterator[Launch]:
    """The launch, with a `TMPDIR` in which a Unix socket can be named: if need be, a link to the real one."""
    temp = launch.env.get("TMPDIR", "")
    if len(os.fsencode(temp)) <= _LONGEST_TEMP:
        yield launch
        return
    folder = Path("/tmp").resolve()
    for left in folder.glob(f"{_PREFIX}*"):
        # A killed runner leaves its link, and recovery removes the target.
        with contextlib.suppress(OSError):
            if left.lstat().st_uid == os.getuid() and left.is_symlink() and not left.exists():
                left.unlink()
    link = folder / f"{_PREFIX}{secrets.token_hex(6)}"
    try:
        link.symlink_to(temp)
    except OSError:  # A container may have no /tmp to write in.
        yield launch
        return
    try:
        yield dataclasses.replace(launch, env={**launch.env, "TMPDIR": str(link)})
    finally:
        link.unlink(missing_ok=True)
