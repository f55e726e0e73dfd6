"""What counts against the limits of time, memory and disk."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from runner.formats.profile import Limits
from support.cli import wait_until
from support.launches import run_python

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows files that have no name")
FORKS = """
import os, sys, time
held = bytearray(b"x") * (60 << 20)
for _ in range(4):
    if os.fork() == 0:
        if sys.argv[1] == "write":
            held[::4096] = bytes(len(held) // 4096)
        break
time.sleep(float(sys.argv[2]))
"""
MEMFD = """
import ctypes, mmap, os, sys, time
file = ctypes.CDLL(None).memfd_create(b"held", 0)
for _ in range(int(sys.argv[1])):
    os.write(file, b"x" * (1 << 20))
if sys.argv[2] == "mapped":
    view = mmap.mmap(file, 0)
    view[::4096]
    os.fork()
time.sleep(float(sys.argv[3]))
"""


def test_pages_that_forks_share_count_once_and_their_own_copies_count_each(tmp_path):
    limits = Limits(memory_mb=150)
    assert run_python(tmp_path, FORKS, "share", 0.6, limits=limits).exit_code == 0
    assert run_python(tmp_path, FORKS, "write", 50, limits=limits).limit == "memory_mb"


def test_a_process_that_takes_the_place_of_another_counts(tmp_path):
    code = """
import os, time
for megabytes, seconds in ((1, 0.5), (200, 20)):
    if os.fork() == 0:
        held = bytearray(b"x") * (megabytes << 20)
        time.sleep(seconds)
        os._exit(0)
    os.wait()
"""
    assert run_python(tmp_path, code, limits=Limits(memory_mb=100)).limit == "memory_mb"


@linux
def test_an_anonymous_file_counts_as_memory_and_only_once(tmp_path):
    limits = Limits(memory_mb=100)
    assert run_python(tmp_path, MEMFD, 120, "unmapped", 50, limits=limits).limit == "memory_mb"
    assert run_python(tmp_path, MEMFD, 60, "mapped", 0.6, limits=limits).exit_code == 0


@linux
def test_a_deleted_file_that_is_still_open_counts(tmp_path):
    async def nothing_named():
        return 0, 0

    code = """
import os, time
for name in range(30):
    file = os.open(str(name), os.O_CREAT | os.O_WRONLY)
    os.unlink(str(name))
    os.write(file, os.urandom(1 << 20))
time.sleep(50)
"""
    exited = run_python(tmp_path, code, limits=Limits(disk_mb=2, memory_mb=30), measure=nothing_named)
    assert exited.limit in ("disk_mb", "memory_mb")  # The second where the temporary folder is a tmpfs.


def test_credited_time_does_not_count(tmp_path):
    code, started = "import time; time.sleep(0.6)", time.monotonic()
    credited = run_python(
        tmp_path, code, timeout_seconds=0.2, credit_seconds=lambda: time.monotonic() - started
    )
    assert (credited.exit_code, credited.limit) == (0, None) and credited.seconds < 0.2
    assert (
        run_python(tmp_path, code, timeout_seconds=0.2, credit_seconds=lambda: 0.1).limit == "timeout_seconds"
    )


@pytest.mark.slow
def test_time_during_which_the_runner_is_suspended_does_not_count(tmp_path):
    waits = "import os, time\nopen('started', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    code = (
        "import pathlib, sys; from support.launches import run_python\n"
        "exited = run_python(pathlib.Path(sys.argv[1]), sys.argv[2], timeout_seconds=3)\n"
        "print(exited.exit_code, exited.limit, exited.seconds < 3)"
    )
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
    with subprocess.Popen(
        [sys.executable, "-c", code, tmp_path, waits], stdout=subprocess.PIPE, env=env
    ) as runner:
        wait_until((tmp_path / "work/started").exists)
        runner.send_signal(signal.SIGSTOP)
        time.sleep(3.5)
        runner.send_signal(signal.SIGCONT)
        time.sleep(0.2)
        (tmp_path / "work/go").touch()
        assert runner.communicate()[0].split() == [b"0", b"None", b"True"]
