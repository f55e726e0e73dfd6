import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.cli import replay

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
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
