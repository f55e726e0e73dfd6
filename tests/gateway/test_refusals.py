import contextlib
import json
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.formats.model import ModelPin, Usage
from runner.gateway.context import estimated_tokens
from runner.gateway.exchange import Exchange
from runner.gateway.policy import MAX_REQUEST_BYTES, Refusal, admit
from runner.gateway.trajectory import Trajectory
from runner.gateway.wires import WIRES
from runner.gateway.wires.editing import answer_of, messages_of, with_messages
from runner.gateway.wires.forms import Unwritable
from runner.gateway.wires.reply import encode_answer, read_reply
from support.gateway import gateway_to
from support.scripted_wires import CHAT, MESSAGES, OLLAMA, PATHS, RESPONSES

LINK = "https://example.test/a.png"


@pytest.fixture
def session(model, tmp_path):
    with gateway_to(model, tmp_path) as session:
        yield session


def assert_refused(session, model, status, reason):
    [record] = session.exchanges("refused")
    assert record["status"] == status
    assert reason in record["reason"]
    assert model.requests == []
    assert session.gateway.usage == Usage(refused=1)
    assert session.ask(CHAT).status_code == 200, "A refusal must not close the gateway."


def saying(part):
    return [{"role": "user", "content": [part]}]


def added(tool):
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/api/pull"),
        ("POST", "/api/create"),
        ("DELETE", "/api/delete"),
        ("POST", "/api/generate"),
        ("GET", "/api/tags"),
        ("HEAD", "/"),
        ("GET", CHAT),
        ("POST", f"{RESPONSES}/compact"),
    ],
)
def test_anything_but_inference_is_refused_and_recorded(session, model, method, path):
    assert session.client.request(method, path, json={"model": model.name}).status_code == 403
    assert_refused(session, model, 403, f"{method} {path} is not inference")


@pytest.mark.parametrize("path", PATHS)
def test_another_model_is_refused(session, model, path):
    assert session.ask(path, model="larger:latest").status_code == 403
    assert_refused(session, model, 403, "the contract pins scripted:latest")


def test_the_pinned_model_may_be_named_without_its_default_tag(session, model):
    assert session.ask(CHAT, model="scripted").status_code == 200
    assert model.inferences[0].body["model"] == "scripted:latest"


@pytest.mark.parametrize(
    ("path", "more", "status", "reason"),
    [
        (RESPONSES, {"tools": [{"type": "web_search"}]}, 403, "'web_search'"),
        (RESPONSES, {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}, 403, "'mcp'"),
        (RESPONSES, {"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}, 403, "'mcp'"),
        (RESPONSES, {"previous_response_id": "resp_1"}, 403, "cannot witness"),
        (RESPONSES, {"input": saying({"type": "input_file", "file_url": LINK})}, 403, "fetch a URL"),
        (CHAT, {"web_search_options": {}}, 403, "run a tool itself"),
        (CHAT, {"models": ["larger"]}, 403, "other models"),
        (CHAT, {"messages": saying({"type": "image_url", "image_url": {"url": LINK}})}, 403, "fetch a URL"),
        (MESSAGES, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, 403, "web_search"),
        (MESSAGES, {"tools": [{"Type": "web_search_20250305"}]}, 400, "lower case"),
        (MESSAGES, {"mcp_servers": [{"url": LINK}]}, 403, "run a tool itself"),
        (MESSAGES, {"messages": saying({"source": {"type": "url", "url": LINK}})}, 403, "fetch a URL"),
        (MESSAGES, {"messages": saying(added({"type": "code_execution_20260120"}))}, 403, "code_execution"),
        (MESSAGES, {"system": [added({"type": "yet_unheard_of_1", "name": "x"})]}, 403, "yet_unheard_of_1"),
        (MESSAGES, {"messages": saying({"Definition": {"type": "yet_unheard_of_1"}})}, 400, "lower case"),
        (MESSAGES, {"messages": saying({"new": {"place": [{"type": "web_fetch_1"}]}})}, 403, "web_fetch_1"),
        (MESSAGES, {"system": [{"source": {"type": "url", "url": LINK}}]}, 403, "fetch a URL"),
        (MESSAGES, {"tools": [{"retrieval": {}}]}, 403, "'retrieval'"),
        (RESPONSES, {"tool_choice": {"type": "web_search_preview"}}, 403, "web_search_preview"),
        (RESPONSES, {"tool_choice": {"type": "allowed_tools", "tools": [{"type": "shell"}]}}, 403, "'shell'"),
        (CHAT, {"tools": [{"type": "function", "googleSearch": {}}]}, 403, "googleSearch"),
        (CHAT, {"messages": [{"role": "system", "tools": [{"type": "builtin_function"}]}]}, 403, "builtin"),
        (OLLAMA, {"Model": "larger"}, 400, "lower case"),
        (OLLAMA, {"tools": "all"}, 400, "list of objects"),
    ],
)
def test_a_request_that_reaches_past_the_pinned_model_is_refused(session, model, path, more, status, reason):
    assert session.ask(path, **more).status_code == status
    assert_refused(session, model, status, reason)


def test_inline_images_and_urls_in_a_tools_arguments_are_forwarded(session):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    assert session.ask(CHAT, saying(image)).status_code == 200
    assert session.ask(MESSAGES, saying({"type": "tool_use", "input": {"url": LINK}})).status_code == 200


def test_the_agents_own_tools_pass_wherever_they_are_defined_and_whatever_their_data_says(session):
    like_a_tool = {"type": "web_search", "tools": [{"type": "mcp"}], "definition": {"type": "object"}}
    own = {"name": "web_search", "input_schema": {"type": "object", "properties": like_a_tool}}
    parts = [added(own), {"type": "tool_use", "name": "mcp__docs__find", "input": like_a_tool}]
    assert session.ask(MESSAGES, [{"role": "user", "content": parts}], tools=[own]).status_code == 200
    grammar = {"type": "custom", "name": "patch", "format": {"type": "grammar", "definition": "start: A"}}
    assert session.ask(RESPONSES, tools=[grammar, {"type": "tool_search", "execution": "client"}]).is_success


def test_keys_that_would_reload_the_model_or_are_unknown_are_taken_out_and_noted(model, tmp_path):
    with gateway_to(model, tmp_path) as session:
        session.ask(OLLAMA, keep_alive=0, options={"num_ctx": 99999, "seed": 1})
    assert model.inferences[0].body == session.body(OLLAMA, options={"seed": 1})
    assert session.gateway.notes == [
        "The gateway took these keys out of requests: 'keep_alive', 'options.num_ctx'."
    ]


def test_a_repeated_key_cannot_show_the_server_another_model(session, model):
    data = f'{{"model": "larger", "model": "{model.name}", "messages": []}}'
    assert session.client.post(CHAT, content=data).status_code == 200
    assert model.inferences[0].body["model"] == model.name


@pytest.mark.parametrize("token", [b"", b"Bearer wrong", b"Bearer \xe9"])
def test_a_request_without_the_runs_token_is_refused(session, model, token):
    response = session.client.post(CHAT, json=session.body(CHAT), headers={b"authorization": token})
    assert response.status_code == 401
    assert_refused(session, model, 401, "token")


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_request_is_refused(session, model, chunked):
    data = json.dumps(session.body(CHAT, "x" * MAX_REQUEST_BYTES)).encode()
    assert session.client.post(CHAT, content=iter([data]) if chunked else data).status_code == 413
    assert_refused(session, model, 413, "larger than the limit")


@pytest.mark.parametrize(
    "data", [b"", b"[]", b"{", b"\xff", b"[" * 5000, b'{"model": "scripted", "temperature": NaN}'], ids=len
)
def test_a_body_that_is_not_a_json_request_is_refused(session, model, data):
    assert session.client.post(CHAT, content=data).status_code == 400
    assert_refused(session, model, 400, "")


@pytest.mark.parametrize(
    "data", [b"\x16\x03\x01 no http\r\n\r\n", b"POST / HTTP/1.1\r\nx: " + b"y" * 200_000], ids=len
)
def test_bytes_that_are_not_http_get_an_error_and_do_no_harm(session, model, data):
    with socket.create_connection(("127.0.0.1", session.client.base_url.port)) as connection:
        connection.sendall(data)
        assert connection.recv(12) == b"HTTP/1.1 400"
    assert_refused(session, model, 400, "not valid HTTP")


def test_a_client_that_leaves_halfway_through_its_request_does_no_harm(session, model):
    head = f"POST {CHAT} HTTP/1.1\r\nhost: x\r\nx-api-key: {session.gateway.token}\r\ncontent-length: 99\r\n\r\n{{"
    with socket.create_connection(("127.0.0.1", session.client.base_url.port)) as connection:
        connection.sendall(head.encode())
    assert session.ask(CHAT).status_code == 200
    assert len(model.requests) == 1


_WORDS = st.sampled_from(
    ["role", "content", "type", "text", "tools", "tool_calls", "function", "name", "arguments", "input", "id",
     "output", "source", "url", "tool_use", "tool_result", "function_call", "assistant", "tool", "usage", "item",
     "choices", "delta", "message", "error", "index", "response.output_item.done", "done", "\ud800"]
)  # fmt: skip
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=4),
    max_leaves=10,
)
_OBJECTS = st.dictionaries(_WORDS, _VALUES, max_size=4)


@settings(max_examples=120)
@given(st.lists(_OBJECTS, max_size=3), _OBJECTS)
def test_json_of_any_shape_is_refused_or_recorded_but_never_raises(messages, event):
    for wire in WIRES.values():
        body = json.dumps({"model": "m", wire.conversation: messages}).encode()
        try:
            exchange = Exchange(admit(wire, body, ModelPin(name="m", url="unused")))
        except Refusal:
            continue
        exchange.reply.add_body(json.dumps(event).encode())
        trajectory = Trajectory("tester", "1", "m", "Fix it.")
        trajectory.add(exchange)
        assert estimated_tokens(exchange.request) >= 0
        assert json.dumps(trajectory.document(Usage()), ensure_ascii=False).encode()
        plain = messages_of(wire, exchange.request.body)
        with contextlib.suppress(Unwritable):
            assert messages_of(wire, with_messages(wire, exchange.request.body, plain)) == plain
            assert messages_of(wire, with_messages(wire, exchange.request.body, [])) == []
        whole = read_reply(wire, json.dumps(event).encode(), True).whole
        assert isinstance(answer_of(wire, whole)["content"], str) and encode_answer(wire, whole, True)
