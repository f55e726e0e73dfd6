"""Signals, races and full disks. REPLAY_CHAOS_RUNS=200 gives the long version of the random test."""

import json
import os
import random
import signal
import subprocess
import sys
import time

import anyio
import pytest

from runner.attempt.locking import write_contract
from runner.attempt.recovery import recover_runs
from runner.attempt.state import CheckOnly, Request
from runner.attempt.supervisor import run_attempt
from runner.cli.signals import run_async
from runner.errors import STAGES, BadInput
from runner.evidence.ledger import Ledger
from runner.evidence.runs import audit_run, read_result
from support import harness
from support.cli import REPLAY, replay, start, wait_until
from support.harness import TINY_FIX
from support.leftovers import processes_in, workspaces_in
from support.needs import need

ASK = r"""python3 -I -S -c '
import os, socket
name, url, token = (os.environ["REPLAY_MODEL" + each] for each in ("", "_URL", "_TOKEN"))
body = "{\"model\": \"%s\", \"messages\": []}" % name
head = f"Host: a\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}"
peer = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
peer.sendall(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
assert b" 200 " in peer.recv(99)'"""
DETACH = "(sleep 300 >/dev/null 2>&1 &)"


def locked(folder, task, model, command, **options):
    contract = harness.lock(task, command=command, model=model.name, model_url=model.url, **options)
    write_contract(contract, folder / "contract.toml")
    return contract, folder / "contract.toml"


def test_an_attempt_is_spent_once_and_rehearsals_are_listed(tmp_path, tiny, model, fresh_home):
    contract, _ = locked(tmp_path, tiny, model, f"{ASK} && {TINY_FIX}", attempts=2)
    assert harness.run(contract, candidate=CheckOnly()).result.stop is None
    rehearsal = harness.run(contract, explore=True).result
    first, again = harness.run(contract).result, harness.run(contract).result
    assert (rehearsal.authority, first.authority) == ("exploratory", "authoritative")
    assert (first.outcome, first.model_attempts) == ("accepted", 1)
    assert [run.run_id for run in first.ledger.earlier_runs] == [rehearsal.run_id]
    assert (again.stop.code, again.model_attempts, again.agent.started) == ("attempt-consumed", 0, False)
    assert harness.run(contract, candidate=CheckOnly()).result.stop.code == "attempt-consumed"
    assert len(harness.run(contract, attempt=2).result.ledger.earlier_runs) == 2
    assert len(model.inferences) == 3


def test_a_stop_spends_the_attempt_but_bad_input_does_not(tmp_path, tiny, model):
    contract, _ = locked(tmp_path, tiny, model, TINY_FIX)
    with pytest.raises(BadInput, match="inside the source repository"):
        harness.run(contract, tiny.path.parent / "repo/run")
    assert not Ledger().spent(contract.digest)
    model.digest = "0" * 64
    assert harness.run(contract).result.stop.code == "model-identity-mismatch"
    assert harness.run(contract).result.stop.code == "attempt-consumed"


@pytest.mark.slow
def test_twenty_racing_processes_start_one_agent(tmp_path, tiny, model, fresh_home):
    _, file = locked(tmp_path, tiny, model, f"{ASK} && {TINY_FIX}")
    # Each loads the library and then waits for its input to close, so that all reach the ledger together.
    code = "import runner.cli.commands.attempts, runner.cli.main as m; print(flush=True); input(); m.main()"
    racers = [
        subprocess.Popen(
            [sys.executable, "-c", code, "run", file, "--json"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        for _ in range(20)
    ]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.write(b"\n")
    results = [json.loads(racer.communicate()[0]) for racer in racers]
    assert [result["outcome"] for result in results if result["agent"]["started"]] == ["accepted"]
    assert [result["stop"]["code"] for result in results if result["stop"]] == ["attempt-consumed"] * 19
    assert len(model.inferences) == 1


@pytest.mark.parametrize("stage", STAGES)
def test_ctrl_c_at_any_stage_leaves_a_sealed_interrupted_result(tmp_path, tiny, shared_home, stage):
    def press(event):
        if (event["event"], event.get("stage")) == ("stage-started", stage):
            os.kill(os.getpid(), signal.SIGINT)

    request = Request(harness.lock(tiny, command=f"{DETACH}; {TINY_FIX}"), tmp_path / "run")
    run = run_async(lambda interrupt: run_attempt(request, observer=press, interrupt=interrupt))
    assert (run.result.outcome, run.result.stop.code) == ("stopped", "interrupted")
    assert STAGES.index(run.result.stop.stage) >= STAGES.index(stage)
    assert run.result.cleanup.complete and not audit_run(run.path)
    assert not processes_in(shared_home) and not workspaces_in(shared_home)


@pytest.mark.slow
def test_cancelling_at_any_moment_of_the_probes_is_an_interruption(tmp_path, tiny, caplog):
    async def cancelled_after(seconds):
        def arm(event):
            if (event["event"], event.get("stage")) == ("stage-started", "probes"):
                scope.deadline = anyio.current_time() + seconds

        with anyio.CancelScope() as scope:
            await run_attempt(Request(contract, tmp_path / str(seconds)), observer=arm)

    contract = harness.lock(tiny, command="sleep 300")
    for seconds in (step / 500 for step in range(30)):
        anyio.run(cancelled_after, seconds)
        assert read_result(tmp_path / str(seconds)).stop.code == "interrupted"
    assert not caplog.records


def test_cancelling_the_call_seals_the_run_too(tmp_path, tiny):
    async def cancelled():
        with anyio.CancelScope() as scope:
            await run_attempt(
                request, observer=lambda event: event["event"] == "agent-started" and scope.cancel()
            )
        return scope.cancelled_caught

    request = Request(harness.lock(tiny, command="sleep 300"), tmp_path / "run")
    assert anyio.run(cancelled)
    assert read_result(tmp_path / "run").stop.code == "interrupted" and not audit_run(tmp_path / "run")


def test_ctrl_c_in_a_terminal_exits_130(tmp_path, tiny, model, shared_home):
    _, file = locked(tmp_path, tiny, model, f"trap '' INT TERM; {DETACH}; {ASK}; sleep 300")
    runner = start("run", file, "--json")
    wait_until(lambda: model.inferences)
    os.killpg(runner.pid, signal.SIGINT)
    result = json.loads(runner.communicate()[0])
    assert (runner.returncode, result["stop"]["stage"], result["stop"]["late"]) == (130, "candidate", True)
    assert not processes_in(shared_home)


@pytest.mark.slow
def test_after_sigkill_the_agent_dies_and_the_next_command_seals_the_run(tmp_path, tiny, model, fresh_home):
    contract, file = locked(tmp_path, tiny, model, f"{DETACH}; echo half > work; {ASK}; sleep 300")
    runner = start("run", file, "--out", out := tmp_path / "run")
    wait_until(lambda: model.inferences)
    assert recover_runs() == [] and processes_in(fresh_home), "a live run must be left alone"
    runner.kill()
    runner.communicate()
    wait_until(lambda: not processes_in(fresh_home))
    assert "Sealed an abandoned run" in replay("audit", out, expect=0).err
    result = read_result(out)
    assert (result.stop.code, result.stop.stage, result.model_attempts) == ("interrupted", "candidate", 1)
    assert not workspaces_in(fresh_home)
    assert harness.run(contract).result.stop.code == "attempt-consumed"


@pytest.mark.slow
def test_runs_ended_at_random_moments_leave_nothing_and_never_repeat(tmp_path, tiny, model, fresh_home):
    runs, chance = int(os.environ.get("REPLAY_CHAOS_RUNS", "9")), random.Random(20)
    contract, file = locked(tmp_path, tiny, model, f"{DETACH}; {ASK} && {TINY_FIX}", attempts=runs)
    span = sum(replay("run", file, "--explore", "--json", expect=0).json["stage_seconds"].values())
    endings = []
    for number in range(1, runs + 1):
        out, asked = tmp_path / f"run-{number}", len(model.inferences)
        runner = start("run", file, "--attempt", number, "--out", out)
        if chance.random() < 0.9:
            wait_until(out.exists)
        time.sleep(chance.uniform(0, span))
        runner.send_signal(sign := (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)[number % 3])
        runner.communicate()
        wait_until(lambda: not processes_in(fresh_home), 10)
        recover_runs()
        assert not workspaces_in(fresh_home) and not list(tmp_path.glob(".*.partial"))
        first = read_result(out) if out.exists() else None
        if first:
            assert not audit_run(out)
            assert first.outcome == "accepted" or first.stop.code == "interrupted", first.stop
            assert first.model_attempts >= len(model.inferences) - asked
        second = harness.run(contract, attempt=number).result
        assert not (first and first.agent.started and second.agent.started)
        assert len(model.inferences) - asked <= 1
        endings.append(
            (sign.name, (first.stop.stage if first.stop else first.outcome) if first else "start-up")
        )
    assert all(entry.outcome for entry in Ledger().entries())
    print({ending: endings.count(ending) for ending in sorted(set(endings))})


@pytest.mark.skipif(sys.platform != "linux", reason="it makes a small disk with bubblewrap")
@pytest.mark.parametrize("small", ["out", "cache"])
def test_a_full_disk_is_a_sealed_stop(tmp_path, tiny, small):
    disk, kept = tmp_path / "disk", tmp_path / "kept"
    disk.mkdir()
    fill = "head -c 9000000 /dev/zero" + (' > "$TMPDIR/large"' if small == "cache" else "")
    write_contract(harness.lock(tiny, command=f"{fill}; {TINY_FIX}"), tmp_path / "contract.toml")
    out = disk / "run" if small == "out" else tmp_path / "run"
    script = f'"$@"; code=$?; cp -R "{out}" "{kept}"; exit $code'
    on_small_disk = [
        need("bwrap"),
        "--dev-bind",
        "/",
        "/",
        "--size",
        "4000000",
        "--tmpfs",
        disk,
        "sh",
        "-c",
        script,
        "sh",
    ]
    env = os.environ | ({"REPLAY_HOME": str(disk)} if small == "cache" else {})
    done = subprocess.run(
        [*on_small_disk, *REPLAY, "run", tmp_path / "contract.toml", "--out", out],
        env=env,
        capture_output=True,
    )
    assert done.returncode == 3, done.stderr
    assert read_result(kept).stop.code == "disk-full" and not audit_run(kept)
