"""The gateway and Codex against the real Ollama."""

import json
import os
from pathlib import Path

import anyio
import httpx
import pytest

import runner
from runner.attempt.locking import context_warning
from runner.errors import BadInput, Stop
from runner.formats.model import ModelOptions
from runner.providers.pinning import check_model, pin_model
from support import harness
from support.cli import replay
from support.gateway import gateway_to
from support.needs import lacking, need
from support.ollama import ROOMY, SMALL, real_ollama
from support.scripted_wires import CHAT, PATHS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ollama")]


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    weights = Path(os.environ.get("REPLAY_TEST_TOOLS", ".tools"), "smollm2").resolve()
    if not weights.is_dir():
        lacking("SmolLM2-135M-Instruct (scripts/install-test-tools)")
    with real_ollama(need("ollama"), weights, tmp_path_factory.mktemp("ollama")) as server:
        yield server


def served(ollama, name):
    return {"model": name, "model_url": ollama.url, "models_dir": str(ollama.models_dir)}


@pytest.fixture(scope="module")
def small(ollama):
    return anyio.run(
        pin_model, ModelOptions(**served(ollama, SMALL), parameters={"max_tokens": 3, "temperature": 0})
    )


def test_the_pin_holds_the_default_context_and_files_whose_change_the_server_does_not_notice(ollama, small):
    assert (small.context_length, small.server_version) == (4096, "0.24.0")
    blob = min((ollama.models_dir / name for name in small.files), key=lambda path: path.stat().st_size)
    original = blob.read_bytes()
    try:
        blob.write_bytes(original + b" ")
        with pytest.raises(Stop, match=f"model file blobs/{blob.name} is") as caught:
            anyio.run(check_model, small)
    finally:
        blob.write_bytes(original)
    assert "digest" not in caught.value.message


@pytest.mark.parametrize("path", PATHS)
def test_each_format_is_metered_as_ollama_counts_it_and_carries_the_contracts_limit(small, tmp_path, path):
    with gateway_to(small, tmp_path) as session:
        for stream in (True, False):
            assert session.ask(path, "Count from one to twenty.", stream=stream).status_code == 200
    assert (session.gateway.stop, session.gateway.notes) == (None, ["Answers that were cut for length: 2."])
    assert [(each["input_tokens"], each["output_tokens"]) for each in session.exchanges("forwarded")] == [
        (15, 3)
    ] * 2
    assert all(step["message"] for step in session.trajectory()["steps"])


@pytest.mark.parametrize("path", PATHS)
def test_an_opening_request_is_measured_by_ollamas_tokenizer_and_not_by_its_size(small, tmp_path, path):
    with gateway_to(small, tmp_path) as session:
        assert session.ask(path, "7" * 4200).status_code == 403
    assert session.gateway.stop.code == "context-too-small"


def test_a_later_request_whose_oldest_message_ollama_drops_is_counted_as_an_overflow(small, tmp_path):
    texts = [("user", "7" * 4200), ("assistant", "Yes."), ("user", "Go on.")]
    with gateway_to(small, tmp_path) as session:
        session.ask(CHAT)
        assert session.ask(CHAT, [{"role": role, "content": text} for role, text in texts]).status_code == 200
    assert session.exchanges("forwarded")[1]["input_tokens"] < 100
    assert (session.gateway.usage.context_overflows, session.gateway.stop) == (1, None)


@pytest.mark.parametrize("path", PATHS)
def test_a_request_that_ollama_rejects_is_no_stop_once_the_model_has_answered(small, tmp_path, path):
    with gateway_to(small, tmp_path) as session:
        session.ask(path, "Count from one to twenty.")
        assert session.ask(path, [{"role": 7, "content": 7}]).status_code == 400
    assert [record["failure"] for record in session.exchanges("control")] == [None]
    assert session.gateway.stop is None


def test_a_patch_that_the_model_sampled_is_the_same_in_a_rerun_which_never_asks_it(ollama, tiny):
    ask = """curl -sS "$REPLAY_MODEL_URL/api/chat" -H "Authorization: Bearer $REPLAY_MODEL_TOKEN" \
        -d '{"model": "smollm2", "messages": [{"role": "user", "content": "Name a number."}],
            "options": {"num_predict": 8}}' > answer.txt"""
    need("curl")
    done = harness.run(harness.lock(tiny, command=ask, **served(ollama, SMALL)))
    assert b'"eval_count"' in (done.path / "candidate.patch").read_bytes()
    # The answer holds the server's times, so asking again could not give the same bytes.
    assert runner.rerun(done.path).same


def test_baseline_gets_all_the_context_that_the_model_has_from_a_server_whose_default_is_less(ollama, tiny):
    # The Modelfile's limit of 8 tokens would give way to the agent's.
    options = served(ollama, SMALL) | {"parameters": {"max_tokens": 8}, "agent_options": {"rounds": 1}}
    contract = harness.lock(tiny, "baseline", **options)
    assert (contract.model.context_length, contract.model.asks_context) == (8192, True)
    result = harness.run(contract).result
    assert (result.outcome, result.usage.requests, result.usage.context_overflows) == ("rejected", 1, 0)
    (loaded,) = (each for each in httpx.get(f"{ollama.url}/api/ps", trust_env=False).json()["models"])
    assert loaded["context_length"] == 8192
    assert harness.lock(tiny, "baseline", context_length=6000, **options).model.context_length == 6000
    with pytest.raises(BadInput, match="at most 8,192"):
        harness.lock(tiny, "baseline", context_length=9000, **options)


def test_codex_in_a_context_of_4096_stops_the_check_and_the_run(ollama, bundled, tmp_path):
    need("codex")
    contract = tmp_path / "contract.toml"
    model = ("--model", SMALL, "--model-url", ollama.url)
    replay("lock", bundled.path, "--agent", "codex", *model, "--out", contract, expect=0)
    assert replay("check", contract, "--json", expect=3).json["stop"]["code"] == "context-too-small"
    result = replay("run", contract, "--out", tmp_path / "run", "--json", expect=3).json
    assert (result["stop"]["code"], result["model_attempts"]) == ("context-too-small", 0)
    assert "OLLAMA_CONTEXT_LENGTH" in result["stop"]["fix"]


def test_codex_in_a_large_enough_context_runs_to_a_sealed_verdict(ollama, bundled):
    need("codex")
    contract = harness.lock(bundled, "codex", **served(ollama, ROOMY))
    assert context_warning(contract.model, "codex") is None
    done = harness.run(contract)
    result = done.result
    assert (result.outcome, result.authority, result.model_attempts) == ("rejected", "authoritative", 1)
    assert (result.usage.input_tokens > 4096, result.usage.context_overflows) == (True, 0)
    assert json.loads((done.path / "trajectory.json").read_text())["steps"][-1]["source"] == "agent"
    replay("audit", done.path, expect=0)
