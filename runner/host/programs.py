"""Finds the programs that the runner itself starts."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from runner.errors import BadInput
from runner.host.log import logged_command

_PACKAGES = {"bwrap": "bubblewrap", "bsdtar": "libarchive-tools", "node": "nodejs"}
# On macOS these are launchers in /usr/bin for the programs of the selected developer folder.
_XCRUN_SHIMS = frozenset({"git", "python3", "make", "cc", "c++", "clang", "clang++", "gcc", "g++", "swift"})


def find_program(name: str, platform: str = sys.platform) -> Path | None:
    """The file that `name` runs, with links and Apple's launchers resolved."""
    found = shutil.which(os.path.expanduser(name))
    if found is None and name in _PACKAGES:  # With no right to install, scripts/demo puts them here.
        found = shutil.which(name, path=os.path.dirname(sys.executable))
    if found is None:
        return None
    if platform == "darwin" and found == f"/usr/bin/{name}" and name in _XCRUN_SHIMS:
        found = _xcrun(name) or found
    return Path(os.path.realpath(found))


def require_program(name: str) -> Path:
    if path := find_program(name):
        return path
    raise BadInput(f"{name} is not on PATH. {install_hint(name)}")


def install_hint(name: str) -> str:
    if sys.platform == "linux" and name in _PACKAGES:
        return f"On Debian or Ubuntu: sudo apt-get install {_PACKAGES[name]}"
    return "Install it, or add its folder to PATH."


def base_python() -> Path:
    """The interpreter behind this process, outside any virtual environment."""
    return Path(os.path.realpath(getattr(sys, "_base_executable", sys.executable)))


@functools.cache
def _xcrun(name: str) -> str | None:
    xcrun = shutil.which("xcrun") or "/usr/bin/xcrun"
    done = run_program(xcrun, "--find", name)
    return os.fsdecode(done.stdout.strip()) if done.returncode == 0 else None


def run_program(*argv: str | Path, **options: Any) -> "subprocess.CompletedProcess[bytes]":
    """Run a program outside the sandbox, and capture its output. `options` go to `subprocess.run`."""
    with logged_command(argv) as details:
        # In a session of its own it does not get Ctrl-C, so the runner can clean up in order.
        done = subprocess.run(argv, capture_output=True, start_new_session=True, check=False, **options)
        details["exit_code"] = done.returncode
    return done


def default_jobs() -> int:
    return min(4, os.cpu_count() or 1)
