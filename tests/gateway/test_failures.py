import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from support.gateway import gateway_to
from support.scripted_model import ScriptedModel, fail, say
from support.scripted_wires import CHAT, MESSAGES, PATHS, RESPONSES

FAULTS = {
    "500": (fail(500, "out of memory"), "HTTP 500 (out of memory)"),
    "cut": (say(fault="cut"), "the answer was cut"),
    "ended early": (say(fault="end"), "no proper end"),
    "error event": (say("unexpected EOF", fault="overload"), "ended in an error (unexpected EOF)"),
}
TOOLS = [{"type": "function", "name": "bash", "function": {"name": "bash"}}]
BAD_CALL = "error parsing tool call: raw='{out of quota', err=unexpected end"


def in_turn(*steps):
    left = iter(steps)
    return lambda _: next(left, say())


def tools_for(path):
    return [{"name": "bash"}] if path == MESSAGES else TOOLS


def succeeds(session, path, *arguments, **more):
    with contextlib.suppress(httpx.RemoteProtocolError):
        return session.ask(path, *arguments, **more).is_success
    return False


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("answers", [0, 1])
def test_a_failure_with_no_evidence_is_a_stop_though_the_server_is_well_again(tmp_path, path, fault, answers):
    step, message = FAULTS[fault]
    with ScriptedModel(in_turn(*[say()] * answers, step)) as model, gateway_to(model, tmp_path) as session:
        for _ in range(answers + 1):
            succeeds(session, path)
        session.wait_until_halted()
    assert session.gateway.stop.code == "model-unavailable"
    assert message in session.gateway.stop.message
    assert session.gateway.usage.requests == len(model.requests) == answers + 1


@pytest.mark.parametrize("path", PATHS)
def test_a_refusal_that_the_control_request_shares_is_a_stop(tmp_path, path):
    step = fail(400, "bad role")
    with ScriptedModel(in_turn(say(), step), control=step) as model, gateway_to(model, tmp_path) as session:
        assert [succeeds(session, path) for _ in range(2)] == [True, False]
        session.wait_until_halted()
    assert "HTTP 400 (bad role)" in session.gateway.stop.message
    assert [(each.path, each.is_control) for each in model.requests[1:]] == [(path, False), (path, True)]
    assert session.gateway.usage.requests == 2


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("step", "message"),
    [(fail(400, "bad role"), "HTTP 400 (bad role)"), (fail(500, BAD_CALL), "HTTP 500 (error parsing")],
)
def test_a_failure_of_the_agents_request_alone_is_no_stop_and_no_retry_is_forwarded(
    tmp_path, step, message, stream
):
    with ScriptedModel(in_turn(say(), step)) as model, gateway_to(model, tmp_path) as session:
        assert [succeeds(session, CHAT, stream=stream) for _ in range(2)] == [True, False]
        assert session.ask(CHAT).status_code == 403
    assert len(model.inferences) == 2
    assert session.gateway.stop is None
    assert not session.gateway.halted.is_set()
    assert message in session.gateway.notes[0]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("provider", ["ollama", "hosted"])
def test_a_refusal_before_the_model_has_said_anything_is_a_stop(tmp_path, path, provider):
    step = fail(400, "Invalid value for 'tool_choice'.", type="invalid_request_error")
    with ScriptedModel([step]) as model, gateway_to(model, tmp_path, provider=provider) as session:
        session.ask(path)
    assert "opening request: HTTP 400 (Invalid value" in session.gateway.stop.message


@pytest.mark.parametrize(("first", "stopped"), [([], True), (TOOLS, False)])
def test_a_model_that_takes_no_tools_is_a_stop_even_after_an_answer_that_needed_none(
    tmp_path, first, stopped
):
    script = in_turn(say("A title."), fail(400, "m does not support tools"))
    with ScriptedModel(script) as model, gateway_to(model, tmp_path) as session:
        session.ask(CHAT, tools=first)
        session.ask(CHAT, tools=TOOLS)
    assert (session.gateway.stop is not None) == stopped


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("provider", "step", "stopped"),
    [
        ("ollama", fail(500, BAD_CALL), False),
        ("ollama", say("XML syntax error on line 3", fault="overload"), False),
        ("hosted", fail(400, "Adjust your prompt.", code="tool_use_failed"), False),
        ("ollama", fail(500, "invalid character '<' looking for beginning of value"), False),
        ("hosted", fail(500, "invalid character '<' looking for beginning of value"), True),
    ],
)
def test_a_malformed_tool_call_is_the_models_fault_even_in_its_first_answer(
    tmp_path, path, provider, step, stopped
):
    with ScriptedModel([step]) as model, gateway_to(model, tmp_path, provider=provider) as session:
        succeeds(session, path, tools=tools_for(path))
    assert (session.gateway.stop is not None, len(model.requests)) == (stopped, 1)


@pytest.mark.parametrize(
    ("whole", "stopped"), [(fail(500, BAD_CALL), False), (say(), True), (fail(500), True)]
)
def test_an_error_that_ollama_leaves_out_of_a_stream_is_sought_by_asking_for_it_whole(
    tmp_path, whole, stopped
):
    with ScriptedModel(in_turn(say(fault="end"), whole)) as model, gateway_to(model, tmp_path) as session:
        assert not succeeds(session, RESPONSES, tools=TOOLS)
    assert (session.gateway.stop is not None, session.gateway.usage.requests) == (stopped, 1)
    assert model.requests[1].body == model.requests[0].body | {"stream": False}


@pytest.mark.parametrize("path", PATHS)
def test_no_retry_is_forwarded_after_an_error_inside_a_stream_that_is_still_open(tmp_path, path):
    with (
        ScriptedModel([say("overloaded", fault="error")], control=fail(529)) as model,
        gateway_to(model, tmp_path) as session,
        session.client.stream("POST", path, json=session.body(path)) as response,
    ):
        lines = response.iter_lines()
        assert any("overloaded" in line for line in lines)
        assert session.ask(path).status_code == 403
    assert len(model.inferences) == 1
    assert "ended in an error (overloaded)" in session.gateway.stop.message


def test_a_rate_limit_is_a_stop_without_a_control_request(tmp_path):
    with ScriptedModel([fail(429, "slow down")]) as model, gateway_to(model, tmp_path) as session:
        assert [session.ask(RESPONSES).status_code for _ in range(2)] == [429, 403]
    assert session.gateway.stop.code == "model-unavailable"
    assert "slow down" in session.gateway.stop.message
    assert len(model.requests) == 1


def test_a_server_that_has_gone_is_a_stop(tmp_path):
    with ScriptedModel() as model, gateway_to(model, tmp_path) as session:
        model.hang_up = True
        assert session.ask(CHAT).status_code == 502
    assert "there was no answer" in session.gateway.stop.message


def test_a_stalled_server_is_a_stop(tmp_path):
    stall = say(fault="stall")
    with (
        ScriptedModel([stall]) as model,
        gateway_to(model, tmp_path, stall_seconds=1) as session,
    ):
        assert not succeeds(session, MESSAGES)
    assert session.gateway.stop.code == "model-unavailable"
    assert "stalled for 1 s" in session.gateway.stop.message
    assert "--stall-seconds" in session.gateway.stop.fix


@pytest.mark.parametrize(("answers", "seconds"), [(0, 1800), (1, 1)])
def test_a_silence_before_the_first_word_or_for_most_of_the_agents_time_is_a_stop(tmp_path, answers, seconds):
    with (
        ScriptedModel(in_turn(*[say()] * answers, say(fault="stall"))) as model,
        gateway_to(model, tmp_path, {"timeout_seconds": seconds}) as session,
    ):
        for _ in range(answers):
            session.ask(CHAT)
        with session.client.stream("POST", CHAT, json=session.body(CHAT)):
            time.sleep(0.7)
    assert "had been silent" in session.gateway.stop.message


@pytest.mark.parametrize(("control", "stopped"), [(fail(503), True), (say(), False)])
def test_an_agent_that_ends_while_the_server_is_silent_stops_only_if_the_server_is_down(
    tmp_path, control, stopped
):
    with (
        ScriptedModel(in_turn(say(), say(fault="stall")), control=control) as model,
        gateway_to(model, tmp_path) as session,
    ):
        session.ask(CHAT)
        with session.client.stream("POST", CHAT, json=session.body(CHAT)):
            # The gateway heeds only a silence of half a second or more.
            time.sleep(0.7)
    assert (session.gateway.stop is not None) == stopped
    assert len(session.exchanges("control")) == 1
    assert session.trajectory()["steps"][-1]["extra"] == {"cut": True}


def test_other_requests_are_dropped_before_the_control_so_that_they_cannot_crowd_it_out(tmp_path):
    script = in_turn(say(), say(fault="stall"), fail(400, "bad role"))
    with ScriptedModel(script) as model, gateway_to(model, tmp_path) as session, ThreadPoolExecutor() as pool:
        session.ask(CHAT)
        busy = pool.submit(succeeds, session, CHAT)
        assert model.stalled.wait(60)
        assert session.ask(CHAT, "bad").status_code == 400
        assert busy.result(60) is False
    assert session.gateway.stop is None


def test_a_parameter_that_the_server_refuses_is_not_held_against_the_agent(tmp_path):
    def script(request):
        return fail(400, "temperature is not supported") if "temperature" in request.body else say()

    with (
        ScriptedModel(script, control=script) as model,
        gateway_to(model, tmp_path, parameters={"temperature": 0}) as session,
    ):
        session.ask(CHAT)
    assert "temperature is not supported" in session.gateway.stop.message


def test_an_agent_that_has_passed_a_budget_cannot_gain_a_stop(tmp_path):
    with (
        ScriptedModel([say(fault="stall")], control=fail(500)) as model,
        gateway_to(model, tmp_path, {"max_requests": 1}) as session,
        session.client.stream("POST", CHAT, json=session.body(CHAT)),
    ):
        assert session.ask(CHAT).status_code == 403
        time.sleep(0.7)
    assert session.gateway.exceeded
    assert session.gateway.stop is None


def test_an_opening_request_that_cannot_fit_stops_before_it_is_forwarded(tmp_path):
    with ScriptedModel() as model, gateway_to(model, tmp_path, context_length=1000) as session:
        assert session.ask(RESPONSES, "word " * 2000).status_code == 403
        session.wait_until_halted()
    assert session.gateway.stop.code == "context-too-small"
    assert "OLLAMA_CONTEXT_LENGTH=32768" in session.gateway.stop.fix
    assert model.inferences == []


def test_a_later_overflow_is_counted_and_is_no_stop(tmp_path):
    with ScriptedModel() as model, gateway_to(model, tmp_path, context_length=1000) as session:
        for words in (300, 2000, 300):
            assert session.ask(RESPONSES, "word " * words).status_code == 200
    assert session.gateway.stop is None
    assert [record["context_overflow"] for record in session.exchanges("forwarded")] == [False, True, False]
    assert session.gateway.notes == ["Requests that overflowed the model's context: 1."]


def test_an_answer_that_runs_past_the_context_counts_as_an_overflow(tmp_path):
    script = [say(input_tokens=990, output_tokens=20)]
    with ScriptedModel(script) as model, gateway_to(model, tmp_path, context_length=1000) as session:
        session.ask(CHAT)
    assert (session.gateway.usage.context_overflows, session.gateway.stop) == (1, None)


@pytest.mark.parametrize(
    "message",
    ["prompt is too long: 9 tokens > 8 maximum", "This model's maximum context length is 8 tokens."],
)
def test_a_providers_refusal_of_the_opening_request_for_its_length_is_context_too_small(tmp_path, message):
    with (
        ScriptedModel([fail(400, message)]) as model,
        gateway_to(model, tmp_path, provider="hosted") as session,
    ):
        session.ask(MESSAGES)
    assert session.gateway.stop.code == "context-too-small"


def test_an_agent_may_shorten_its_conversation_after_a_provider_refuses_a_later_one(tmp_path):
    steps = iter([say(), fail(400, "prompt is too long"), say()])
    with (
        ScriptedModel(lambda _: next(steps)) as model,
        gateway_to(model, tmp_path, provider="hosted") as session,
    ):
        assert [session.ask(MESSAGES).status_code for _ in range(3)] == [200, 400, 200]
    assert (session.gateway.usage.context_overflows, session.gateway.stop) == (1, None)
