"""A hosted provider's faults: which are ridden out, which stop the run, and which are the agent's."""

import contextlib
import email.utils
import random
import time

import httpx
import pytest

from runner.gateway import retrying
from support import harness
from support.gateway import gateway_to
from support.needs import need
from support.scripted_model import ScriptedModel, fail, say
from support.scripted_wires import CHAT, MESSAGES, RESPONSES
from support.sweeps import ASK

PASSING = {
    **{str(status): fail(status) for status in (408, 409, 429, 500, 503, 529)},
    "dropped": say(fault="drop"),
    "cut": say("Lost.", fault="late cut"),
    "ended early": say(fault="end"),
    "overloaded": say("Overloaded", fault="overload", error={"type": "overloaded_error"}),
    "advised": fail(400, headers={"x-should-retry": "true"}),
}
LASTING = {
    "refused the key": [fail(401), fail(403, code="invalid_api_key")],
    "no credit": [
        fail(402, type="billing_error"),
        fail(429, type="insufficient_quota"),
        fail(429, details={"error_code": "enforced_spend_limit_reached"}),
        fail(400, "Your credit balance is too low to access the API."),
        fail(400, "You have reached your specified API usage limits."),
        fail(400, "Budget has been exceeded! Current cost: 9", type="invalid_request_error"),
        fail(400, type="invalid_request_error", code="Arrearage"),
        fail(403, code="pre_consume_token_quota_failed"),
        say("Insufficient balance", fault="overload", error={"type": "invalid_request_error"}),
    ],
    "failed a request": [
        fail(500, headers={"x-should-retry": "false"}),
        fail(403, "Request not allowed", type="permission_error"),
        fail(404, type="invalid_request_error"),
        fail(400, "Something happened."),
        fail(400, "The model has crashed without additional information.", type="invalid_request_error"),
        fail(400, "This organization has been disabled.", type="invalid_request_error"),
    ],
    "limited the rate": [fail(429, headers={"retry-after": "3600"})],
}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_SECONDS", 0.001)


@contextlib.contextmanager
def hosted(folder, steps, budgets=None, **pinned):
    """The provider gives these answers in turn, and then good ones."""
    left = iter(steps)
    with (
        ScriptedModel(lambda _: next(left, say("Kept."))) as model,
        gateway_to(model, folder, budgets, **{"provider": "hosted", "retries": 3, **pinned}) as session,
    ):
        yield session, model


@pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])
def test_each_passing_fault_is_retried_and_recorded_and_the_agent_sees_one_whole_answer(tmp_path, path):
    steps = [step for fault in PASSING.values() for step in (fault, say("Kept."))]
    with hosted(tmp_path, [*steps], {"max_requests": len(PASSING) + 1}) as (session, model):
        *answers, clean = (session.ask(path).text for _ in range(len(PASSING) + 1))
    usage = session.gateway.usage
    assert answers == [clean] * len(PASSING)
    assert (session.gateway.stop, session.gateway.exceeded) == (None, [])
    assert (usage.requests, usage.retries, usage.output_tokens) == (12, 11, 120)
    assert [bool(each["failure"]) for each in session.exchanges("retried")] == [True] * len(PASSING)
    assert all(request.body == model.inferences[0].body for request in model.inferences)


@pytest.mark.parametrize("stream", [True, False])
def test_with_faults_at_random_every_request_gets_exactly_one_whole_answer(tmp_path, stream):
    chance = random.Random(1)
    faults = [step for step in PASSING.values() if stream or step.fault != "overload"]
    steps = [chance.choice(faults) if chance.random() < 0.3 else say("Kept.") for _ in range(100)]
    with hosted(tmp_path, steps, retries=7) as (session, model):
        assert all(session.ask(CHAT, stream=stream).is_success for _ in range(40))
    assert (model.sent, session.gateway.stop) == ([say("Kept.")] * 40, None)
    assert session.gateway.usage.retries == len(model.inferences) - 40 > 5


@pytest.mark.parametrize(("said", "step"), [(said, step) for said in LASTING for step in LASTING[said]])
def test_a_fault_that_waiting_cannot_cure_stops_at_once_though_a_tiny_request_would_succeed(
    tmp_path, said, step
):
    with hosted(tmp_path, [say(), step]) as (session, model):
        session.ask(MESSAGES)
        session.ask(MESSAGES)
    assert (session.gateway.stop.code, len(model.requests)) == ("model-unavailable", 2)
    assert said in session.gateway.stop.message


@pytest.mark.parametrize("retries", [0, 3])
def test_a_fault_that_outlasts_the_contracts_retries_is_a_stop(tmp_path, retries):
    with hosted(tmp_path, [fail(529)] * 9, retries=retries) as (session, model):
        assert session.ask(MESSAGES).status_code == 529
    assert (session.gateway.stop.code, len(model.inferences)) == ("model-unavailable", retries + 1)


def test_a_stream_that_is_cut_after_the_agent_saw_some_is_a_stop_and_is_not_sampled_again(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("runner.gateway.relay.HOLD_SECONDS", -1)
    with hosted(tmp_path, [PASSING["cut"]]) as (session, model), pytest.raises(httpx.RemoteProtocolError):
        session.ask(CHAT)
    assert (session.gateway.stop.code, len(model.inferences)) == ("model-unavailable", 1)


@pytest.mark.parametrize(
    "step",
    [
        fail(400, type="invalid_request_error"),
        fail(400, "Unknown role: Your credit balance is too low"),
        fail(422),
        fail(500, "Jinja Exception: roles must alternate"),
        fail(500, "Failed to parse tool call arguments as JSON"),
        say("Flagged", fault="overload", error={"code": "invalid_prompt"}),
    ],
)
def test_an_agents_own_bad_request_is_neither_retried_nor_a_stop(tmp_path, step):
    with hosted(tmp_path, [say(), step]) as (session, model):
        session.ask(RESPONSES)
        session.ask(RESPONSES, [{"role": "Your credit balance is too low"}])
    assert (session.gateway.stop, len(model.inferences)) == (None, 2)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": email.utils.formatdate(1030, usegmt=True)}, 30),
        ({"retry-after": email.utils.formatdate(5, usegmt=True)}, 0),
        *(({"retry-after": text}, 0) for text in ("soon", "-1", "nan", "")),
    ],
)
def test_the_wait_that_a_provider_asks_for_is_read_in_each_form(headers, seconds, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000)
    assert retrying.asked_wait(headers) == seconds


@pytest.mark.slow
def test_a_wait_longer_than_the_agents_time_is_kept_and_not_charged_to_it(tiny):
    need("curl")
    steps = iter([fail(429, headers={"retry-after": "11"}), say()])
    with ScriptedModel(lambda _: next(steps)) as model:
        served = {"model": model.name, "model_url": model.url, "provider": "hosted"}
        result = harness.attempt(tiny, ASK + harness.TINY_FIX, timeout_seconds=10, **served).result
    assert (result.outcome, result.usage.retries, result.model_attempts) == ("accepted", 1, 1)
    assert result.usage.retry_seconds >= 11 > result.agent.seconds


def test_a_new_contract_retries_a_hosted_model_but_not_ollama(tiny, model):
    served = {"command": "true", "model": model.name, "model_url": model.url}
    choices = ({"provider": "hosted"}, {"provider": "hosted", "retries": 0}, {}, {"retries": 2})
    assert [harness.lock(tiny, **served, **each).model.retries for each in choices] == [7, 0, 0, 2]


@pytest.mark.parametrize(("command", "outcome"), [("no-such-agent", "stopped"), (f"{ASK}exit 1", "rejected")])
def test_an_agent_that_fails_is_a_stop_only_if_it_never_asked_the_model(tiny, model, command, outcome):
    need("curl")
    assert harness.attempt(tiny, command, model=model.name, model_url=model.url).result.outcome == outcome
