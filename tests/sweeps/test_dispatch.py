import shutil
import signal

import anyio
import psutil
import pytest

from runner.errors import BadInput
from runner.evidence.ledger import Ledger
from runner.evidence.seal import audit_seal
from runner.formats.sweep import read_calibrations, read_sweep
from runner.formats.sweep_options import SweepOptions
from runner.sweeps.dispatch import run_sweep
from runner.sweeps.plans import PlanLimits, read_plan
from runner.sweeps.session import Session
from runner.tasks.folder import read_task
from runner.workers.local import local_pool
from support import harness
from support.cli import replay, start, wait_until
from support.needs import need
from support.scripted_model import say
from support.sweeps import Planned, asking, assert_all_end, command, finish, write_toml

pytestmark = [pytest.mark.anyio, pytest.mark.xdist_group("sweeps")]


@pytest.fixture(scope="module")
async def pool(shared_home):
    need("curl")
    async with local_pool(jobs=2, per_server=1) as workers:
        yield workers


async def sweep(planned, pool, listener=lambda event, summary: None):
    checked = await read_plan(planned.plan, PlanLimits(planned.templates))
    return await run_sweep(checked, planned.out, SweepOptions(), Session(pool, listener=listener))


def unfixable_copy(task, folder):
    """The task with a test command that no patch can satisfy."""
    spec = shutil.copytree(task.path, folder) / "task.toml"
    spec.write_text(spec.read_text().replace('"sh run.sh"', '"false"'))
    return read_task(folder)


@pytest.mark.slow
async def test_a_sweep_is_sealed_first_keeps_to_each_cap_and_never_spends_twice(tiny, tmp_path, pool, model):
    planned = Planned(tmp_path, [tiny], {"right": asking(model), "idle": command("true")}, 2)
    running, together = [], set()

    def listen(event, summary):
        if event["event"] == "attempt-started":
            assert audit_seal(planned.out / "plan") == []
            running.append(event["agent"])
            together.add(tuple(sorted(running)))
        elif event["event"] == "attempt-ended":
            running.remove(event["agent"])

    first = await sweep(planned, pool, listen)
    assert (first.state, first.agents["right"].accepted, first.agents["idle"].rejected) == ("done", 2, 2)
    assert ("idle", "right") in together
    assert ("right", "right") not in together
    results = planned.results()
    assert await sweep(planned, pool) == first
    assert planned.results() == results

    shutil.rmtree(planned.runs()[-1])
    assert (await sweep(planned, pool)).spent_elsewhere == 1
    assert len(model.inferences) == 2

    write_toml(planned.plan, planned.data | {"attempts": 3})
    with pytest.raises(BadInput, match=r"has changed .*`attempts`"):
        await sweep(planned, pool)
    write_toml(planned.plan, planned.data)
    next(planned.out.glob("plan/contracts/*")).write_text("")
    with pytest.raises(BadInput, match=r"sealed plan .* is damaged"):
        await sweep(planned, pool)


@pytest.mark.slow
async def test_a_dead_model_server_pauses_the_sweep_and_resuming_spends_nothing_until_it_is_back(
    tiny, tmp_path, pool, model
):
    planned = Planned(tmp_path, [tiny], {"right": asking(model)}, 5)

    def kill_the_server(event, summary):
        model.hang_up |= event["event"] == "attempt-ended"

    for listener in (kill_the_server, lambda event, summary: None):
        paused = await sweep(planned, pool, listener)
        assert (paused.state, paused.cause.code, paused.remaining) == ("paused", "model-unavailable", 1)
        assert len(Ledger().spent(read_sweep(planned.out).cells[0].contract_digest)) == 4
    model.hang_up = False
    assert (await sweep(planned, pool)).state == "done"
    assert planned.endings() == ["accepted"] * 2 + ["model-unavailable"] * 3


@pytest.mark.slow
async def test_a_task_that_fails_calibration_is_skipped_and_like_the_sweep_is_hidden(tiny, tmp_path, pool):
    # A pinned tool makes the `lib` beside its `bin` readable, so only being named keeps these two out of sight.
    tool, readable = tmp_path / "bin/tool", tmp_path / "lib"
    tool.parent.mkdir()
    shutil.copy(need("true"), tool)
    broken = unfixable_copy(tiny, readable / "broken")
    look = f"cd {readable} && ls -d plan.toml broken/base.tar sweep/plan; cd - >/dev/null; {harness.TINY_FIX}"
    planned = Planned(readable, [tiny, broken], {"right": command(look, tool=[str(tool)])})
    summary = await sweep(planned, pool)
    assert (summary.state, summary.accepted, summary.skipped) == ("done", 1, 1)
    assert [result.task.digest for result in planned.results().values()] == [tiny.spec.digest]
    assert (planned.runs()[0] / "agent.stdout").read_text() == "plan.toml\n"
    statuses = read_calibrations(planned.out, read_sweep(planned.out))
    assert [statuses[task.spec.digest].status for task in (tiny, broken)] == ["passed", "failed"]
    assert await sweep(planned, pool) == summary


@pytest.mark.slow
async def test_a_killed_worker_takes_its_agent_with_it_and_is_replaced(tiny, tmp_path, pool, model):
    model.script = lambda request: say(fault="stall" if len(model.inferences) == 1 else None)
    planned = Planned(tmp_path, [tiny], {"right": asking(model)}, 2)

    def kill_the_worker():
        wait_until(model.stalled.is_set)
        families = {child: child.children(recursive=True) for child in psutil.Process().children()}
        [worker] = [child for child, family in families.items() if "curl" in [p.name() for p in family]]
        worker.kill()
        assert_all_end(families[worker])

    async with anyio.create_task_group() as group:
        group.start_soon(anyio.to_thread.run_sync, kill_the_worker)
        assert (await sweep(planned, pool)).state == "done"
    assert planned.endings() == ["accepted", "interrupted"]
    assert len(model.inferences) == 2


@pytest.mark.slow
def test_the_command_outlives_its_terminal_holds_its_folder_and_resumes_after_ctrl_c(tiny, tmp_path, model):
    model.script = lambda request: say(fault="stall" if len(model.inferences) == 2 else None)
    planned = Planned(tmp_path, [tiny], {"right": asking(model)}, 3)
    process = start(*planned.dispatch)
    wait_until((planned.out / "plan").exists)
    process.send_signal(signal.SIGHUP)
    wait_until(model.stalled.is_set)
    assert "Another process is running" in replay(*planned.dispatch, expect=2).err
    process.send_signal(signal.SIGINT)
    code, summary = finish(process)
    assert (code, summary["state"], summary["remaining"]) == (130, "interrupted", 1)

    resumed = replay(*planned.dispatch[:-1], expect=0)
    assert "done: 3 of 3" in resumed.out
    assert planned.endings() == ["accepted", "accepted", "interrupted"]
    assert len(model.inferences) == 3
