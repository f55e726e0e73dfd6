"""`show RUN`, and what a run and a sweep say while they last."""

import contextlib
import json
import os
import re
import subprocess

import pytest

from runner.attempt.locking import write_contract
from runner.reports.failures import failure_messages
from support import harness
from support.cli import REPLAY, replay, start, wait_until
from support.scripted_model import Step, say
from support.sweeps import ASK, Planned, asking

PRICES = {"input": 1000.0, "output": 2000.0}
JUNIT = """<?xml version="1.0"?><testsuites><testsuite>
<testcase classname="t" name="a"><failure message="assert \x1b[31m1 == 2">trace</failure></testcase>
<testcase classname="t" name="b"><failure>Expected 3\n at b.js</failure></testcase>
<testcase classname="t" name="c"><error message="collection failure">trace\nE ImportError: x</error></testcase>
<testcase classname="t" name="d"/><testcase classname="t" name="cut"><fail"""
TAP = """TAP version 13
# Subtest: sums
    not ok 1 - adds \\# two
      ---
      duration_ms: 1.5
      error: 1 !== 2
      ...
    1..1
not ok 1 - sums
not ok 2 - plain
# got 3
ok 3 - fine
# not a failure
1..3
"""


def test_messages_are_found_in_junit_and_tap(tmp_path):
    (tmp_path / "x.report").write_text(JUNIT)
    (tmp_path / "y.stdout").write_text(TAP)
    assert failure_messages(tmp_path / "x", [f"t::{name}" for name in "abcd"]) == {
        "t::a": "assert 1 == 2",
        "t::b": "Expected 3\n at b.js",
        "t::c": "collection failure\nE ImportError: x",
    }
    assert failure_messages(tmp_path / "y", ["sums > adds # two", "sums", "plain", "fine"]) == {
        "sums > adds # two": "error: 1 !== 2",
        "plain": "# got 3",
    }


def test_messages_are_found_in_the_output_of_go_and_cargo(tmp_path):
    lines = ["=== RUN   TestAdd\n", "    add_test.go:7: got 3\n", "--- FAIL: TestAdd (0.00s)\n"]
    events = ({"Action": "output", "Package": "m/p", "Test": "TestAdd", "Output": line} for line in lines)
    (tmp_path / "go.stdout").write_text("\n".join(map(json.dumps, events)))
    assert failure_messages(tmp_path / "go", ["m/p::TestAdd"]) == {"m/p::TestAdd": "add_test.go:7: got 3"}
    said = "failures:\n\n---- tests::adds stdout ----\n\n left: 3\nright: 4\n\n\nfailures:\n    tests::adds\n"
    (tmp_path / "cargo.stdout").write_text(said)
    test = "sums src/lib.rs::tests::adds"
    assert failure_messages(tmp_path / "cargo", [test]) == {test: "left: 3\nright: 4"}


def test_show_gives_the_failing_tests_messages_the_patch_and_the_last_words(tmp_path):
    script = harness.TINY_BASE["run.sh"].replace('- $t"; fi', '- $t"; echo "# found $(cat answer.txt)"; fi')
    task = harness.tiny_task(tmp_path, {"run.sh": script})
    run = harness.attempt(task, "echo 43 > answer.txt; seq 3 > größe.txt; echo I give up.").path
    shown = replay("show", run, expect=0).out
    assert "hidden tests/exact.sh\n    # found 43\n" in shown
    assert "Patch: 2 files, +4 -1" in shown and re.search(r"größe.txt +added, \+3 -0", shown)
    assert "last words:\n    I give up." in shown


@pytest.fixture
def slow_model(model):
    """It answers once, and then keeps the agent waiting until it is released."""
    first = Step("Looking first.", commands=("cat answer.txt",))
    model.script = lambda request: first if len(model.inferences) < 2 else (model.release.wait(300), say())[1]
    return model


@pytest.mark.slow
def test_a_live_run_can_be_shown_and_logs_what_it_uses(tiny, slow_model, tmp_path, fresh_home):
    options = asking(slow_model, ASK + harness.TINY_FIX, prices=PRICES, timeout_seconds=900)
    write_contract(harness.lock(tiny, **options), tmp_path / "contract.toml")
    running, events = (
        start("run", tmp_path / "contract.toml", "--out", tmp_path / "run"),
        tmp_path / "run/events.jsonl",
    )
    try:
        wait_until(lambda: events.exists() and '"requests": 2' in events.read_text())
        live = replay("show", tmp_path / "run", "--json", expect=0).json
        shown = replay("show", tmp_path / "run", expect=0).out
    finally:
        slow_model.release.set()
        _, logged = running.communicate(timeout=300)
    assert live["live"] and 0 < live["seconds_left"] <= 900 and live["last_words"] == "Looking first."
    assert "cat answer.txt" in live["activity"]["last_call"]
    assert re.search(
        r"candidate +2 requests, 110 tokens, \$0.12, 0:\d\d:\d\d left: waiting for the model", shown
    )
    assert re.search(r"candidate +\d requests?, .* left", logged) and running.returncode == 0
    assert replay("show", tmp_path / "run", "--json", expect=0).json["last_words"] == "Done."


@pytest.mark.slow
def test_a_sweep_at_a_terminal_shows_each_running_attempt(tiny, slow_model, tmp_path, fresh_home):
    planned = Planned(tmp_path, [tiny], {"keen": asking(slow_model, ASK + harness.TINY_FIX, prices=PRICES)})
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    screen = bytearray()

    def shows(pattern):
        with contextlib.suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return re.search(pattern, screen)

    env = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    with subprocess.Popen(
        [*REPLAY, *planned.dispatch], stdout=subprocess.DEVNULL, stderr=theirs, env=env
    ) as sweep:
        try:
            wait_until(
                lambda: shows(rb"keen on \S+: candidate +2 requests, 110 tokens, \$0.12, \S+ left"), 300
            )
            slow_model.release.set()
            wait_until(lambda: shows(rb"attempt 1\S*, 2 requests, 220 tokens, \$0.24"), 300)
            wait_until(lambda: shows(b"") and sweep.poll() is not None)
        finally:
            sweep.kill()
    assert sweep.returncode == 0
    for descriptor in (ours, theirs):
        os.close(descriptor)
