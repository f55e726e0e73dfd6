"""Programs that some tests need. A missing one skips the test, or fails it where all must be installed."""

import os
import shutil

import pytest

from runner.sandbox.backends.bubblewrap import Bubblewrap
from runner.sandbox.backends.landlock import Landlock


def lacking(what):
    if os.environ.get("REPLAY_REQUIRE_TOOLS") == "1":
        pytest.fail(f"{what} is required here, and is missing")
    pytest.skip(f"{what} is not installed")


def need(name):
    """The path of a program."""
    return shutil.which(name) or lacking(name)


def need_bubblewrap():
    if Bubblewrap().obstacle():
        lacking("a bubblewrap that can start")


def need_landlock():
    if Landlock().obstacle():
        lacking("a kernel with Landlock")
