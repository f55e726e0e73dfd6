"""Reaching a hosted provider: its address, its key, proxies and certificates, and what `check` can ask."""

import anyio
import pytest

import runner
from runner.errors import BadInput, Stop
from runner.formats.model import ModelOptions, ModelPin
from runner.gateway.wires import WIRES
from runner.providers import model_source
from runner.providers.addresses import api_path, parse_address
from runner.providers.client import client_for
from runner.providers.pinning import address_of, check_account, check_model, pin_model
from support import harness
from support.gateway import gateway_to
from support.scripted_wires import CHAT, MESSAGES

KEY = "test-key-for-the-provider"
LISTING = {"/v1/models": (200, {"data": [{"id": "models/large-2"}, {"id": "small-1"}]})}


def pinned(url, name="m", **more):
    return ModelPin(name=name, provider="hosted", **parse_address(url)._asdict(), **more)


@pytest.fixture
def keyed(monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", KEY)
    return {"api_key_env": "PROVIDER_KEY"}


@pytest.mark.parametrize(
    ("given", "path", "asked"),
    [
        ("", CHAT, CHAT),
        ("/v1/", CHAT, CHAT),
        ("/v1/chat/completions", CHAT, CHAT),
        ("/openai/v1", CHAT, f"/openai{CHAT}"),
        ("/anthropic", MESSAGES, f"/anthropic{MESSAGES}"),
        ("/v1beta/openai/", CHAT, "/v1beta/openai/chat/completions"),
        ("/api/paas/v4", CHAT, "/api/paas/v4/chat/completions"),
        ("/inference/chat/completions", CHAT, "/inference/chat/completions"),
    ],
)
def test_a_base_is_used_as_providers_give_it(given, path, asked):
    pin = pinned(f"https://provider.test{given}")
    assert (
        pin.url + api_path(pin, path, clients_add_version=WIRES[path].clients_add_version)
        == f"https://provider.test{asked}"
    )


@pytest.mark.parametrize("url", ["https://provider.test?key=SECRET", "https://me:SECRET@provider.test"])
def test_a_secret_in_an_address_is_refused_and_not_quoted(url):
    with pytest.raises(BadInput, match="api-key-env") as caught:
        parse_address(url)
    assert "SECRET" not in str(caught.value)


def test_azures_older_form_gets_its_version_and_its_header(model, tmp_path, keyed):
    with gateway_to(
        pinned(f"{model.url}/openai/deployments/d?api-version=2024-10-21", **keyed), tmp_path
    ) as session:
        session.ask(CHAT)
    first = model.requests[0]
    assert first.path == "/openai/deployments/d/chat/completions?api-version=2024-10-21"
    assert (first.headers["api-key"], first.headers.get("authorization")) == (KEY, None)


def test_messages_carries_the_key_in_both_headers_except_to_anthropic(model, tmp_path, keyed):
    with gateway_to(pinned(model.url, **keyed), tmp_path) as session:
        session.ask(MESSAGES)
    headers = model.requests[0].headers
    assert (headers["x-api-key"], headers["authorization"]) == (KEY, f"Bearer {KEY}")
    anthropic = pinned("https://api.anthropic.com")
    assert model_source("hosted").key_headers(anthropic, "x-api-key", KEY) == {"x-api-key": KEY}


@pytest.fixture
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def test_a_request_goes_through_the_proxy_whatever_the_other_variables_hold(
    model, tmp_path, monkeypatch, no_proxies
):
    monkeypatch.setenv("HTTP_PROXY", model.url)
    monkeypatch.setenv("ALL_PROXY", "socks4://proxy.test")
    with gateway_to(pinned("http://provider.test"), tmp_path) as session:
        session.ask(CHAT)
    assert model.requests[0].path == f"http://provider.test{CHAT}"


def test_a_socks_proxy_is_taken_in_both_spellings_and_another_kind_is_a_stop(monkeypatch, no_proxies):
    for scheme in ("socks", "socks5"):
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://proxy.test:1080")
        assert client_for(pinned("http://provider.test"), 1).base_url == "http://provider.test"
    monkeypatch.setenv("ALL_PROXY", "socks4://me:SECRET@proxy.test")
    with pytest.raises(Stop, match="not an HTTP or SOCKS5 URL") as caught:
        client_for(pinned("http://provider.test"), 1)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "more"), [("large-2", {}), ("small-1:fast", {}), ("own", {"unlisted_model": True})]
)
def test_a_listed_name_passes(model, keyed, name, more):
    model.answers = LISTING
    assert anyio.run(check_account, pinned(model.url, name, **keyed, **more)) == []
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_provider_with_no_list_leaves_a_note_and_no_stop(model, keyed):
    assert "unchecked" in anyio.run(check_account, pinned(model.url, **keyed))[0]


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (LISTING, "lists no model smal-1. The nearest that it has: small-1"),
        (
            {"/v1/models": (401, {"error": {"message": f"Bad key {KEY}."}})},
            "refuses the key in $PROVIDER_KEY",
        ),
    ],
)
def test_check_finds_a_wrong_name_or_key_with_no_inference(tiny, model, keyed, answers, message):
    model.answers = answers
    ready = runner.check(harness.lock(tiny, command="true", model="smal-1", model_url=model.url, **keyed))
    assert (ready.ok, ready.stop.code) == (False, "model-unavailable")
    assert message in ready.stop.message and KEY not in ready.model_dump_json()
    assert {request.method for request in model.requests} == {"GET"}


@pytest.mark.parametrize(
    ("given", "key", "url"),
    [
        ("10.0.0.7:8000/v1", "KEY", "https://10.0.0.7:8000"),
        ("localhost.provider.test", "KEY", "https://localhost.provider.test"),
        ("http://provider.test", "KEY", "http://provider.test"),
        ("localhost:8000", "KEY", "http://localhost:8000"),
        ("[::1]:8000", "KEY", "http://[::1]:8000"),
        ("provider.test:11434", None, "http://provider.test:11434"),
    ],
)
@pytest.mark.parametrize("provider", ["hosted", "ollama"])
def test_a_key_leaves_this_machine_unencrypted_only_if_the_user_typed_http(given, key, url, provider):
    assert address_of(ModelOptions(model="m", model_url=given, api_key_env=key, provider=provider)).url == url


@pytest.mark.parametrize(
    "name",
    [
        "a/b:online",
        "a/b:free:ONLINE",
        "gpt-5-search-api",
        "o3-deep-research",
        "perplexity/sonar-pro",
        "a@preset/b",
    ],
)
def test_a_name_that_turns_on_search_is_refused_by_lock_and_stops_a_stored_contract(name):
    with pytest.raises(BadInput, match="search the web"):
        anyio.run(pin_model, ModelOptions(model=name, model_url="http://127.0.0.1:1", provider="hosted"))
    with pytest.raises(Stop, match="search the web"):
        anyio.run(check_model, ModelPin(name=name, url="http://127.0.0.1:1", provider="hosted"))


@pytest.mark.parametrize("name", ["nousresearch/hermes-4:free", "search-r1", "qwen/qwen3-coder:nitro"])
def test_a_name_that_only_looks_like_search_is_pinned(name):
    options = ModelOptions(model=name, model_url="http://127.0.0.1:1", provider="hosted")
    assert anyio.run(pin_model, options).name == name
