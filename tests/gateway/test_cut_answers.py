"""Answers that end for their length: all are counted, and those that had no room stop the run."""

import pytest

from support.gateway import gateway_to
from support.scripted_model import ScriptedModel, say
from support.scripted_wires import CHAT, MESSAGES, OLLAMA, PATHS, RESPONSES

GROWN = [{"role": role, "content": "Go on."} for role in ("user", "assistant", "user")]


def cut(text, tokens, **more):
    return say(text, output_tokens=tokens, cut_for_length=True, **more)


def limited(path, tokens):
    if path == OLLAMA:
        return {"options": {"num_predict": tokens}}
    return {"max_output_tokens" if path == RESPONSES else "max_tokens": tokens}


def after(folder, steps, path=CHAT, asked=None, **pinned):
    left = iter(steps)
    with ScriptedModel(lambda _: next(left)) as model, gateway_to(model, folder, **pinned) as session:
        for _ in steps:
            session.ask(path, **asked or {})
    return session


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("stream", [True, False])
def test_a_cut_at_the_agents_own_limit_is_counted_and_shown_and_is_no_stop(tmp_path, path, stream):
    asked = limited(path, 40) | {"stream": stream}
    session = after(tmp_path, [say(), cut("", 40)], path, asked, context_length=8000)
    assert (session.gateway.stop, session.gateway.usage.cut_answers) == (None, 1)
    assert session.gateway.notes == ["Answers that were cut for length: 1."]
    assert [each["cut_for_length"] for each in session.exchanges("forwarded")] == [False, True]
    assert session.trajectory()["steps"][-1]["extra"] == {"cut_for_length": True}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("limit", "pinned", "fix"),
    [
        (2000, {"context_length": 8000}, "OLLAMA_CONTEXT_LENGTH"),
        (9000, {"parameters": {"max_tokens": 2000}}, "higher max_tokens"),
        (9000, {}, "--parameter max_tokens"),
        (9000, {"context_length": 2100}, "OLLAMA_CONTEXT_LENGTH"),
    ],
    ids=["share of the context", "contract", "server", "end of the context"],
)
def test_thinking_that_our_settings_or_the_servers_cut_short_is_a_stop(tmp_path, path, limit, pinned, fix):
    stop = after(tmp_path, [cut("<think>Hm", 2000)], path, limited(path, limit), **pinned).gateway.stop
    assert stop.code == "answer-cut" and "2,000 tokens" in stop.message and fix in stop.fix


def test_an_answer_that_fills_its_limit_was_cut_though_the_server_does_not_say_so(tmp_path):
    session = after(
        tmp_path, [say("", output_tokens=1000)], RESPONSES, limited(RESPONSES, 1000), context_length=4000
    )
    assert session.gateway.stop.code == "answer-cut"


@pytest.mark.parametrize(("then", "stopped"), [([], True), ([say()], False)])
def test_a_cut_in_the_text_stops_only_an_agent_that_ends_on_it(tmp_path, then, stopped):
    session = after(tmp_path, [cut("def ", 1000), *then], MESSAGES, {"max_tokens": 1000}, context_length=4000)
    assert (session.gateway.stop is not None) == stopped


@pytest.mark.parametrize(
    ("steps", "asked", "pinned"),
    [
        ([cut("", 16_000)], {"max_tokens": 16_000}, {"context_length": 32_768}),
        ([cut("again " * 9, 4000)], {"max_tokens": 4000}, {"context_length": 8192}),
        ([cut("def ", 50)], {}, {"parameters": {"max_tokens": 50}}),
        ([cut("", 90, input_tokens=7900)], {"text": GROWN}, {"context_length": 8000}),
        ([say(output_tokens=500), cut("", 90)], {"text": GROWN}, {"provider": "hosted"}),
        ([cut("", 2000)], {"stream": False}, {"budgets": {"max_tokens": 1000}}),
    ],
    ids=[
        "endless thought",
        "endless text",
        "the user's limit",
        "grown",
        "grown, unknown context",
        "over budget",
    ],
)
def test_an_agent_or_a_model_that_used_up_its_room_gains_no_stop(tmp_path, steps, asked, pinned):
    gateway = after(tmp_path, steps, CHAT, asked, **pinned).gateway
    assert (gateway.stop, gateway.usage.cut_answers) == (None, 1)
