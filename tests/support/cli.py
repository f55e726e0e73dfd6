"""Runs the real `replay` command."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

REPLAY = [sys.executable, "-m", "runner"]


@dataclass(frozen=True)
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def replay(*arguments, expect=None, env=None, cwd=None, timeout=300):
    """`env` adds to this process's variables. A traceback fails the test, unless a refusal quotes it."""
    done = subprocess.run(
        [*REPLAY, *map(str, arguments)],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=timeout,
    )
    assert "Traceback (most recent call last)" not in done.stderr or done.returncode == 2, done.stderr
    assert "\nTraceback (most recent call last)" not in f"\n{done.stderr}", done.stderr
    assert expect is None or done.returncode == expect, (
        f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    )
    return Done(done.returncode, done.stdout, done.stderr)


def start(*arguments, env=None):
    """Start it in a process group of its own, as a shell would."""
    return subprocess.Popen(
        [*REPLAY, *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
        start_new_session=True,
    )


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.005)
    return value
