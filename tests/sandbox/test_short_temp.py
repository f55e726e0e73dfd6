import os
import subprocess
import sys
from pathlib import Path

from runner.sandbox.backends.shared_host import with_short_temp
from support.launches import python_launch

KILLED_RUNNER = """
import os, pathlib, sys
from runner.sandbox.backends.shared_host import with_short_temp
from support.launches import python_launch
with with_short_temp(python_launch(pathlib.Path(sys.argv[1]), "")) as launch:
    print(launch.env["TMPDIR"], end="", flush=True)
    os.kill(os.getpid(), 9)
"""


def long_folder(tmp_path):
    (folder := tmp_path / ("d" * 100)).mkdir()
    return folder


def files_of(link):
    return list(link.parent.glob(f"{link.name}*"))


def test_a_link_in_use_stays_though_another_runner_cannot_see_its_target(tmp_path):
    launch = python_launch(long_folder(tmp_path), "")
    with with_short_temp(launch) as first:
        link = Path(first.env["TMPDIR"])
        link.resolve().rmdir()
        with with_short_temp(launch):
            assert link.is_symlink()
    assert not files_of(link)


def test_the_link_of_a_killed_runner_is_removed_by_the_next(tmp_path):
    folder = long_folder(tmp_path)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    killed = subprocess.run([sys.executable, "-c", KILLED_RUNNER, folder], env=env, capture_output=True)
    link = Path(killed.stdout.decode())
    assert killed.returncode == -9 and link.name.startswith("replay-tmp-"), killed.stderr
    with with_short_temp(python_launch(folder, "")):
        assert not files_of(link)
    assert (folder / "work").is_dir()
