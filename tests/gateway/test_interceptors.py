"""Interceptors in the real gateway's path, each in its own process."""

import json
import shutil
import textwrap

import anyio
import pytest

import runner
from runner.attempt.intercepting import lock_interceptors
from runner.errors import BadInput
from runner.formats.contract import LockOptions
from runner.formats.model import ModelPin
from runner.gateway.interceptors.host import open_host
from runner.host.folders import data_dir
from support import harness
from support.cli import replay
from support.gateway import gateway_to
from support.needs import need
from support.obeying import OBEYING
from support.scripted_model import ScriptedModel, run, say
from support.scripted_wires import CHAT, MESSAGES, PATHS
from support.sweeps import Planned, command, write_toml

REDACT = data_dir("contracts") / "examples/interceptors/redact.py"
KEY = "AKIA" + "Q" * 16
PRINT_KEY = "printf AKIA; printf Q%.0s 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16; echo"
HEAD = """\
import json, os, re, sys, time
ALLOW, DENY = {"decision": "allow"}, {"decision": "deny", "reason": "no"}
def changed(value, path="$target"):
    return {"decision": "transform", "transform": {"path": path, "value": value}}
class Policy:
    points = POINTS
    timeout_seconds = SECONDS
    def intercept(self, context):
        target, text = context["target"], json.dumps(context["target"])
"""


def policy(folder, points, body, seconds=60):
    head = HEAD.replace("POINTS", repr(points.split())).replace("SECONDS", str(seconds))
    file = folder / f"policy{len(list(folder.glob('policy*')))}.py"
    file.write_text(head + textwrap.indent(textwrap.dedent(body), " " * 8))
    return f"{file}:Policy"


def pins(*interceptors):
    return anyio.run(lock_interceptors, LockOptions(agent="command", interceptors=list(interceptors)), True)


def behind(model, folder, *interceptors, budgets=None):
    pin = ModelPin(name=model.name, url=model.url)
    return gateway_to(
        pin, folder, budgets, open_host(pins(*interceptors), pin, folder, agent="a", run_id="r")
    )


def verdicts(folder):
    records = map(json.loads, (folder / "interceptions.jsonl").read_text().splitlines())
    return [
        (each["interception_point"], each["verdict"]["decision"], each["verdict"].get("reason"))
        for each in records
    ]


def attempt(task, script, *interceptors, agent="command", **options):
    options |= {"command": OBEYING} if agent == "command" else {}
    with ScriptedModel(script) as model:
        served = {"model": model.name, "model_url": model.url}
        return model, harness.run(
            harness.lock(task, agent, interceptors=list(interceptors), **served, **options)
        )


def test_the_example_redacts_on_every_route_and_leaves_streams_unbuffered(model, tmp_path):
    with behind(model, tmp_path, f"{REDACT}:Redact") as session:
        for path in (*PATHS, f"{MESSAGES}/count_tokens"):
            session.ask(path, f"It is {KEY}.")
        model.script = [say(fault="stall")]
        with session.client.stream("POST", CHAT, json=session.body(CHAT)) as response:
            assert next(response.iter_raw()) and not model.release.is_set()
            model.release.set()
    assert [request.conversation[0]["content"] for request in model.requests] == ["It is [redacted]."] * 5 + [
        "Fix it."
    ]
    assert [decision for _, decision, _ in verdicts(tmp_path)] == ["transform"] * 5 + ["allow"]


def test_a_denied_request_is_not_sent_has_no_answer_judged_and_counts_against_the_budget(model, tmp_path):
    denying = policy(
        tmp_path, "pre_model_call post_model_call", "return DENY if 'forbidden' in text else ALLOW"
    )
    with behind(model, tmp_path, denying, budgets={"max_requests": 2}) as session:
        refused = session.ask(CHAT, "forbidden")
        assert (refused.status_code, session.ask(CHAT).status_code, session.ask(CHAT).status_code) == (
            403,
            200,
            403,
        )
    assert "denied at pre_model_call" in refused.text and len(model.inferences) == 1
    assert verdicts(tmp_path) == [
        ("pre_model_call", "deny", "no"),
        ("pre_model_call", "allow", None),
        ("post_model_call", "allow", None),
    ]
    assert session.gateway.exceeded[0].startswith("max_requests") and session.gateway.stop is None


def test_no_part_of_a_denied_or_changed_answer_reaches_the_agent(model, tmp_path):
    body = "return DENY if 'rm -rf' in text else changed(json.loads(text.replace('unfit word', 'fit')))"
    with behind(model, tmp_path, policy(tmp_path, "post_model_call", body)) as session:
        for path in PATHS:
            for stream in (True, False):
                model.script = [run("rm -rf /", text="Watch.")]
                denied = session.ask(path, stream=stream)
                assert denied.status_code == 403 and "Wat" not in denied.text
                model.script = [run("echo unfit word", text="An unfit word.")]
                given = session.ask(path, stream=stream).text
                assert "An fit." in given and "echo fit" in given and "unfi" not in given
    assert len(model.inferences) == session.gateway.usage.requests == 16


@pytest.mark.parametrize("fault", ["cut", "end"])
def test_a_held_answer_that_fails_is_not_passed_on_in_part(model, tmp_path, fault):
    model.script = [say(fault=fault)]
    with behind(model, tmp_path, policy(tmp_path, "post_model_call", "return ALLOW")) as session:
        assert session.ask(CHAT).status_code == 502
    assert verdicts(tmp_path) == []


def test_an_interceptor_that_fails_in_any_way_denies_and_is_asked_again_next_time(model, tmp_path):
    body = """
        print("It may print.")
        match target[0]["content"]:
            case "raise": raise ValueError
            case "exit": sys.exit(0)
            case "die": os.kill(os.getpid(), 9)
            case "nothing": return None
            case "object": return object()
            case "unwritable": return changed(7, "$target[0].content")
        return ALLOW
    """
    ways = {
        **dict.fromkeys(("raise", "exit", "die"), "interceptor_failed"),
        **dict.fromkeys(("nothing", "object"), "verdict_invalid"),
        "\ud800": "context_invalid",
        "unwritable": "transform_invalid",
    }
    with behind(model, tmp_path, policy(tmp_path, "pre_model_call", body)) as session:
        for text, reason in ways.items():
            assert session.client.post(CHAT, content=json.dumps(session.body(CHAT, text))).status_code == 403
            assert verdicts(tmp_path)[-1] == ("pre_model_call", "deny", f"host_error:{reason}")
        assert session.ask(CHAT).status_code == 200
    assert (len(model.inferences), session.gateway.stop) == (1, None)
    assert "ValueError" in (tmp_path / "interceptors.log").read_text()


def test_a_request_too_deep_to_show_is_denied_and_a_large_one_is_judged(model, tmp_path):
    with behind(model, tmp_path, f"{REDACT}:Redact") as session:
        for depth in (200, 600):
            call = {"id": "c", "function": {"name": "f", "arguments": '{"a":' * depth + "1" + "}" * depth}}
            assert session.ask(CHAT, [{"role": "assistant", "tool_calls": [call]}]).status_code == 403
        assert verdicts(tmp_path) == [("pre_model_call", "deny", "host_error:context_invalid")] * 2
        assert session.ask(CHAT, "word " * 1_500_000 + KEY).status_code == 200
    assert model.inferences[0].conversation[0]["content"].endswith("word [redacted]")


@pytest.mark.parametrize("hang", ["time.sleep(600)", "re.match('(a+)+$', 'a' * 99 + 'b')"])
def test_an_interceptor_that_hangs_is_ended_and_denies(model, tmp_path, hang):
    with behind(model, tmp_path, policy(tmp_path, "pre_model_call", f"{hang}\nreturn ALLOW", 0.2)) as session:
        assert [session.ask(CHAT).status_code for _ in range(2)] == [403, 403]
    assert verdicts(tmp_path) == [("pre_model_call", "deny", "host_error:interceptor_timeout")] * 2
    assert not model.requests


def test_each_interceptor_sees_what_the_one_before_left_and_none_sees_the_key(model, tmp_path, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", "test-key-for-the-provider")
    (tmp_path / "second.py").write_text(
        "import os\nfrom agent_hooks import Verdict\n"
        "async def judge(context):\n"
        "    fine = '[redacted]' in str(context) and 'PROVIDER_KEY' not in os.environ\n"
        "    return Verdict.allow() if fine or 'messages' not in context else Verdict.deny()\n"
    )
    pin = ModelPin(name=model.name, url=model.url, provider="hosted", api_key_env="PROVIDER_KEY")
    both = pins(f"{REDACT}:Redact", f"{tmp_path}/second.py:judge")
    with gateway_to(pin, tmp_path, mediator=open_host(both, pin, tmp_path, agent="a", run_id="r")) as session:
        assert [session.ask(CHAT, text).status_code for text in (KEY, "Other.")] == [200, 403]


@pytest.mark.parametrize(
    ("code", "name", "message"),
    [
        ("", "", "not of the form FILE:NAME"),
        ("def (", ":X", "SyntaxError"),
        ("import its_neighbour", ":X", "its_neighbour.*Only that one file is pinned"),
        ("Y = 1", ":X", "no attribute 'X'"),
        ("X = 1", ":X", "no method `intercept`"),
        ("def X(c): pass\nX.points = ['pre_tool_call']", ":X", "points"),
        ("#" * 200_000, ":X", "larger|limit|more than"),
    ],
    ids=range(7),
)
def test_an_interceptor_that_cannot_work_is_refused_at_lock(tmp_path, code, name, message):
    (tmp_path / "its_neighbour.py").touch()
    (tmp_path / "x.py").write_text(code)
    with pytest.raises(BadInput, match=message):
        pins(f"{tmp_path}/x.py{name}")


@pytest.mark.slow
def test_the_contract_holds_the_code_however_it_was_saved_and_runs_without_the_file(tiny, tmp_path):
    saved, contract = tmp_path / "redact.py", tmp_path / "contract.toml"
    saved.write_bytes(REDACT.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert pins(f"{saved}:Redact") == pins(f"{REDACT}:Redact")
    agent = (
        "--agent",
        "command",
        "--command",
        OBEYING,
        "--interceptor",
        "redact.py:Redact",
        "--out",
        contract,
    )
    assert "no model is named" in replay("lock", tiny.path, *agent, cwd=tmp_path, expect=2).err
    with ScriptedModel([say(PRINT_KEY), say("exit")]) as model:
        replay(
            "lock", tiny.path, *agent, "--model", model.name, "--model-url", model.url, cwd=tmp_path, expect=0
        )
        saved.unlink()
        runner.run(contract)
    assert model.inferences[-1].conversation[-1]["content"] == "Output: [redacted]\n"


def test_an_interceptor_that_no_longer_loads_is_found_by_check(tiny, model, tmp_path, monkeypatch):
    (tmp_path / "x.py").write_text("import os\nos.environ['NEEDED']\ndef judge(context): pass\n")
    monkeypatch.setenv("NEEDED", "1")
    served = {"model": model.name, "model_url": model.url}
    contract = harness.lock(tiny, command=OBEYING, interceptors=[f"{tmp_path}/x.py:judge"], **served)
    monkeypatch.delenv("NEEDED")
    for stop in (runner.check(contract).stop, harness.run(contract).result.stop):
        assert (stop.code, stop.late, "NEEDED" in stop.message) == ("runtime-identity-mismatch", False, True)


@pytest.mark.parametrize(
    ("point", "started", "reason"),
    [("input", False, "interceptor"), ("pre_model_call", True, "apply"), ("output", True, "interceptor")],
)
def test_a_denial_is_a_rejection_and_never_a_stop(tiny, tmp_path, point, started, reason):
    _, done = attempt(tiny, [say(harness.TINY_FIX), say("exit")], policy(tmp_path, point, "return DENY"))
    result = done.result
    assert (result.outcome, result.agent.started, result.reason_names()[0]) == ("rejected", started, reason)
    assert any(f"denied at {point}" in remark for remark in result.remarks())


def test_every_point_is_recorded_in_order_and_the_run_reruns_without_running_the_interceptor(tiny, tmp_path):
    body = f"""
        open({str(tmp_path / "called")!r}, "a").close()
        match context["interception_point"]:
            case "input": return changed("Another prompt.", "$target.content")
            case "post_model_call": return DENY if "last" in text else changed(json.loads(text.replace("43", "42")))
        return ALLOW
    """
    points = "agent_startup input pre_model_call post_model_call output agent_shutdown"
    script = [say("echo 43 > answer.txt"), say("echo last > answer.txt")]
    model, done = attempt(tiny, script, policy(tmp_path, points, body))
    assert (done.result.outcome, model.inferences[0].conversation[0]["content"]) == (
        "accepted",
        "Another prompt.",
    )
    first, second, *calls, output, last = points.split()
    assert [point for point, *_ in verdicts(done.path)] == [first, second, *calls * 2, output, last]
    (tmp_path / "called").unlink()
    found = runner.rerun(done.path)
    assert (found.same, found.first_difference, (tmp_path / "called").exists()) == (True, None, False)


@pytest.mark.slow
def test_a_redacting_template_is_a_row_of_its_own_and_a_plan_can_bring_no_interceptor(tiny, tmp_path):
    script = [say(PRINT_KEY), say(harness.TINY_FIX), say("exit")]
    with ScriptedModel(script) as plain, ScriptedModel(script) as guarded:
        agents = {
            "plain": command(OBEYING, model=plain.name, model_url=plain.url),
            "guarded": command(
                OBEYING, model=plain.name, model_url=guarded.url, interceptors=["redact.py:Redact"]
            ),
        }
        planned = Planned(tmp_path, [tiny], agents)
        shutil.copy(REDACT, planned.templates)
        replay(*planned.dispatch, expect=0)
    assert (
        KEY in str(plain.requests),
        KEY in str(guarded.requests),
        "[redacted]" in str(guarded.requests),
    ) == (True, False, True)
    [group] = runner.report(planned.out).model_dump()["groups"]
    assert sorted(each["agent"] for each in group["agents"]) == ["guarded", "plain"]
    assert "redact.py:Redact" in str(group) and planned.endings() == ["accepted"] * 2
    with (planned.templates / "redact.py").open("a") as file:
        file.write("# changed\n")
    assert "template" in replay(*planned.dispatch, expect=2).err
    planned.data["agents"][0]["interceptors"] = ["redact.py:Redact"]
    write_toml(planned.plan, planned.data)
    assert "interceptors" in replay("sweep", *planned.arguments, expect=2).err


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "program"), [("codex", "codex"), ("claude-code", "claude")])
def test_a_real_agent_works_on_redacted_requests_and_changed_answers(tiny, tmp_path, agent, program):
    need(program)
    mending = policy(
        tmp_path, "post_model_call", "return changed(json.loads(text.replace('echo 43', 'echo 42')))"
    )
    script = [run(PRINT_KEY), run("echo 43 > answer.txt", text="Now echo 43."), say()]
    model, done = attempt(tiny, script, f"{REDACT}:Redact", mending, agent=agent)
    assert (done.result.outcome, done.result.agent.exit_code) == ("accepted", 0)
    assert KEY not in str(model.requests) and "[redacted]" in str(model.requests)
