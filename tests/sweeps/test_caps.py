"""A sweep's cap in dollars, with parallel jobs and after a kill."""

import threading

import pytest

import runner
from support import harness
from support.cli import replay, start, wait_until
from support.scripted_model import fail, say
from support.sweeps import A_DOLLAR_A_REQUEST, ASK, Planned, asking

pytestmark = pytest.mark.slow


def dear(model, requests, **options):
    return asking(model, ASK * (requests - 1) + harness.TINY_FIX, prices=A_DOLLAR_A_REQUEST, **options)


def test_parallel_attempts_stop_at_the_cap_are_not_rejected_and_are_made_again(tiny, tmp_path, model):
    both = threading.Barrier(2, timeout=60)

    def answer(_):
        if len(model.inferences) <= 2:
            both.wait()
        return say()

    model.script = answer
    planned = Planned(tmp_path, [tiny], {"a": dear(model, 6)}, 2)
    words = (*planned.dispatch, "--jobs", 2, "--per-server", 2, "--max-cost")
    paused = replay(*words, 3, expect=3).json
    spent = len(model.inferences)
    assert 4 <= spent <= 5 and planned.endings() == ["sweep-cap"] * 2
    assert (paused["cause"]["code"], paused["cost_usd"], paused["remaining"]) == ("max-cost", spent, 2)
    assert replay(*words, 3, expect=3).json == paused and len(model.inferences) == spent

    done = replay(*words, 100, expect=0).json
    assert (done["accepted"], done["cut_short"], done["replaced"], done["cost_usd"]) == (2, 2, 0, spent + 12)
    (row,) = runner.report(planned.out).groups[0].agents
    assert (row.accepted, row.judged) == (2, 2)


def test_an_attempt_that_passes_its_own_budget_at_the_cap_is_still_rejected(tiny, tmp_path, model):
    planned = Planned(tmp_path, [tiny], {"a": dear(model, 3, max_requests=2)})
    replay(*planned.dispatch, "--max-cost", 1.5, expect=0)
    assert planned.endings() == ["rejected"]


def test_a_request_is_not_retried_once_others_have_passed_the_cap(tiny, tmp_path, model):
    model.script = lambda _: fail(503, headers={"retry-after": "3"}) if len(model.inferences) == 1 else say()
    both = f"({ASK}) & sleep 1; {ASK} wait"
    agent = asking(model, provider="hosted", prices=A_DOLLAR_A_REQUEST) | {"command": both}
    planned = Planned(tmp_path, [tiny], {"a": agent})
    replay(*planned.dispatch, "--max-cost", 0.5, expect=3)
    assert (planned.endings(), len(model.inferences)) == (["sweep-cap"], 2)


def test_what_a_killed_attempt_had_spent_counts_against_the_cap(tiny, tmp_path, model):
    model.script = lambda _: say(fault="stall" if len(model.inferences) == 3 else None)
    planned = Planned(tmp_path, [tiny], {"a": dear(model, 4)}, 2)
    process = start(*planned.dispatch)
    wait_until(model.stalled.is_set)
    process.kill()
    process.communicate()
    resumed = replay(*planned.dispatch, "--max-cost", 2, expect=3).json
    assert (resumed["cost_usd"], len(model.inferences)) == (2, 3)
    (usage,) = (result.usage for result in planned.results().values())
    assert (usage.requests, usage.cost_usd, usage.estimated_cost_usd) == (3, None, 2)
