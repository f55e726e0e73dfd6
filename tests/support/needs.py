"""Programs that some tests need. A missing one skips the test, or fails it where all must be installed."""

import os
import shutil

import pytest


def lacking(what):
    if os.environ.get("REPLAY_REQUIRE_TOOLS") == "1":
        pytest.fail(f"{what} is required here, and is missing")
    pytest.skip(f"{what} is not installed")


def need(name):
    """The path of a program."""
    return shutil.which(name) or lacking(name)
