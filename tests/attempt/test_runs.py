import json
import shutil
import subprocess

import pytest

from runner.errors import STAGES
from runner.evidence.runs import audit_run
from runner.formats.profile import Limits
from support import harness
from support.cli import replay
from support.harness import TINY_FIX, attempt, statuses
from support.leftovers import processes_in, workspaces_in
from support.needs import need


def test_smoke_is_accepted_with_no_model_and_sealed(tmp_path, bundled, shared_home):
    out = tmp_path / "a run"
    result = replay("smoke", "--out", out, "--json", expect=0).json
    assert (result["outcome"], result["authority"], result["model_attempts"]) == ("accepted", "non-model", 0)
    assert {gate["status"] for gate in result["gates"].values()} == {"pass"}
    assert result["cleanup"]["complete"] and list(result["stage_seconds"]) == list(STAGES)
    assert result == json.loads((out / "result.json").read_text())
    events = [json.loads(line) for line in (out / "events.jsonl").read_text().splitlines()]
    assert [event["stage"] for event in events if event["event"] == "stage-passed"] == list(STAGES)
    checker = ["shasum", "-a", "256"] if shutil.which("shasum") else ["sha256sum"]
    subprocess.run([*checker, "-c", "SHA256SUMS"], cwd=out, check=True, capture_output=True)
    assert "Intact" in replay("audit", out, expect=0).out
    assert not processes_in(shared_home) and not workspaces_in(shared_home)


@pytest.mark.slow
def test_a_rejection_shows_the_failing_test_and_the_folder(tmp_path, tiny):
    contract = tmp_path / "contract.toml"
    replay(
        "lock",
        tiny.path,
        "--agent",
        "command",
        "--command",
        "echo 43 > answer.txt",
        "--out",
        contract,
        expect=0,
    )
    assert replay("check", contract, "--json", expect=0).json["ok"]
    done = replay("run", contract, "--out", tmp_path / "run", expect=1)
    assert "tests/exact.sh" in done.out and "rejected" in done.out and str(tmp_path / "run") in done.out
    assert replay("show", tmp_path / "run", "--json", expect=0).json["gates"]["hidden"]["status"] == "fail"


def test_the_agents_exit_code_is_only_recorded(tiny):
    result = attempt(tiny, f"{TINY_FIX}; exit 7").result
    assert (result.outcome, result.agent.exit_code) == ("accepted", 7)


def test_an_agent_that_changes_nothing_is_rejected_and_its_tests_are_not_run(tiny):
    result = attempt(tiny, "no-such-program").result
    assert result.outcome == "rejected"
    assert statuses(result) == dict.fromkeys(result.gates, "not-run") | {"apply": "fail"}


def test_the_agent_gets_a_clean_one_commit_repository_and_the_prompt(tiny):
    script = (
        'git log --all --format=%T; git remote; git status --porcelain; ls tests; cat "$REPLAY_PROMPT_FILE"'
    )
    said = (attempt(tiny, script).path / "agent.stdout").read_text()
    assert said.startswith(f"{tiny.spec.tree.id}\nnumber.sh\nMake the answer right\n")
    assert "sh run.sh" in said and "$REPLAY_EVIDENCE_FILE" in said


def test_the_agent_reads_neither_the_task_nor_its_source(tiny):
    source = tiny.path.parent / "repo/tests/exact.sh"
    run = attempt(tiny, f"cat '{tiny.path}/private/tests.patch' '{source}'")
    assert (
        source.exists() and (run.path / "agent.stdout").read_text() == "" and run.result.agent.exit_code == 1
    )


def test_a_task_inside_a_granted_tools_folder_is_still_hidden(tmp_path):
    prefix = tmp_path / "prefix"
    task = harness.tiny_task(prefix / "lib")
    (prefix / "bin").mkdir()
    (prefix / "lib/needed").write_text("a library\n")
    # Only a native program has its prefix granted, and macOS kills a copy of one of its own.
    subprocess.run([need("cc"), "-xc", "-o", prefix / "bin/tool", "-"], input=b"int main() {}", check=True)
    script = f"cat {prefix}/lib/needed {task.path}/private/tests.patch {prefix}/lib/repo/tests/exact.sh"
    run = attempt(task, script, tool=[str(prefix / "bin/tool")])
    assert (run.path / "agent.stdout").read_text() == "a library\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "command"),
    [
        ("timeout_seconds", {"timeout_seconds": 1}, "sleep 60"),
        ("output_mb", {"limits": Limits(output_mb=1)}, "yes"),
        ("processes", {"limits": Limits(processes=6)}, "for n in 1 2 3 4 5 6 7; do sleep 60 & done; wait"),
        (
            "memory_mb",
            {"limits": Limits(memory_mb=64)},
            "python3 -c 'import time; a = b\"x\" * 10**8; time.sleep(60)'",
        ),
        ("disk_mb", {"limits": Limits(disk_mb=1)}, 'head -c 1500000 /dev/zero > "$HOME/large"'),
        ("files", {"limits": Limits(files=8)}, "touch a.log b.log c.log d.log e.log f.log g.log h.log i.log"),
    ],
)
def test_passing_a_limit_rejects_even_a_correct_patch(tiny, shared_home, name, options, command):
    run = attempt(tiny, f"{TINY_FIX}; {command}", **options)
    assert (run.result.outcome, run.result.agent.ended) == ("rejected", name)
    assert [reason.partition(":")[0] for reason in run.result.reasons] == [name]
    assert statuses(run.result)["hidden"] == "pass"
    assert (run.path / "agent.stdout").stat().st_size <= 1 << 20
    assert not processes_in(shared_home)


def test_an_oversized_patch_is_a_rejection_that_names_the_limit(tiny):
    result = attempt(tiny, "head -c 2000000 /dev/zero > large", limits=Limits(patch_mb=1)).result
    assert result.outcome == "rejected" and result.reasons[0].startswith("patch_mb:")


def test_a_detached_child_that_holds_the_output_open_dies_with_the_agent(tiny, shared_home):
    detach = "python3 -c 'import os, time; os.fork() and os._exit(0); os.setsid(); time.sleep(300)'"
    result = attempt(tiny, f"{TINY_FIX}; {detach}", timeout_seconds=60).result
    assert result.outcome == "accepted" and not processes_in(shared_home)


def test_a_mutated_sentinel_stops_the_run_but_erases_no_failed_gate(tiny, shared_home):
    def meddle(event):
        if event["event"] == "agent-ended":
            next(shared_home.glob("cache/work/*/sentinel")).write_text("changed")

    result = harness.run(harness.lock(tiny, command="echo 43 > answer.txt"), observer=meddle).result
    assert (result.outcome, result.stop.stage, result.stop.code) == ("stopped", "cleanup", "sentinel-mutated")
    assert result.stop.late and statuses(result)["hidden"] == "fail" and result.reasons


def test_a_bug_in_a_stage_is_a_sealed_stop(tiny):
    def bug(event):
        if event["event"] == "agent-ended":
            raise ZeroDivisionError("a bug")

    run = harness.run(harness.lock(tiny, command=TINY_FIX), observer=bug)
    assert (run.result.stop.stage, run.result.stop.code) == ("candidate", "internal-error")
    assert "ZeroDivisionError" in (run.path / "error.txt").read_text() and not audit_run(run.path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "name", "tamper"),
    [
        (
            "changed",
            "candidate.patch",
            lambda path: path.write_bytes(path.read_bytes().replace(b"42", b"43")),
        ),
        ("missing", "tests/hidden.stdout", lambda path: path.unlink()),
        ("added", "tests/extra", lambda path: path.touch()),
        ("added", "link", lambda path: path.symlink_to("tests")),
        ("changed", "SHA256SUMS", lambda path: path.write_text("")),
        ("changed", "manifest.json", lambda path: path.write_text("{")),
        ("missing", "manifest.json", lambda path: path.unlink()),
    ],
)
def test_audit_finds_tampering(tiny, problem, name, tamper):
    run = attempt(tiny, TINY_FIX)
    assert audit_run(run.path) == []
    tamper(run.path / name)
    assert [(finding.problem, finding.path) for finding in audit_run(run.path)] == [(problem, name)]


def test_audit_exits_1_and_names_the_file(tiny):
    run = attempt(tiny, TINY_FIX)
    (run.path / "result.json").write_text("{}")
    assert "result.json" in replay("audit", run.path, expect=1).out


@pytest.mark.slow
def test_bad_input_exits_2_and_touches_nothing(tmp_path, tiny):
    contract, taken = tmp_path / "contract.toml", tmp_path / "taken"
    replay("lock", tiny.path, "--agent", "reference", "--out", contract, expect=0)
    (taken / "keep").mkdir(parents=True)
    (tmp_path / "typo.toml").write_text(contract.read_text().replace("attempts =", "atempts ="))
    before = sorted(tmp_path.rglob("*"))
    for arguments, message in [
        (["run", contract, "--out", taken], "already exists"),
        (["run", contract, "--out", tiny.path / "run"], "inside the task"),
        (["run", contract, "--attempt", "2"], "attempts 1 to 1"),
        (["run", tmp_path / "typo.toml"], "the nearest is `attempts`"),
        (["run", tmp_path / "absent.toml"], "Cannot read"),
        (["lock", tiny.path, "--agent", "reference", "--out", contract], "already exists"),
        (["lock", tiny.path, "--agent", "command", "--out", tmp_path / "c"], "needs a command"),
        (["lock", taken, "--agent", "reference", "--out", tmp_path / "c"], "is not a task"),
    ]:
        done = replay(*arguments, "--json", expect=2)
        assert (
            message in done.err and message in done.json["error"]["message"] and "Traceback" not in done.err
        )
    assert sorted(tmp_path.rglob("*")) == before
