import json
import tracemalloc

import httpx
import pytest

from runner.formats.model import Usage
from support.gateway import gateway_to
from support.leftovers import content_of
from support.scripted_model import ScriptedModel, Step, fail, run, say
from support.scripted_wires import CHAT, MESSAGES, OLLAMA, PATHS, RESPONSES

each_format = pytest.mark.parametrize("path", PATHS)


@each_format
@pytest.mark.parametrize("stream", [True, False])
def test_usage_equals_what_the_server_sent(tmp_path, path, stream):
    step = Step("Look.", ("ls", "pwd"), input_tokens=700, cached_tokens=300, output_tokens=21)
    with ScriptedModel([step]) as model, gateway_to(model, tmp_path) as session:
        for _ in range(2):
            assert session.ask(path, stream=stream).status_code == 200
    cached = 0 if path == OLLAMA else 600
    assert session.gateway.usage == Usage(
        requests=2, input_tokens=1400, cached_tokens=cached, output_tokens=42, tool_calls=4
    )
    assert (session.gateway.stop, session.gateway.exceeded, session.gateway.notes) == (None, [], [])


@each_format
@pytest.mark.parametrize("stream", [True, False])
def test_the_agent_gets_what_it_would_get_from_the_server(tmp_path, path, stream):
    with ScriptedModel([Step("Look.", ("ls",))]) as model, gateway_to(model, tmp_path) as session:
        body = session.body(path, stream=stream)
        direct = session.client.post(model.url + path, json=body)
        through = session.client.post(path, json=body)
    assert through.headers["content-type"] == direct.headers["content-type"]
    assert through.text.split() == direct.text.split()


def test_a_chat_stream_keeps_its_usage_chunk_for_an_agent_that_asked_for_it(tmp_path):
    with ScriptedModel() as model, gateway_to(model, tmp_path) as session:
        assert "prompt_tokens" in session.ask(CHAT, stream_options={"include_usage": True}).text


@each_format
def test_a_stream_reaches_the_agent_before_the_server_has_finished(tmp_path, path):
    with (
        ScriptedModel([say(fault="stall")]) as model,
        gateway_to(model, tmp_path) as session,
        session.client.stream("POST", path, json=session.body(path)) as response,
    ):
        chunks = response.iter_bytes()
        assert next(chunks)
        assert model.sent == []
        model.release.set()
        assert b"".join(chunks)


def test_an_agent_that_hangs_up_is_still_charged_for_the_answer(tmp_path):
    script = [say(fault="stall", output_tokens=500)]
    with ScriptedModel(script) as model, gateway_to(model, tmp_path, {"max_tokens": 200}) as session:
        with session.client.stream("POST", CHAT, json=session.body(CHAT)):
            pass
        model.release.set()
        session.wait_until_halted()
    assert session.gateway.usage.output_tokens == 500


def test_a_long_stream_passes_in_bounded_memory(tmp_path):
    size = 0
    with ScriptedModel([say("x" * 200_000, repeats=200)]) as model, gateway_to(model, tmp_path) as session:
        tracemalloc.start()
        try:
            with session.client.stream("POST", OLLAMA, json=session.body(OLLAMA)) as response:
                size = sum(map(len, response.iter_bytes()))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert size > 40_000_000 > 3 * peak
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 3 << 20
    assert "left out" in session.trajectory()["notes"]


def test_the_request_past_the_budget_is_not_forwarded(tmp_path):
    with ScriptedModel() as model, gateway_to(model, tmp_path, {"max_requests": 2}) as session:
        assert [session.ask(CHAT).status_code for _ in range(2)] == [200, 200]
        assert session.gateway.exceeded == []
        assert session.ask(CHAT).status_code == 403
        session.wait_until_halted()
    assert len(model.inferences) == session.gateway.usage.requests == 2
    assert session.gateway.exceeded == ["max_requests: the agent made more than its 2 model requests."]
    assert session.gateway.stop is None


@each_format
def test_passing_the_token_budget_halts_the_agent_and_reaching_it_does_not(tmp_path, path):
    with ScriptedModel() as model, gateway_to(model, tmp_path, {"max_tokens": 220}) as session:
        assert [session.ask(path, stream=False).status_code for _ in range(4)] == [200, 200, 403, 403]
        session.wait_until_halted()
    assert len(model.inferences) == 3
    assert session.gateway.exceeded == ["max_tokens: the run reached 330 tokens; its budget is 220."]


def test_a_stream_is_ended_once_it_has_passed_the_token_budget(tmp_path):
    script = [say("endless", repeats=10**9)]
    with ScriptedModel(script) as model, gateway_to(model, tmp_path, {"max_tokens": 5000}) as session:
        with pytest.raises(httpx.RemoteProtocolError):
            session.ask(CHAT)
        session.wait_until_halted()
    assert session.gateway.exceeded[0].startswith("max_tokens:")
    assert session.gateway.stop is None


def test_a_server_that_reports_no_usage_does_not_lift_the_token_budget(tmp_path):
    script = [say(reports_usage=False)]
    with ScriptedModel(script) as model, gateway_to(model, tmp_path, {"max_tokens": 100}) as session:
        session.ask(RESPONSES, "word " * 200, stream=False)
    assert session.gateway.exceeded[0].startswith("max_tokens:")
    assert session.gateway.usage.input_tokens == 0
    assert "Answers with no token counts: 1; the usage lacks them." in session.gateway.notes


@each_format
def test_a_tool_call_past_the_budget_never_reaches_the_agent(tmp_path, path):
    steps = iter([run("first", "second"), run("forbidden")])
    received = b""
    with (
        ScriptedModel(lambda _: next(steps)) as model,
        gateway_to(model, tmp_path, {"max_tool_calls": 2}) as session,
    ):
        assert session.ask(path).status_code == 200
        assert session.gateway.exceeded == []
        try:
            with session.client.stream("POST", path, json=session.body(path)) as response:
                for chunk in response.iter_bytes():
                    received += chunk
        except httpx.RemoteProtocolError:
            pass
        session.wait_until_halted()
    assert b"bash" not in received
    assert session.gateway.exceeded == ["max_tool_calls: the run reached 3 tool calls; its budget is 2."]
    assert session.gateway.usage.output_tokens == 20


@pytest.mark.parametrize(
    ("path", "expected", "lost"),
    [
        (RESPONSES, {"temperature": 0, "max_output_tokens": 50}, True),
        (CHAT, {"temperature": 0, "max_tokens": 50, "seed": 7}, False),
        (MESSAGES, {"temperature": 0, "max_tokens": 50}, True),
        (OLLAMA, {"options": {"temperature": 0, "num_predict": 50, "seed": 7, "top_k": 3}}, False),
    ],
)
def test_the_contracts_parameters_replace_the_agents(tmp_path, path, expected, lost):
    own = {"options": {"temperature": 1, "top_k": 3}} if path == OLLAMA else {"temperature": 1}
    if path == CHAT:
        own["max_completion_tokens"] = 9000
    parameters = {"temperature": 0, "max_tokens": 50, "seed": 7}
    with ScriptedModel() as model, gateway_to(model, tmp_path, parameters=parameters) as session:
        session.ask(path, stream=False, **own)
    assert model.inferences[0].body == session.body(path, stream=False, **expected)
    assert any("cannot carry the contract's seed" in note for note in session.gateway.notes) == lost


def test_the_record_holds_each_exchange_without_repeating_the_conversation(tmp_path):
    first = [{"role": "user", "content": "Fix it."}]
    later = [{"role": "assistant", "content": "Which?"}, {"role": "user", "content": "This."}]
    with ScriptedModel([say("Which?"), say("Done.")]) as model, gateway_to(model, tmp_path) as session:
        answers = [session.ask(CHAT, messages, stream=False).text for messages in (first, first + later)]
    requests = [entry["request"]["messages"] for entry in session.recording("request")]
    assert requests == [first, {"repeated": 1, "then": later}]
    assert [entry["answer"] for entry in session.recording("answer")] == answers
    assert [record["number"] for record in session.exchanges("forwarded")] == [1, 2]
    assert "Which?" not in (tmp_path / "exchanges.jsonl").read_text() and not session.recording("sent")


@pytest.mark.parametrize(("path", "header"), [(CHAT, "authorization"), (MESSAGES, "x-api-key")])
def test_the_key_goes_to_the_provider_and_nowhere_else_even_when_quoted_back(
    tmp_path, monkeypatch, path, header
):
    key = "test-key-5f1c9a7e"
    monkeypatch.setenv("PROVIDER_KEY", key)
    steps = iter([Step(commands=(), text=f"{key} {key}"), fail(401, f"Wrong key {key}")])
    hosted = {"provider": "hosted", "api_key_env": "PROVIDER_KEY"}
    with (
        ScriptedModel(lambda _: next(steps), control=fail(401, key)) as model,
        gateway_to(model, tmp_path, **hosted) as session,
    ):
        seen = [session.ask(path).text for _ in range(3)]
    assert model.inferences[0].headers[header].endswith(key)
    assert session.gateway.token not in json.dumps([request.headers for request in model.requests])
    seen += [str(session.gateway.stop), *(content_of(file).decode() for file in tmp_path.iterdir())]
    assert all("[key]" in text and key not in text for text in seen)


def test_a_proxy_in_the_environment_is_not_used_for_loopback(tmp_path, monkeypatch):
    with ScriptedModel() as proxy, ScriptedModel() as model:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with gateway_to(model, tmp_path) as session:
            assert session.ask(CHAT).status_code == 200
    assert proxy.requests == []
