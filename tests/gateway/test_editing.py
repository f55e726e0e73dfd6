"""The plain form of requests and answers, and joining and splitting streams."""

import json

import pytest

from runner.formats.model import ModelPin
from runner.gateway.mediator import Substitute, text_answer
from runner.gateway.volatile import Renaming, steady
from runner.gateway.wires import WIRES
from runner.gateway.wires.editing import answer_of, edit_answer, messages_of, with_messages
from runner.gateway.wires.forms import Unwritable
from runner.gateway.wires.reply import encode_answer, read_reply
from support.gateway import gateway_to
from support.scripted_model import Step
from support.scripted_wires import CHAT, MESSAGES, OLLAMA, PATHS, RENDER, RESPONSES, frame, tool_calls

IMAGE = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
ARGUMENTS = {"command": "cat SECRET"}


def _chat(arguments):
    call = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": arguments}}
    return {
        "messages": [
            {"role": "system", "content": "Be SECRET."},
            {"role": "user", "content": [{"type": "text", "text": "Fix SECRET."}, IMAGE]},
            {"role": "assistant", "content": None, "reasoning_content": "Hm SECRET.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "It is SECRET."},
        ]
    }


BODIES = {
    CHAT: _chat(json.dumps(ARGUMENTS)),
    OLLAMA: _chat(ARGUMENTS),
    MESSAGES: {
        "system": [{"type": "text", "text": "Be SECRET.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Fix SECRET."}, IMAGE]},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm SECRET.", "signature": "s"},
                    {"type": "tool_use", "id": "c1", "name": "bash", "input": ARGUMENTS},
                ],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "c1",
                        "content": [{"type": "text", "text": "It is SECRET."}],
                    }
                ],
            },
        ],
    },
    RESPONSES: {
        "instructions": "Be SECRET.",
        "input": [
            {
                "type": "message",
                "role": "user",
                "content": [{"type": "input_text", "text": "Fix SECRET."}, IMAGE],
            },
            {
                "type": "reasoning",
                "summary": [{"type": "summary_text", "text": "Hm SECRET."}],
                "encrypted_content": "e",
            },
            {"type": "function_call", "call_id": "c1", "name": "bash", "arguments": json.dumps(ARGUMENTS)},
            {"type": "function_call_output", "call_id": "c1", "output": "It is SECRET."},
        ],
    },
}
PLAIN = [
    {"role": "system", "content": "Be SECRET."},
    {"role": "user", "content": "Fix SECRET."},
    {"role": "assistant", "content": "Hm SECRET."},
    {"role": "assistant", "content": "", "tool_calls": [{"id": "c1", "name": "bash", "args": ARGUMENTS}]},
    {"role": "tool", "content": "It is SECRET.", "tool_call_id": "c1"},
]


def redacted(value):
    return json.loads(json.dumps(value).replace("SECRET", "x"))


@pytest.mark.parametrize("path", PATHS)
def test_every_format_has_one_plain_form_and_a_change_to_it_changes_nothing_else(path):
    wire, body = WIRES[path], BODIES[path]
    assert messages_of(wire, body) == PLAIN
    assert with_messages(wire, body, redacted(PLAIN)) == redacted(body)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "wanted",
    [
        [{"role": "system", "content": "First."}, *redacted(PLAIN)],
        [*PLAIN, {"role": "user", "content": "Last."}],
        PLAIN[:2],
        PLAIN[1:],
        [{"role": "user", "content": "Only."}],
    ],
)
def test_messages_can_be_added_and_removed(path, wanted):
    assert messages_of(WIRES[path], with_messages(WIRES[path], BODIES[path], wanted)) == wanted


@pytest.mark.parametrize("wanted", ["text", [7], [{"role": "user", "content": 7}], PLAIN + PLAIN[-1:]])
def test_a_change_that_the_format_cannot_carry_is_refused(wanted):
    with pytest.raises(Unwritable):
        with_messages(WIRES[CHAT], BODIES[CHAT], wanted)


def test_a_prompt_given_as_a_string_and_a_free_form_tool_call_are_seen_and_changed():
    wire, call = (
        WIRES[RESPONSES],
        {"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "+SECRET"},
    )
    for body in ({"input": "SECRET"}, {"input": [call]}):
        assert "SECRET" not in json.dumps(with_messages(wire, body, redacted(messages_of(wire, body))))
    assert with_messages(wire, {"input": [call]}, redacted(messages_of(wire, {"input": [call]})))[
        "input"
    ] == [redacted(call)]


def stream_of(path, step):
    body = {"model": "m"}
    return b"".join(frame(path, event) for event in RENDER[path](step, tool_calls(step, body, 0), body)[0])


def heard(path, stream):
    reply = read_reply(WIRES[path], stream, True)
    assert reply.complete
    return reply.said.text, [json.loads(call.arguments)["command"] for call in reply.said.calls]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("before", [Step("Said it."), Step(commands=("ls", "pwd")), Step("Both.", ("ls",))])
@pytest.mark.parametrize(("text", "commands"), [("New.", []), ("", ["id"]), ("New.", ["a", "b", "c"])])
def test_a_streamed_answer_is_joined_changed_and_streamed_again(path, before, text, commands):
    wire = WIRES[path]
    whole = read_reply(wire, stream_of(path, before), True).whole
    said = answer_of(wire, whole)
    assert heard(path, encode_answer(wire, whole, True)) == (before.text, list(before.commands))
    ids = [call["id"] for call in said["tool_calls"]] + ["n1", "n2", "n3"]
    calls = [
        {"id": id_, "name": "bash", "args": {"command": each}}
        for id_, each in zip(ids, commands, strict=False)
    ]
    edit_answer(wire, whole, text, calls)
    assert heard(path, encode_answer(wire, whole, True)) == (text, commands)
    if path in (CHAT, MESSAGES):
        assert ("tool" in answer_of(wire, whole)["finish_reason"]) == bool(commands)


@pytest.mark.parametrize("last_id", ["a", "changed by a proxy"])
def test_the_pieces_of_a_responses_stream_give_each_item_once_also_before_its_end(last_id):
    call = {"type": "function_call", "id": "f", "call_id": "c", "name": "bash"}
    message = {"type": "message", "id": last_id, "content": [{"type": "output_text", "text": "One two."}]}
    begun = [
        {"type": "response.output_item.added", "item": {"type": "message", "id": "a", "content": []}},
        {"type": "response.output_text.delta", "item_id": "a", "delta": "One "},
        {"type": "response.output_item.added", "item": call | {"arguments": ""}},
        {"type": "response.function_call_arguments.delta", "item_id": "f", "delta": "{}"},
        {"type": "response.output_text.delta", "item_id": "a", "delta": "two."},
    ]
    items = [message, call | {"arguments": "{}"}]
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    end = {"type": "response.completed", "response": {"output": items}}
    for events in (begun, [*begun, *done], [*begun, *done, end], [*begun, end], [done[0], end], [end]):
        stream = b"".join(frame(RESPONSES, event) for event in events)
        assert read_reply(WIRES[RESPONSES], stream, True).said == ("One two.", "", [("c", "bash", "{}", "")])


def test_a_changed_answer_keeps_its_signed_reasoning():
    wire = WIRES[MESSAGES]
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
    whole = {"type": "message", "role": "assistant", "content": [thinking, {"type": "text", "text": "Old."}]}
    edit_answer(wire, whole, "New.", [])
    again = read_reply(wire, encode_answer(wire, whole, True), True).whole
    assert again["content"] == [thinking, {"type": "text", "text": "New."}]


def test_a_substitute_answers_in_every_format_with_no_server_and_no_key(tmp_path):
    class Canned(Substitute):
        def answer(self, exchange):
            return text_answer(exchange.request, f"Answer {exchange.number}.")

    pin = ModelPin(name="m", url="", provider="hosted", api_key_env="ABSENT_KEY")
    with gateway_to(pin, tmp_path, mediator=Canned()) as session:
        assert {
            session.ask(path, stream=stream).status_code for path in PATHS for stream in (True, False)
        } == {200}
        assert session.ask(f"{MESSAGES}/count_tokens", stream=False).json() == {"input_tokens": 0}
    steps = [step["message"] for step in session.trajectory()["steps"] if step["source"] == "agent"]
    assert (steps, session.gateway.notes) == ([f"Answer {number}." for number in range(1, 9)], [])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("in /a/cache/trees/9f-candidate-0/tree/x.py", "in /home/b/.cache/trees/9f-candidate-12/tree/x.py"),
        ("/c/work/12345678/c/scratch/tmp/tmp.Ab3dE6gH9j", "/c/work/abcdefab/c/scratch/tmp/tmp.zzzzzzzzzz"),
        ("3 passed in 0.12s", "3 passed in 11.50s"),
        ("-rw-r--r-- 1 me 3 Dec 25 19:16 a", "-rw-r--r-- 1 me 3 Jan  2 07:00 a"),
        ("Today's date is 2026-12-25.", "Today's date is 2027-01-02."),
        ("Chunk ID: 3f2a1b\nWall time: 0.1 seconds", "Chunk ID: abcdef\nWall time: 2.3401 seconds"),
        ("<Foo object at 0x7f3a12c0>", "<Foo object at 0x7f99ffe0>"),
    ],
)
def test_temporary_paths_times_and_ids_are_not_substance(one, other):
    assert steady(one) == steady(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("3 passed", "4 passed"),
        ("exit code 0", "exit code 1"),
        ("src/a.py", "src/b.py"),
        ("12345678", "12345679"),
    ],
)
def test_counts_and_names_are_substance(one, other):
    assert steady(one) != steady(other)


def test_a_recorded_id_is_renamed_only_where_it_stands_whole():
    renaming = Renaming()
    renaming.learn("Process running with session ID 41234\nold", "Process running with session ID 977\nnew")
    renaming.learn("abc1234 x\nabc9999 x", "abc9999 x\nabc1234 x")
    assert renaming.apply('{"session_id": 41234} 412345 abc1234') == '{"session_id": 977} 412345 abc1234'
