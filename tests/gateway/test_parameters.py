"""What a request holds when it is forwarded, and what an answer is counted as."""

import json

import pytest

from runner.formats.model import ModelPin
from runner.gateway.policy import admit
from runner.gateway.wires import WIRES
from runner.gateway.wires.reply import read_reply
from support.gateway import gateway_to
from support.scripted_model import ScriptedModel, fail, run, say
from support.scripted_wires import CHAT, MESSAGES, OLLAMA, RENDER, RESPONSES

COUNT, COMPACT = f"{MESSAGES}/count_tokens", f"{RESPONSES}/compact"


def forwarded(path, asked, provider="hosted", **pinned):
    pin = ModelPin(name="m", url="http://127.0.0.1:1", provider=provider, **pinned)
    body = admit(WIRES[path], json.dumps({"model": "m", **asked}).encode(), pin).body
    return {key: value for key, value in body.items() if key != "model"}


def thinking(budget):
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens", "max_output_tokens"])
def test_a_limit_on_tokens_is_spelled_as_the_api_and_the_server_take_it(name):
    limit = {"parameters": {name: 5}}
    assert forwarded(RESPONSES, {}, **limit) == {"max_output_tokens": 5}
    assert forwarded(MESSAGES, {"max_tokens": 9}, **limit) == {"max_tokens": 5}
    assert forwarded(CHAT, {"max_completion_tokens": 9}, **limit) == {"max_completion_tokens": 5}
    assert forwarded(CHAT, {"max_completion_tokens": 9}, "ollama", **limit) == {"max_tokens": 5}
    assert forwarded(OLLAMA, {}, "ollama", **limit) == {"options": {"num_predict": 5}}


@pytest.mark.parametrize(
    "given",
    [
        {"reasoning_effort": "high"},
        {"reasoning.effort": "high"},
        {"reasoning": {"effort": "high"}},
        {"output_config": {"effort": "high"}},
    ],
)
def test_effort_is_respelled_and_the_rest_of_the_agents_table_is_kept(given):
    asked = {"reasoning": {"effort": "low", "summary": "auto"}}
    assert forwarded(RESPONSES, asked, parameters=given) == {
        "reasoning": {"effort": "high", "summary": "auto"}
    }
    assert forwarded(CHAT, asked, parameters=given) == forwarded(RESPONSES, asked, parameters=given)
    assert forwarded(CHAT, {}, parameters=given) == {"reasoning_effort": "high"}
    assert forwarded(MESSAGES, {}, parameters=given) == {"output_config": {"effort": "high"}}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"max_tokens": 4000}, {"max_tokens": 4000, **thinking(2000)}),
        ({"max_tokens": 500}, {"max_tokens": 500, "thinking": {"type": "disabled"}}),
        (thinking(10_000), {"max_tokens": 18_000, **thinking(10_000)}),
        ({"thinking": {"type": "adaptive"}}, {"max_tokens": 8000, "thinking": {"type": "adaptive"}}),
    ],
)
def test_a_budget_for_thinking_stays_below_the_limit(given, sent):
    assert forwarded(MESSAGES, {"max_tokens": 8000, **thinking(7999)}, parameters=given) == sent


def test_the_models_own_sampling_is_sent_only_where_neither_agent_nor_contract_sets_it():
    own = {"default_parameters": {"temperature": 0.6, "top_p": 0.9}}
    assert forwarded(CHAT, {"top_p": 1}, "ollama", **own) == {"temperature": 0.6, "top_p": 1}
    assert forwarded(RESPONSES, {}, "ollama", parameters={"temperature": 0}, **own)["temperature"] == 0


@pytest.mark.parametrize(
    ("path", "keys"),
    [
        (CHAT, ["provider", "thinking", "chat_template_kwargs", "prompt_cache_retention"]),
        (RESPONSES, ["context_management", "max_tool_calls"]),
        (MESSAGES, ["speed", "inference_geo"]),
    ],
)
def test_keys_that_providers_act_on_are_kept(path, keys):
    assert list(forwarded(path, dict.fromkeys([*keys, "unheard_of"], "x"))) == keys


def counts_of(path, usage):
    return read_reply(
        WIRES[path], json.dumps({"content": [], "output": [], "usage": usage}).encode(), False
    ).counts


def test_reasoning_that_only_the_total_holds_and_cache_writes_are_counted():
    details = {"prompt_tokens_details": {"cache_write_tokens": 4}}
    chat = counts_of(CHAT, {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50, **details})
    assert (chat.input, chat.output, chat.cache_write) == (10, 40, 4)
    written = {"cache_creation_input_tokens": 30, "cache_creation": {"ephemeral_1h_input_tokens": 20}}
    messages = counts_of(MESSAGES, {"input_tokens": 1, **written})
    assert (messages.input, messages.cache_write, messages.cache_write_1h) == (31, 30, 20)


@pytest.mark.parametrize(
    ("path", "given", "made"),
    [(CHAT, "prompt_tokens", "completion_tokens"), (RESPONSES, "input_tokens", "output_tokens")],
)
def test_the_caches_counts_are_read_as_proxies_spell_them(path, given, made):
    beside = {"cache_read_input_tokens": 20, "cache_creation_input_tokens": 70}
    within = {"cached_tokens": 20, "cache_write_tokens": 0, "cache_creation_tokens": 70}
    for usage in ({given: 100, **beside}, {given: 10, **beside}, {given: 100, f"{given}_details": within}):
        assert counts_of(path, usage | {made: 5}) == (100, 5, 20, 70, 0)
    within["cache_creation_token_details"] = {"ephemeral_1h_input_tokens": 30}
    assert counts_of(path, {given: 100, f"{given}_details": within}).cache_write_1h == 30


def test_what_the_server_spends_on_compacting_is_counted():
    answer = {"input_tokens": 20, "output_tokens": 3}
    compaction = {
        "type": "compaction",
        "input_tokens": 900,
        "cache_read_input_tokens": 80,
        "output_tokens": 50,
    }
    usage = answer | {"iterations": [compaction, answer | {"type": "message"}]}
    assert counts_of(MESSAGES, usage)[:3] == (1000, 53, 80)


@pytest.mark.parametrize(
    ("path", "asked"),
    [
        (MESSAGES, {"messages": [{"role": "system", "output_config": {"effort": "own"}}]}),
        (RESPONSES, {"input": [{"type": "configuration_update", "reasoning": {"effort": "own"}}]}),
        (CHAT, {"reasoning_effort": "own", "reasoning": {"effort": "own"}}),
        (CHAT, {"chat_template_kwargs": {"reasoning_effort": "own"}}),
    ],
)
def test_the_contracts_effort_replaces_the_agents_wherever_that_stands(path, asked):
    assert '"own"' not in json.dumps(forwarded(path, asked, parameters={"reasoning_effort": "low"}))
    assert forwarded(path, asked) == asked


@pytest.mark.parametrize("own", ["max_tokens", "max_completion_tokens"])
def test_a_limit_that_the_server_refuses_for_its_name_is_sent_by_the_other_from_then_on(tmp_path, own):
    def script(request):
        return fail(400, f"Unrecognized request argument: {own}") if own in request.body else say()

    with ScriptedModel(script) as model, gateway_to(model, tmp_path, provider="hosted") as session:
        assert [session.ask(CHAT, **{own: 700}).status_code for _ in range(2)] == [200, 200]
    (other,) = {"max_tokens", "max_completion_tokens"} - {own}
    assert [each.body.get(other) for each in model.inferences] == [None, 700, 700]
    assert (session.gateway.stop, session.gateway.usage.requests) == (None, 2)
    assert other in session.gateway.notes[0] and session.recording("sent")[0]["sent"][other] == 700


def test_a_signature_that_the_agent_leaves_out_is_put_back(tmp_path, monkeypatch):
    signed, details = {"google": {"thought_signature": "abc"}}, [{"type": "reasoning.encrypted", "data": "d"}]
    plain = RENDER[CHAT]

    def signing(step, calls, body):
        events, whole = plain(step, calls, body)
        events[1]["choices"][0]["delta"]["tool_calls"][0]["extra_content"] = signed
        events[0]["choices"][0]["delta"]["reasoning_details"] = details
        return events, whole

    def history(call_id, command):
        call = {"id": call_id, "function": {"name": "bash", "arguments": json.dumps({"command": command})}}
        return [{"role": "assistant", "tool_calls": [call]}]

    monkeypatch.setitem(RENDER, CHAT, signing)
    with ScriptedModel([run("ls")]) as model, gateway_to(model, tmp_path, provider="hosted") as session:
        for messages in ("Fix it.", history("call_0_0", "ls"), history("renamed", "ls"), history("x", "pwd")):
            session.ask(CHAT, messages)
    sent = [each.conversation[0] for each in model.inferences[1:]]
    assert [each["tool_calls"][0].get("extra_content") for each in sent] == [signed, signed, None]
    assert [each.get("reasoning_details") for each in sent] == [details, details, None]


def test_each_api_passes_on_its_own_headers_and_no_other(tmp_path, model):
    own = {"anthropic-beta": "b", "x-openai-internal-codex-responses-lite": "true", "x-other": "1"}
    with gateway_to(model, tmp_path) as session:
        for path in (MESSAGES, RESPONSES, CHAT):
            session.client.post(path, json=session.body(path), headers=own)
    passed = [[name for name in own if name in each.headers] for each in model.inferences]
    assert passed == [["anthropic-beta"], ["x-openai-internal-codex-responses-lite"], []]


def test_counting_tokens_is_free_and_compacting_is_a_metered_request(tmp_path, model):
    usage = {"input_tokens": 70, "output_tokens": 7}
    model.answers = {
        COUNT: (200, {"input_tokens": 12}),
        COMPACT: (200, {"object": "response.compaction", "output": [], "usage": usage}),
    }
    with gateway_to(model, tmp_path, {"max_requests": 1}, provider="hosted") as session:
        assert session.ask(COUNT, stream=False).json() == {"input_tokens": 12}
        assert session.client.post(COMPACT, json={"model": model.name, "input": []}).is_success
        assert session.ask(COUNT, model="another").status_code == 403
    found = session.gateway.usage
    assert (found.requests, found.input_tokens, found.output_tokens, session.gateway.exceeded) == (
        1,
        70,
        7,
        [],
    )


@pytest.mark.parametrize("path", [COUNT, COMPACT])
def test_an_agent_goes_on_when_the_server_lacks_one_of_those_routes(tmp_path, model, path):
    with gateway_to(model, tmp_path, provider="hosted") as session:
        assert [session.ask(each, stream=False).status_code for each in (path, MESSAGES)] == [404, 200]
    assert session.gateway.stop is None


@pytest.mark.parametrize(
    "step",
    [
        fail(400, "The prompt (length 9) is longer than the maximum model length of 8."),
        fail(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        fail(400, "The number of tokens to keep from the initial prompt is greater than the context length"),
        fail(400, "Trying to keep the first 9 tokens when context the overflows."),
        fail(400, "the prompt is longer than the context length currently available to the model"),
        fail(413),
        fail(400, type="exceed_context_size_error"),
        fail(500, code="context_length_exceeded"),
    ],
)
def test_each_servers_way_to_say_too_long_is_known_and_not_retried(tmp_path, step):
    with ScriptedModel([step]) as model, gateway_to(model, tmp_path, provider="hosted", retries=3) as session:
        session.ask(CHAT)
    assert (session.gateway.stop.code, len(model.requests)) == ("context-too-small", 1)
