"""Finds the programs that the runner itself starts."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from runner.errors import BadInput

_PACKAGES = {"bwrap": "bubblewrap", "bsdtar": "libarchive-tools", "node": "nodejs"}
# On macOS these are launchers in /usr/bin for the programs of the selected developer folder.
_XCRUN_SHIMS = frozenset({"git", "python3", "make", "cc", "c++", "clang", "clang++", "gcc", "g++", "swift"})


def find_program(name: str, platform: str = sys.platform) -> Path | None:
    """The file that `name` runs, with links and Apple's launchers resolved."""
    found = shutil.which(os.path.expanduser(name))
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
    done = subprocess.run([xcrun, "--find", name], capture_output=True, text=True, check=False)
    return done.stdout.strip() if done.returncode == 0 else None
