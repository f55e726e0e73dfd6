"""A sweep through a daemon that keeps being killed. REPLAY_ENDURANCE=full makes it 1,000 attempts."""

import json
import os
import random
import statistics
import time
from collections import Counter

import psutil
import pytest

from runner.evidence.ledger import Ledger
from support import harness
from support.daemon import Daemon
from support.needs import need
from support.scripted_model import ScriptedModel
from support.sweeps import Planned, asking, assert_all_end, assert_each_request_has_its_own_run

pytestmark = pytest.mark.slow

FULL = os.environ.get("REPLAY_ENDURANCE") == "full"
TASKS, ATTEMPTS, KILLS_AT = (10, 50, (40, 90, 150, 220, 300)) if FULL else (1, 16, (1, 5, 9, 13, 17))
JOBS = 2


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


def test_five_kills_neither_lose_nor_repeat_an_attempt(tmp_path, fresh_home):
    need("curl")
    tasks = [harness.tiny_task(tmp_path / f"t{n}", {"notes/n.txt": str(n)}) for n in range(TASKS)]
    total, chance, samples, began = TASKS * 2 * ATTEMPTS, random.Random(6), [], time.monotonic()
    with ScriptedModel() as model, Daemon(tmp_path / "log", "--jobs", JOBS, "--per-server", JOBS) as daemon:
        agents = {"right": asking(model), "wrong": asking(model, "echo 43 > answer.txt")}
        planned = Planned(tmp_path, tasks, agents, ATTEMPTS)
        job = daemon.submit_plan(planned)
        for count in KILLS_AT:
            while len(model.inferences) < count and daemon.job(job)["state"] in ("queued", "running"):
                time.sleep(0.05)
            time.sleep(chance.uniform(0, 0.3))  # So that the kills fall in different stages.
            family = daemon.descendants()
            daemon.kill()
            assert_all_end(family)
            daemon.start()
        while (ended := daemon.job(job))["state"] in ("queued", "running"):
            samples.append(footprint(daemon))
            time.sleep(0.1)

    assert (ended["state"], ended["progress"]["remaining"]) == ("done", 0), ended
    results, endings = planned.results(), Counter(planned.endings())
    assert len(results) == len(os.listdir(planned.out / "runs")) == total
    assert len({(each.contract_digest, each.attempt) for each in results.values()}) == total
    assert {each.authority for each in results.values()} == {"authoritative"}
    assert endings.keys() == {"accepted", "rejected", "interrupted"}
    assert endings["interrupted"] <= len(KILLS_AT) * JOBS
    judged = [each for each in results.values() if not each.stop]
    assert all((each.outcome == "accepted") == (each.agent.label == "right") for each in judged)
    assert len(judged) <= len(model.inferences) <= total
    assert_each_request_has_its_own_run(model, planned.runs())
    outcomes = {each.run_id: each.outcome for each in results.values()}
    assert all(outcomes[entry.run_id] == entry.outcome for entry in Ledger().entries())
    if FULL:
        figures = growth(samples)
        seconds = round(time.monotonic() - began)
        print(json.dumps({**endings, "requests": len(model.inferences), "seconds": seconds, "use": figures}))
        for process in figures:
            assert process["megabytes"][1] <= 1.1 * process["megabytes"][0]
            assert process["descriptors"][1] <= process["descriptors"][0] + 2
