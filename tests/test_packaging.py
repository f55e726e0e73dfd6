import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import runner
from support import harness
from support.cli import replay
from support.repos import Repo

ROOT = Path(__file__).parent.parent


def test_smoke_is_accepted_from_a_built_wheel_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "-wn", "-o", tmp_path, ROOT], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert {"runner/py.typed", "runner/_data/contracts/schemas/contract.schema.json"} <= set(
            wheel.namelist()
        )
    code = "import sys, runner.cli.main as m; print(m.__file__, file=sys.stderr); m.main()"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "REPLAY_HOME": str(tmp_path / "home")}
    done = subprocess.run(
        [sys.executable, "-c", code, "smoke", "--json"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.stderr.startswith(str(tmp_path / "site"))
    assert json.loads(done.stdout)["outcome"] == "accepted", done.stderr


def test_help_loads_none_of_the_heavy_libraries():
    code = "import sys, runner.cli.main as m; m.app(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "typer" in loaded and not {"pydantic", "anyio", "rich", "httpx", "git", "psutil"} & set(loaded)


def test_the_shell_completes_commands():
    env = {"_REPLAY_COMPLETE": "complete_bash", "COMP_WORDS": "replay sm", "COMP_CWORD": "1"}
    assert replay(env=env, expect=0).out.split() == ["smoke"]


def test_the_api_goes_from_a_commit_to_an_audited_run(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit(harness.TINY_BASE)
    with pytest.raises(runner.Refused) as refused:
        runner.freeze(repo.path, "HEAD", tmp_path / "task", setup="", test="sh run.sh")
    assert refused.value.code == "root-commit"
    task = runner.freeze(
        repo.path, repo.commit(harness.TINY_CHANGE), tmp_path / "task", setup="", test="sh run.sh"
    )
    with pytest.raises(runner.BadInput, match="the nearest is `timeout_seconds`"):
        runner.lock(task, "reference", timeout_second=1)
    runner.lock(task, "command", tmp_path / "contract.toml", command=harness.TINY_FIX, timeout_seconds=60)
    run = runner.run(tmp_path / "contract.toml")
    assert run.result.outcome == "accepted" and runner.audit(run.path) == []
    assert runner.score(task.path, b"not a patch").result.gates["apply"].status == "fail"
