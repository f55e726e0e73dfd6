"""One long trial: a sweep whose verdicts are known, through a daemon to which everything happens.

REPLAY_ENDURANCE=full makes it 2,000 attempts over 20 tasks. REPLAY_SEED changes what happens when.
"""

import contextlib
import json
import os
import random
import signal
import statistics
import time
from collections import Counter

import psutil
import pytest

from runner.evidence.ledger import Ledger
from runner.formats.job import LIVE
from runner.sandbox.grants import shipped_profile
from support import harness, mishaps
from support.cli import wait_until
from support.daemon import Daemon
from support.leftovers import processes_in, workspaces_in
from support.needs import need
from support.scripted_model import ScriptedModel
from support.sweeps import Planned, asking, assert_each_request_has_its_own_run, write_toml

pytestmark = pytest.mark.slow

FULL = os.environ.get("REPLAY_ENDURANCE") == "full"
SEED = int(os.environ.get("REPLAY_SEED", "6"))
TASKS, ATTEMPTS = (20, 50) if FULL else (2, 10)
TOTAL = TASKS * 2 * ATTEMPTS
JOBS = 2
LIMIT_SECONDS = 20
"""Of an agent and of a test run. A suspension is longer."""
ENDINGS = ["SIGKILL"] * 5 + ["SIGINT", "SIGTERM", "worker"]


def schedule(chance):
    """Each mishap after the number of agents that have asked the model by then.

    In the full trial no process is ended after the first 30%, so that the rest can show a leak.
    """
    endings = ENDINGS * (3 if FULL else 1)
    others = ["suspend", "evict", "evict"] * (8 if FULL else 1)
    moments = [chance.randrange(2, TOTAL * (3 if FULL else 6) // 10) for _ in endings]
    moments += [chance.randrange(2, TOTAL * (9 if FULL else 6) // 10) for _ in others]
    return [(1, "suspend an agent"), *sorted(zip(moments, endings + others, strict=True))]


def footprint(daemon):
    """Megabytes and descriptors of the daemon, then of each worker."""
    parent = psutil.Process(daemon.process.pid)
    return [(each.memory_info().rss / 2**20, each.num_fds()) for each in (parent, *parent.children())]


def growth(samples):
    """For each process, its median memory and its fewest descriptors in the second and in the last fifth."""
    fifth = len(samples) // 5
    windows = (samples[fifth : 2 * fifth], samples[-fifth:])
    return [
        {
            "megabytes": [
                round(statistics.median(each[index][0] for each in window), 1) for window in windows
            ],
            "descriptors": [min(each[index][1] for each in window) for window in windows],
        }
        for index in range(1 + JOBS)
    ]


def plan(folder, model, flaky):
    """Every fourth task has a flaky test. Neither agent edits anything unless its request was answered."""
    files = [{"notes/n.txt": str(n)} | ({} if n % 4 else flaky.files) for n in range(TASKS)]
    tasks = [
        harness.tiny_task(folder / f"t{n}", each, test_timeout_seconds=LIMIT_SECONDS)
        for n, each in enumerate(files)
    ]
    profile = shipped_profile("verify").model_dump()
    profile["read"].append(str(flaky.folder))
    options = {
        "retries": mishaps.RETRIES,
        "timeout_seconds": LIMIT_SECONDS,
        "verify_profile": str(write_toml(folder / "verify.toml", profile)),
    }
    answers = {"right": 42, "wrong": 43}
    agents = {
        name: asking(model, f"[ $? = 0 ] && echo {n} > answer.txt", **options) for name, n in answers.items()
    }
    return Planned(folder, tasks, agents, ATTEMPTS)


def endure(daemon, job, provider, chance):
    """Go through the schedule. Returns the bytes evicted, and the footprints since a process was last ended."""
    freed, samples = 0, []

    def is_running():
        time.sleep(0.1)
        return daemon.job(job)["state"] in LIVE

    def wait_for(count):
        while len(provider.faults) < count and is_running():
            with contextlib.suppress(psutil.NoSuchProcess):
                if FULL and len(sample := footprint(daemon)) > JOBS:
                    samples.append(sample)

    for count, mishap in schedule(chance):
        wait_for(count)
        time.sleep(chance.uniform(0, 0.3))  # So that they fall in different stages.
        if mishap == "suspend an agent":
            with provider.holding_an_agent(is_running):
                mishaps.suspend(daemon, LIMIT_SECONDS + 1)
        elif mishap == "suspend":
            mishaps.suspend(daemon, LIMIT_SECONDS + 1 if FULL else 1)
        elif mishap == "evict":
            freed += mishaps.evict()
            while not freed and is_running():  # At that moment every tree was in use.
                freed += mishaps.evict()
        elif mishap == "worker":
            # A worker that dies in the rehearsal after a restart is refused, which pauses the job.
            wait_for(len(provider.faults) + 1)
            mishaps.kill_a_worker(daemon, chance)
        else:
            mishaps.restart(daemon, signal.Signals[mishap])
        if mishap in ENDINGS:
            samples.clear()
    wait_for(TOTAL + 1)
    return freed, samples


def test_no_verdict_is_wrong_and_no_attempt_is_lost_or_repeated(tmp_path, fresh_home, monkeypatch):
    need("curl")
    monkeypatch.setenv("REPLAY_CACHE_LIMIT", "3MB")  # Less than the full trial's tasks take.
    provider, began = mishaps.Provider(random.Random(SEED)), time.monotonic()
    serving = ("--jobs", JOBS, "--per-server", JOBS, "--pause-after", TOTAL)
    with (
        ScriptedModel(provider) as model,
        mishaps.FlakyTest(tmp_path / "flaky") as flaky,
        Daemon(tmp_path / "log", *serving) as daemon,
    ):
        planned = plan(tmp_path, model, flaky)
        job = daemon.submit_plan(planned)
        freed, samples = endure(daemon, job, provider, random.Random(SEED))
        ended = daemon.job(job)

    assert (ended["state"], ended["progress"]["remaining"]) == ("done", 0), ended
    results, endings = planned.results(), Counter(planned.endings())
    assert len(results) == len(os.listdir(planned.out / "runs")) == TOTAL
    assert len({(each.contract_digest, each.attempt) for each in results.values()}) == TOTAL
    assert {each.authority for each in results.values()} == {"authoritative"}
    judged = [each for each in results.values() if not each.stop]
    assert all((each.outcome == "accepted") == (each.agent.label == "right") for each in judged)
    assert {tuple(each.reason_names()) for each in judged} == {(), ("hidden",)}
    assert len(judged) <= len(provider.faults) <= TOTAL
    assert_each_request_has_its_own_run(model, planned.runs(), provider.faults)
    outcomes = {each.run_id: each.outcome for each in results.values()}
    assert all(outcomes[entry.run_id] == entry.outcome for entry in Ledger().entries())
    wait_until(lambda: not processes_in(fresh_home))
    assert not workspaces_in(fresh_home)

    # Each mishap happened, and each stop is owed to one.
    stops = {"interrupted", "worker-lost", "model-unavailable", "tests-flaky"}
    assert {"accepted", "rejected", "interrupted"} <= endings.keys() <= {"accepted", "rejected", *stops}
    ended_processes = Counter(mishap for _, mishap in schedule(random.Random(SEED)))
    most = (ended_processes["SIGKILL"] + ended_processes["SIGINT"]) * JOBS + ended_processes["worker"]
    assert endings["interrupted"] + endings["worker-lost"] <= most
    assert freed and flaky.failures and any(each.usage.retries for each in judged)
    assert endings["tests-flaky"] <= flaky.failures
    for name, result in results.items():
        code = result.stop.code if result.stop else None
        if code not in ("interrupted", "worker-lost"):
            faults = provider.faults[(planned.out / "runs" / name / "agent.stdout").read_text().strip()]
            assert (code == "model-unavailable") == (faults is mishaps.OUTAGE), name
            assert result.usage.retries == min(len(faults), mishaps.RETRIES), name
            assert code != "tests-flaky" or result.agent.label == "right", name

    found = {"seed": SEED, **endings, "requests": len(model.inferences), "flakes": flaky.failures}
    figures = growth(samples) if FULL else []
    print(json.dumps(found | {"seconds": round(time.monotonic() - began), "use": figures}))
    for process in figures:
        assert process["megabytes"][1] <= 1.1 * process["megabytes"][0]
        assert process["descriptors"][1] <= process["descriptors"][0] + 2
