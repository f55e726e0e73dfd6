"""What a request holds when it is forwarded, and what an answer is counted as."""

import json

import pytest

from runner.formats.model import ModelPin
from runner.gateway.policy import admit
from runner.gateway.wires import WIRES
from runner.gateway.wires.base import Reply
from support.gateway import gateway_to
from support.scripted_model import ScriptedModel, fail
from support.scripted_wires import CHAT, MESSAGES, OLLAMA, RESPONSES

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


def test_reasoning_that_only_the_total_holds_and_cache_writes_are_counted():
    chat, messages = Reply(), Reply()
    details = {"prompt_tokens_details": {"cache_write_tokens": 4}}
    WIRES[CHAT].read(
        {"usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50, **details}}, chat
    )
    assert (chat.input_tokens, chat.output_tokens, chat.cache_write_tokens) == (10, 40, 4)
    written = {"cache_creation_input_tokens": 30, "cache_creation": {"ephemeral_1h_input_tokens": 20}}
    WIRES[MESSAGES].read({"content": [], "usage": {"input_tokens": 1, **written}}, messages)
    assert (messages.input_tokens, messages.cache_write_tokens, messages.cache_write_1h_tokens) == (
        31,
        30,
        20,
    )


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
        fail(400, type="exceed_context_size_error"),
        fail(500, code="context_length_exceeded"),
    ],
)
def test_each_servers_way_to_say_too_long_is_known_and_not_retried(tmp_path, step):
    with ScriptedModel([step]) as model, gateway_to(model, tmp_path, provider="hosted", retries=3) as session:
        session.ask(CHAT)
    assert (session.gateway.stop.code, len(model.requests)) == ("context-too-small", 1)
