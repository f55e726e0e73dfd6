import shutil
import signal

import pytest

from runner.errors import BadInput
from runner.evidence.ledger import Ledger
from runner.workers.remote_call import verified
from runner.workers.requests import WorkRequest
from support import harness
from support.cli import replay, start, wait_until
from support.cluster import FIXER, Cluster, install_fixer
from support.needs import need
from support.scripted_model import ScriptedModel, say
from support.sweeps import (
    A_DOLLAR_A_REQUEST,
    ASK,
    Planned,
    asking,
    assert_all_end,
    command,
    finish,
    tickets,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    need("curl")
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        running.start_worker("a")
        running.start_worker("b")
        yield running


def on(cluster, planned):
    return (*planned.dispatch, "--scheduler", cluster.address, "--per-server", 2)


def stalling(model, count):
    """The first `count` requests hang until `model.release` is set."""
    model.script = lambda request: say(fault="stall" if len(model.inferences) <= count else None)


def verdicts(planned):
    return {
        name: (result.outcome, harness.statuses(result), result.contract_digest)
        for name, result in planned.results().items()
    }


def test_workers_with_their_own_homes_and_installs_give_the_local_verdicts(cluster, tmp_path, fresh_home):
    task = harness.tiny_task(tmp_path / "t", setup="echo built > generated.log")
    env = cluster.tls | {"PATH": install_fixer(tmp_path)}
    with ScriptedModel() as model:
        agents = {"right": asking(model, "fixer", tool=["fixer"]), "wrong": command("echo 0 > answer.txt")}
        remote, local = (Planned(tmp_path / name, [task], agents, 3) for name in ("remote", "local"))
        replay(*on(cluster, remote), env=env, expect=0)
        assert len(model.inferences) == 3
        replay(*local.dispatch, env=env | {"REPLAY_HOME": str(tmp_path / "another")}, expect=0)

    assert verdicts(remote) == verdicts(local)
    assert remote.endings() == ["accepted"] * 3 + ["rejected"] * 3
    judged = [result for result in remote.results().values() if result.agent.label == "right"]
    homes = [cluster.folder / name for name in cluster.workers]
    assert {result.identities.tools["fixer"].path for result in judged} <= {f"{h}/bin/fixer" for h in homes}
    assert {result.ledger.id for result in judged} == {Ledger().id}
    assert [entry.outcome for entry in Ledger().entries()] == ["accepted"] * 3
    for home in homes:
        assert list(home.glob("home/cache/environments/*/generated/generated.log"))
        assert list(home.glob("home/cache/shipped/*/task.toml"))
        assert Ledger(home / "home/state/ledger.sqlite").entries() == []


def test_a_worker_whose_tool_differs_is_given_no_attempt(cluster, tiny, tmp_path, fresh_home):
    planned = Planned(tmp_path, [tiny], {"right": command("fixer", tool=["fixer"])}, 2)
    install_fixer(cluster.folder / "a", FIXER + "# another build\n")
    try:
        done = replay(*on(cluster, planned), env=cluster.tls | {"PATH": install_fixer(tmp_path)}, expect=0)
    finally:
        install_fixer(cluster.folder / "a")
    assert f"Nothing runs on tls://127.0.0.1:{cluster.port('a')}" in done.err
    assert planned.endings() == ["accepted"] * 2


@pytest.mark.parametrize("returns_unnoticed", [False, True])
def test_killing_a_worker_loses_its_attempt_and_no_other(
    cluster, tiny, tmp_path, fresh_home, returns_unnoticed
):
    with ScriptedModel() as model:
        stalling(model, 2)
        planned = Planned(tmp_path, [tiny], {"right": asking(model)}, 4)
        sweep, port = start(*on(cluster, planned), env=cluster.tls), cluster.port("a")
        wait_until(lambda: len(model.inferences) == 2)
        if returns_unnoticed:
            # Dask then runs the lost task again at once, and only the claim stands in its way.
            sweep.send_signal(signal.SIGSTOP)
        assert_all_end(cluster.kill_worker("a"))
        if returns_unnoticed:
            cluster.start_worker("a", port)
            wait_until(lambda: list((cluster.folder / "a").glob("home/cache/work/*/out")))
            sweep.send_signal(signal.SIGCONT)
        model.release.set()
        code, summary = finish(sweep)
    if not returns_unnoticed:
        cluster.start_worker("a")

    assert (code, summary["stops"]) == (0, {"worker-lost": 1})
    assert planned.endings() == ["accepted"] * 3 + ["worker-lost"]
    assert len(set(tickets(model))) == len(model.inferences) == 4
    [lost] = [result for result in planned.results().values() if result.stop]
    assert (lost.stop.stage, lost.stop.late, lost.ledger.id) == ("candidate", True, Ledger().id)
    assert sorted(entry.outcome for entry in Ledger().entries()) == ["accepted"] * 3 + ["stopped"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_ending_the_coordinator_ends_the_agent_and_its_attempt_stays_spent(
    cluster, tiny, tmp_path, fresh_home, ending
):
    with ScriptedModel() as model:
        stalling(model, 1)
        planned = Planned(tmp_path, [tiny], {"right": asking(model)}, 2)
        sweep = start(*on(cluster, planned), "--jobs", 1, env=cluster.tls)
        wait_until(model.stalled.is_set)
        agents = [agent for name in cluster.workers for agent in cluster.agents_of(name)]
        sweep.send_signal(ending)
        sweep.communicate()
        assert_all_end(agents)
        replay(*planned.dispatch, expect=0)
        assert len(model.inferences) == 2
    assert planned.endings() == ["accepted", "interrupted"]
    assert (planned.runs()[0] / "agent.stdout").exists() == (ending == signal.SIGINT)


@pytest.mark.parametrize("lost", ["worker", "coordinator"])
def test_a_cap_holds_on_a_cluster_and_counts_what_a_lost_attempt_spent(
    cluster, tiny, tmp_path, fresh_home, lost
):
    with ScriptedModel() as model:
        model.script = lambda request: say(fault="stall" if len(model.inferences) == 3 else None)
        planned = Planned(tmp_path, [tiny], {"dear": asking(model, ASK * 5, prices=A_DOLLAR_A_REQUEST)}, 2)
        words = (*on(cluster, planned), "--jobs", 1, "--max-cost", 4)
        sweep = start(*words, env=cluster.tls)
        wait_until(model.stalled.is_set)
        [name] = [name for name in cluster.workers if cluster.agents_of(name)]
        if lost == "worker":
            assert_all_end(cluster.kill_worker(name))
            cluster.start_worker(name)
        else:
            wait_until(
                lambda: any('"requests": 3' in note.read_text() for note in planned.out.glob("runs/.*.json"))
            )
            agents = cluster.agents_of(name)
            sweep.kill()
            sweep.communicate()
            assert_all_end(agents)
            sweep = start(*words, env=cluster.tls)
        code, summary = finish(sweep)
    assert (code, summary["cost_usd"], len(model.inferences)) == (3, 5, 6)
    assert set(planned.endings()) == {"sweep-cap", "worker-lost" if lost == "worker" else "interrupted"}
    assert not list(planned.out.glob("runs/.*"))


def test_a_client_with_no_certificate_is_refused(cluster, tiny, tmp_path):
    planned = Planned(tmp_path, [tiny], {"right": command()})
    assert "Cannot use the scheduler" in replay(*on(cluster, planned), expect=2).err
    assert not planned.out.exists()


def test_only_the_intact_run_that_was_ordered_and_claimed_is_believed(tiny, tmp_path):
    contract = harness.lock(tiny, command=harness.TINY_FIX)
    order = WorkRequest(kind="attempt", task=tiny.path, task_digest=tiny.spec.digest, contract=contract)
    run = harness.run(contract, tmp_path / "run", run_id=order.run_id).path
    assert verified(run, order, None, granted=True).outcome == "accepted"
    with pytest.raises(BadInput, match="not claimed"):
        verified(run, order, None, granted=False)
    with pytest.raises(BadInput, match="another run"):
        verified(run, order.model_copy(update={"attempt": 2}), None, granted=True)
    shutil.copy(run / "prompt.md", run / "candidate.patch")
    with pytest.raises(BadInput, match="fails the audit"):
        verified(run, order, None, granted=True)
