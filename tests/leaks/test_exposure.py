"""Copies of a fix that turn up after a task was frozen: in an agent's tools, or on another machine."""

import dataclasses
import os
import shlex
import sys
import venv

import anyio
import pytest

from runner.environments.store import find_environment
from runner.errors import Refused
from runner.formats.sweep_options import SweepOptions
from runner.leaks.exposure import find_leaks
from runner.leaks.scan import answer_of
from runner.sandbox.backends.seatbelt import Seatbelt
from runner.sandbox.grants import shipped_profile
from runner.sweeps.dispatch import run_sweep
from runner.sweeps.plans import PlanLimits, read_plan
from runner.sweeps.session import Session
from runner.tools.pinning import find_tools
from runner.workers.local import local_pool
from runner.workers.requests import WorkRequest, execute
from support import harness
from support.cli import replay
from support.sweeps import Planned, command
from support.tasks import SHELL, frozen

BROKEN = """\
def litres_needed(cups):
    millilitres_in_a_cup = 250
    lost_as_steam = 20 * cups
    return cups * millilitres_in_a_cup / 1000
"""
FIXED = BROKEN.replace("cups * millilitres_in_a_cup /", "(cups * millilitres_in_a_cup + lost_as_steam) /")
NEW_TEST = {"tests/steam.sh": "python3 -c 'from kettle import *; assert litres_needed(4) > 1'\n"}


def kettle_task(folder, **options):
    base, fix = harness.TINY_BASE | {"kettle.py": BROKEN}, {"kettle.py": FIXED} | NEW_TEST
    return frozen(folder, base, fix, **SHELL, **options)


def install_brewer(prefix, kettle):
    """A Python program that depends on the project. Returns the program, and its copy of the project."""
    venv.create(prefix, symlinks=True)
    copy = prefix / "lib/python{}.{}/site-packages/kettle.py".format(*sys.version_info)
    copy.write_text(kettle)
    program = prefix / "bin/brewer"
    program.write_text(f"#!{prefix}/bin/python\nimport kettle\nprint(open(kettle.__file__).read(), end='')\n")
    program.chmod(0o755)
    return str(program), copy


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return kettle_task(tmp_path_factory.mktemp("kettle"))


@pytest.mark.slow
def test_an_agent_whose_packages_hold_the_fix_is_locked_only_if_that_is_accepted(task, tmp_path):
    brewer, copy = install_brewer(tmp_path / "agent", FIXED)
    out = tmp_path / "contract.toml"
    lock = ("lock", task.path, "--agent", "command", "--command", "brewer > kettle.py", "--tool", brewer)
    leak = f"{copy} holds the change to kettle.py"
    assert leak in replay(*lock, "--out", out, expect=2).err
    assert not out.exists()

    replay(*lock, "--out", out, "--accept-leak", expect=0)
    done = replay("run", out, "--out", tmp_path / "run", expect=0)
    assert f"accepted leak: {leak}" in done.out
    assert "an accepted leak" in replay("report", tmp_path / "run", expect=0).out


def test_an_earlier_release_is_no_leak_until_it_is_upgraded(task, tmp_path):
    brewer, copy = install_brewer(tmp_path / "agent", BROKEN)
    assert harness.lock(task, command="true", tool=[brewer], accept_leak=True).accepted_leaks == []
    (copy.parent / "later").mkdir()
    (copy.parent / "later/kettle.py").write_text(FIXED)
    with pytest.raises(Refused, match=r"later/kettle\.py"):
        harness.lock(task, command="true", tool=[brewer])


def test_a_tool_inside_the_source_repository_is_searched_though_the_repository_is_hidden(tmp_path):
    task = kettle_task(tmp_path)
    brewer, copy = install_brewer(tmp_path / "repo/.venv", FIXED)
    contract = harness.lock(task, command="true", tool=[brewer], accept_leak=True)
    assert contract.accepted_leaks == [f"{copy} holds the change to kettle.py"]


def test_a_sweep_searches_for_the_answer_to_each_task(tiny, task, tmp_path):
    brewer, _ = install_brewer(tmp_path / "agent", FIXED)
    planned = Planned(tmp_path, [tiny, task], {"tea": command(tool=[brewer])})
    assert f"could read the answer to {task.spec.name}" in replay(*planned.dispatch, expect=2).err
    assert not planned.out.exists()


@pytest.mark.anyio
async def test_a_copy_that_only_the_worker_sees_pauses_the_sweep_before_any_attempt(tmp_path):
    brewer, copy = install_brewer(tmp_path / "tool", BROKEN)
    task = await anyio.to_thread.run_sync(lambda: kettle_task(tmp_path, tools=[brewer]))
    planned = Planned(tmp_path, [task], {"idle": command("true")})

    def upgrade(event, summary):
        if event["event"] == "sweep-sealed":
            copy.write_text(FIXED)

    checked = await read_plan(planned.plan, PlanLimits(planned.templates))
    async with local_pool(jobs=1, per_server=1) as pool:
        summary = await run_sweep(checked, planned.out, SweepOptions(), Session(pool, listener=upgrade))
    assert (summary.state, planned.runs()) == ("paused", [])
    assert f"{copy} holds the change to kettle.py" in summary.cause.message


def test_a_worker_that_has_a_masked_copy_at_another_path_is_refused(tmp_path, monkeypatch):
    def prepared(**options):
        order = WorkRequest(kind="prepare", task=task.path, task_digest=task.spec.digest, **options)
        return anyio.run(lambda: execute(order, anyio.Event())).fault

    def use(machine):
        _, copy = install_brewer(tmp_path / machine, FIXED)
        (tmp_path / f"{machine}-path").mkdir()
        (tmp_path / f"{machine}-path/brewer").symlink_to(tmp_path / machine / "bin/brewer")
        monkeypatch.setenv("PATH", str(tmp_path / f"{machine}-path"), prepend=os.pathsep)
        return str(copy)

    here = use("here")
    task = kettle_task(tmp_path, tools=["brewer"])
    assert task.spec.leaks.masked == [here]
    assert prepared() is None
    there = use("there")
    assert there in prepared().message
    assert prepared(accept_leak=True) is None


def test_a_copy_that_is_installed_after_lock_is_refused_before_the_attempt_is_spent(tmp_path, model):
    brewer, copy = install_brewer(tmp_path / "tool", BROKEN)
    task = kettle_task(tmp_path, tools=[brewer])
    options = ("--agent", "command", "--command", "true", "--model", model.name, "--model-url", model.url)
    replay("lock", task.path, *options, "--out", contract := tmp_path / "contract.toml", expect=0)
    copy.write_text(FIXED)
    assert f"{copy} holds the change" in replay("run", contract, "--out", tmp_path / "run", expect=2).err
    copy.write_text(BROKEN)
    assert replay("run", contract, "--out", tmp_path / "run", "--json").json["model_attempts"] == 0
    assert "attempt-consumed" not in (tmp_path / "run/result.json").read_text()


def test_lock_finds_a_copy_in_the_environment_that_the_task_does_not_mask(tmp_path):
    base, fix = harness.TINY_BASE | {"kettle.py": BROKEN}, {"kettle.py": FIXED} | NEW_TEST
    setup = f'printf %s {shlex.quote(FIXED)} | gzip > "$REPLAY_ENV_DIR/cached"'
    task = frozen(tmp_path, base, fix, setup=setup, test="sh run.sh")
    assert harness.lock(task, command="true").accepted_leaks == []
    task.spec.leaks.masked.clear()
    with pytest.raises(Refused, match="data/cached holds the change"):
        harness.lock(task, command="true")


def test_other_tasks_and_runs_are_hidden_where_they_lie_in_a_system_folder(task, tmp_path):
    class InUsr(Seatbelt):
        def system_roots(self, profile):
            return [str(tmp_path)]

    for name in ("tasks/own/task.toml", "tasks/later/task.toml", "runs/first/events.jsonl", "tasks/notes/a"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    config = task.config(InUsr(), find_environment(task.spec.environment), find_tools([]))
    config = dataclasses.replace(config, secrets=[tmp_path / "tasks/own", tmp_path / "runs/second"])
    grants = config.common_grants(shipped_profile("candidate"))
    assert [path.name for path in tmp_path.glob("*/*") if grants.can_read(path)] == ["notes"]


def test_homebrews_libraries_are_searched_where_seatbelt_lets_them_be_read(task, tmp_path):
    class WithHomebrew(Seatbelt):
        def system_roots(self, profile):
            return [str(tmp_path / "Cellar"), str(tmp_path / "lib")]

    readable = [
        tmp_path / "Cellar/brewer/2.0/libexec/lib/python3.13/site-packages/kettle.py",
        tmp_path / "lib/python3.13/site-packages/kettle.py",
    ]
    for path in (*readable, tmp_path / "var/lib/python3.13/kettle.py"):
        path.parent.mkdir(parents=True)
        path.write_text(FIXED)
    config = task.config(WithHomebrew(), find_environment(task.spec.environment), find_tools([]))
    answers = [answer_of("kettle.py", BROKEN.encode(), FIXED.encode())]
    assert [leak.path for leak in find_leaks(config, answers)] == readable
    masked = dataclasses.replace(config, secrets=readable[:1])
    assert [leak.path for leak in find_leaks(masked, answers)] == readable[1:]
