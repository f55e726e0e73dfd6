"""Which back end a command uses, and that a weaker one never stands in unseen."""

import json
import os
import subprocess
import sys

import pytest

from support.cli import REPLAY, replay
from support.harness import TINY_FIX
from support.needs import need, need_bubblewrap, need_landlock
from support.scripted_model import ScriptedModel, run, say

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a choice")
UNCHOSEN = {"REPLAY_SANDBOX": ""}


def without_namespaces(*arguments):
    """`replay`, inside a namespace in which no further user namespace can be made."""
    need_bubblewrap(), need_landlock()
    closed = [
        need("bwrap"),
        "--unshare-user",
        "--disable-userns",
        "--cap-drop",
        "ALL",
        "--dev-bind",
        "/",
        "/",
    ]
    command = [*closed, *REPLAY, *map(str, arguments), "--json"]
    done = subprocess.run(command, env=os.environ | UNCHOSEN, capture_output=True, text=True)
    return json.loads(done.stdout), done.stderr


def test_bubblewrap_comes_first_and_the_variable_names_another(tiny):
    need_bubblewrap(), need_landlock()
    for chosen, used in (("", "bubblewrap"), ("Landlock ", "landlock")):
        done = replay("smoke", tiny.path, "--json", env={"REPLAY_SANDBOX": chosen}, expect=0)
        assert done.json["identities"]["sandbox"] == used and "confines less" not in done.err


@pytest.mark.parametrize("name", ["none", "seatbelt"])
def test_a_name_that_this_system_lacks_is_refused(tiny, name):
    assert "bubblewrap or landlock" in replay("smoke", tiny.path, env={"REPLAY_SANDBOX": name}, expect=2).err


@pytest.mark.slow
def test_without_namespaces_the_runner_says_so_and_codex_completes_a_run_on_landlock(tmp_path, tiny):
    need("codex")
    contract = tmp_path / "contract.toml"
    with ScriptedModel([run(TINY_FIX), say()]) as model:
        served = ("--model", model.name, "--model-url", model.url)
        without_namespaces("lock", tiny.path, "--agent", "codex", *served, "--out", contract)
        result, said = without_namespaces("run", contract)
    assert (result["outcome"], result["identities"]["sandbox"]) == ("accepted", "landlock")
    assert "bubblewrap did not start" in said and "Using landlock" in said


@pytest.mark.slow
def test_a_contract_locked_on_bubblewrap_stops_on_landlock_and_doctor_says_what_is_lost(tmp_path, tiny):
    need_bubblewrap()
    replay(
        "lock", tiny.path, "--agent", "reference", "--out", tmp_path / "contract.toml", env=UNCHOSEN, expect=0
    )
    result, _ = without_namespaces("run", tmp_path / "contract.toml")
    assert (result["stop"]["code"], result["agent"]["started"]) == ("capability-missing", False)
    assert "private-network" in result["stop"]["message"]
    report, _ = without_namespaces("doctor")
    (passed_over,) = (check for check in report["checks"] if check["name"] == "bubblewrap")
    assert report["ok"] and "hidden-metadata" in passed_over["found"] and "namespaces" in passed_over["fix"]
