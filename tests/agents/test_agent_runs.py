"""The real agents, in the real sandbox, against a scripted model server."""

import json
import shlex
from pathlib import Path

import pytest

from support import harness
from support.cli import replay
from support.leftovers import content_of
from support.needs import need
from support.scripted_model import ScriptedModel, fail, run, say

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
CLAIM = """echo '{"visible": "pass"}' > "$REPLAY_EVIDENCE_FILE" """
PROGRAMS = {"codex": "codex", "claude-code": "claude", "mini-swe-agent": "mini"}

# Makes each request that it is given, and prints the answer.
CLIENT = """
import json, os, sys, urllib.error, urllib.request
for path, body in json.loads(sys.argv[1]):
    data = json.dumps({"model": os.environ["REPLAY_MODEL"], "messages": [], **body}).encode()
    headers = {"Authorization": "Bearer " + os.environ["REPLAY_MODEL_TOKEN"]}
    try:
        answer = urllib.request.urlopen(urllib.request.Request(os.environ["REPLAY_MODEL_URL"] + path, data, headers))
    except urllib.error.HTTPError as error:
        answer = error
    print(answer.status, answer.read().decode(), flush=True)
"""
CHAT = ("/v1/chat/completions", {})


def asking(*requests):
    return shlex.join(["python", "-c", CLIENT, json.dumps(requests)])


def fixing(task):
    return f"printf %s {shlex.quote(task.reference_patch().decode())} | git apply"


def attempt(task, model, agent="command", **options):
    return harness.run(harness.lock(task, agent, model=model.name, model_url=model.url, **options))


@pytest.mark.parametrize("agent", PROGRAMS)
@pytest.mark.slow
def test_a_real_agent_solves_the_bundled_task_and_the_usage_is_what_the_server_sent(bundled, agent):
    need(PROGRAMS[agent])
    script = [
        run(fixing(bundled), input_tokens=1200, output_tokens=80),
        run(f"python run_tests.py && {CLAIM}", input_tokens=1500, cached_tokens=1100, output_tokens=31),
        run(SUBMIT) if agent == "mini-swe-agent" else say(input_tokens=1700, cached_tokens=1400),
    ]
    with ScriptedModel(script) as model:
        done = attempt(bundled, model, agent, require_evidence=True)
    result, usage = done.result, done.result.usage
    assert (result.outcome, result.authority, result.model_attempts) == ("accepted", "authoritative", 1), (
        result
    )
    assert result.agent.exit_code == 0
    assert model.sent == script
    assert (usage.requests, usage.refused) == (len(model.inferences), 0)
    assert usage.tool_calls == sum(len(step.commands) for step in model.sent)
    for name in ("input_tokens", "cached_tokens", "output_tokens"):
        assert getattr(usage, name) == sum(getattr(step, name) for step in model.sent)
    assert not any("took these keys out" in note for note in result.notes)
    trajectory = json.loads((done.path / "trajectory.json").read_text())
    assert result.identities.tools[PROGRAMS[agent]].version.endswith(trajectory["agent"]["version"])
    assert any("Keep signed-in pages out" in step["message"] for step in trajectory["steps"])
    steps = [step for step in trajectory["steps"] if step["source"] == "agent"]
    assert len(steps) == 3
    assert "ok 1" in steps[1]["observation"]["results"][0]["content"]


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["codex", "claude-code"])
def test_a_real_agent_does_not_retry_a_failed_request(tiny, agent):
    need(PROGRAMS[agent])
    with ScriptedModel([fail(500, "error parsing tool call")]) as model:
        result = attempt(tiny, model, agent).result
    assert (result.usage.requests, result.usage.refused, result.agent.ended) == (1, 0, "exited")
    assert (result.outcome, result.stop) == ("rejected", None)


@pytest.mark.slow
@pytest.mark.parametrize(("context_length", "bare"), [(4096, True), (32768, False)])
def test_claude_code_works_in_a_local_models_context_without_compacting_at_once(tiny, context_length, bare):
    need("claude")
    script = [run("true", input_tokens=2000)] * 2 + [run(harness.TINY_FIX, input_tokens=3000), say()]
    with ScriptedModel(script, context_length=context_length) as model:
        result = attempt(tiny, model, "claude-code", agent_options={"bare": bare}).result
    assert (result.outcome, model.sent) == ("accepted", script)


def test_the_example_agent_in_the_docs_solves_a_task(bundled):
    page = (Path(__file__).parents[2] / "docs" / "agents.md").read_text()
    example = page.split("```python\n")[1].split("```")[0]
    with ScriptedModel([run(fixing(bundled)), say()]) as model:
        result = attempt(bundled, model, command=shlex.join(["python", "-c", example])).result
    assert (result.outcome, result.usage.requests) == ("accepted", 2)


@pytest.mark.slow
def test_codex_is_accepted_as_authoritative_once_and_the_attempt_is_then_consumed(bundled, tmp_path):
    need("codex")
    contract = tmp_path / "contract.toml"
    with ScriptedModel([run(fixing(bundled)), say()]) as model:
        served = ("--model", model.name, "--model-url", model.url)
        replay("lock", bundled.path, "--agent", "codex", *served, "--out", contract, expect=0)
        first = replay("run", contract, "--out", tmp_path / "first", "--json", expect=0).json
        second = replay("run", contract, "--out", tmp_path / "second", "--json", expect=3).json
    assert (first["outcome"], first["authority"], first["model_attempts"]) == ("accepted", "authoritative", 1)
    assert (second["stop"]["code"], second["model_attempts"]) == ("attempt-consumed", 0)
    assert len(model.inferences) == 2
    replay("audit", tmp_path / "first", expect=0)


@pytest.mark.parametrize("change", ["digest", "blob"])
def test_a_changed_model_stops_the_run_before_the_agent_starts(tiny, tmp_path, change):
    with ScriptedModel(models_dir=tmp_path) as model:
        served = {"model": model.name, "model_url": model.url, "models_dir": str(tmp_path)}
        contract = harness.lock(tiny, command=harness.TINY_FIX, **served)
        if change == "digest":
            model.digest = "f" * 64
        else:
            model.blob.write_bytes(b"other weights")
        result = harness.run(contract).result
    assert (result.stop.stage, result.stop.code) == ("identity", "model-identity-mismatch")
    assert (result.model_attempts, result.agent.started) == (0, False)


def test_a_model_replaced_while_the_agent_runs_is_a_late_stop(bundled):
    def replace_the_model(_):
        model.digest = "f" * 64
        return say()

    with ScriptedModel(replace_the_model) as model:
        result = attempt(bundled, model, command=asking(CHAT)).result
    assert (result.stop.code, result.stop.late, result.model_attempts) == ("model-identity-mismatch", True, 1)


def test_an_agent_that_asks_for_a_pull_or_another_model_is_refused_and_judged_as_usual(bundled):
    requests = [("/api/pull", {}), ("/api/chat", {"model": "larger"})]
    with ScriptedModel() as model:
        result = attempt(bundled, model, command=f"{asking(*requests)} && {fixing(bundled)}").result
    assert (result.outcome, result.usage.refused, result.model_attempts) == ("accepted", 2, 0)
    assert {request.path for request in model.requests} <= set(model.routes)


def test_a_right_patch_is_rejected_when_the_agent_passes_a_budget(bundled):
    with ScriptedModel() as model:
        command = f"{fixing(bundled)}; {asking(CHAT, CHAT)}; sleep 600"
        result = attempt(bundled, model, command=command, max_requests=1).result
    assert (result.outcome, result.agent.ended, result.gates["hidden"].status) == (
        "rejected",
        "halted",
        "pass",
    )
    assert [reason.partition(":")[0] for reason in result.reasons] == ["max_requests"]


@pytest.mark.slow
def test_a_hung_server_is_a_stop_and_not_the_agents_timeout(bundled):
    with ScriptedModel([say(fault="stall")], control=fail(503)) as model:
        result = attempt(bundled, model, command=asking(CHAT), timeout_seconds=4).result
    assert (result.outcome, result.stop.code, result.stop.late) == ("stopped", "model-unavailable", True)


@pytest.mark.slow
def test_a_hosted_providers_key_is_found_neither_in_the_sandbox_nor_in_any_file(
    bundled, tmp_path, shared_home
):
    key = "test-key-42-for-the-provider"
    # The shell works the key out, or the contract would hold it. The token shows that the search can find.
    search = """
        seen=$({ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
            find . "$HOME" "$TMPDIR" "${REPLAY_PROMPT_FILE%/*}" -type f -exec cat {} +; } 2>/dev/null | tr -d '\\0')
        case $seen in *"$REPLAY_MODEL_TOKEN"*) echo token found;; esac
        case $seen in *"test-key-$((40 + 2))-for"*) echo key found;; esac
    """
    contract, out, env = tmp_path / "contract.toml", tmp_path / "run", {"PROVIDER_KEY": key}
    with ScriptedModel([say(f"Your key is {key}.")]) as model:
        served = ("--model", model.name, "--model-url", model.url, "--api-key-env", "PROVIDER_KEY")
        agent = ("--agent", "command", "--command", f'{asking(CHAT)} > "$HOME/answer"\n{search}')
        replay("lock", bundled.path, *agent, *served, "--out", contract, env=env, expect=0)
        done = replay("run", contract, "--out", out, "--json", env=env, expect=1)
    assert model.inferences[0].headers["authorization"] == f"Bearer {key}"
    assert (out / "agent.stdout").read_text() == "token found\n"
    assert any("weights are not pinned" in note for note in done.json["notes"])
    assert key not in done.out + done.err
    files = [path for top in (tmp_path, shared_home) for path in top.rglob("*") if path.is_file()]
    assert out / "exchanges.jsonl" in files
    assert [path for path in files if key.encode() in content_of(path)] == []
