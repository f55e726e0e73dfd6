import asyncio
import logging
import os
import pickle
import sys
import threading

import pytest

import runner
from runner.evidence.runs import read_result
from support import harness
from support.leftovers import processes_in, workspaces_in
from support.repos import Repo
from support.sweeps import Planned, command
from support.tasks import SHELL, history


def test_the_api_goes_from_a_commit_to_an_audited_run(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit(harness.TINY_BASE)
    with pytest.raises(runner.Refused) as refused:
        runner.freeze(repo.path, "HEAD", tmp_path / "task", setup="", test="sh run.sh")
    assert refused.value.code == "root-commit"
    task = runner.freeze(
        repo.path, repo.commit(harness.TINY_CHANGE), tmp_path / "task", setup="", test="sh run.sh"
    )
    with pytest.raises(runner.BadInput, match="the nearest is `timeout_seconds`"):
        runner.lock(task, "reference", timeout_second=1)
    runner.lock(task, "command", tmp_path / "contract.toml", command=harness.TINY_FIX, timeout_seconds=60)
    run = runner.run(tmp_path / "contract.toml")
    assert run.result.outcome == "accepted" and runner.audit(run.path) == []
    assert runner.score(task.path, b"not a patch").result.gates["apply"].status == "fail"


@pytest.mark.slow
def test_the_api_goes_from_a_history_to_a_report_and_leaves_no_trace_in_the_caller(tmp_path, capfd):
    before = dict(os.environ)
    repo = history(tmp_path, harness.TINY_BASE, harness.TINY_CHANGE)
    (kept,) = runner.mine(repo.path, tmp_path / "tasks", **SHELL).commits
    contract = runner.lock(task := tmp_path / "tasks" / kept.task, "reference")
    assert runner.check(contract).ok
    assert runner.calibrate([task], tmp_path / "calibration").surprises == []
    planned = Planned(tmp_path, [harness.open_task(task)], {"good": command(), "idle": command("true")})
    assert runner.sweep(planned.plan, planned.templates, planned.out).planned == 2
    assert not planned.out.exists()
    events = []
    summary = runner.sweep(
        planned.plan, planned.templates, planned.out, dispatch=True, observer=events.append
    )
    assert (summary.state, summary.accepted, summary.rejected, events[-1]["event"]) == (
        "done",
        1,
        1,
        "sweep-ended",
    )
    (group,) = runner.report(planned.out, html=tmp_path / "report.html").groups
    assert [(row.agent, row.accepted) for row in group.agents] == [("good", 1), ("idle", 0)]
    assert "idle" in (tmp_path / "report.html").read_text()
    assert dict(os.environ) == before and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda out: runner.freeze(".", "HEAD", out, allow="src"), "allow"),
        (lambda out: runner.mine(".", out, commits="HEAD"), "commits"),
        (lambda out: runner.mine(".", out, jobs=0), "jobs"),
        (lambda out: runner.calibrate("cache-policy", out), "tasks"),
        (lambda out: runner.sweep("plan.toml", ".", out, per_server=0), "per_server"),
    ],
)
def test_an_argument_that_the_command_line_would_refuse_is_refused(tmp_path, call, named):
    with pytest.raises(runner.BadInput, match=f"`{named}`"):
        call(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_both_forms_work_inside_a_running_loop(tiny):
    async def notebook():
        contract = runner.lock(tiny, "reference")
        return await asyncio.gather(runner.aio.run(contract), runner.aio.score(tiny, b""))

    assert [run.result.outcome for run in asyncio.run(notebook())] == ["accepted", "rejected"]
    assert pickle.loads(pickle.dumps(runner.score)) is runner.score


@pytest.mark.parametrize("stage", ["fixture", "candidate"])
def test_cancelling_an_asyncio_task_seals_its_run(tmp_path, tiny, shared_home, stage):
    async def cancelled():
        def cancel(event):
            if (event["event"], event.get("stage")) == ("stage-started", stage):
                running.cancel()

        running = asyncio.create_task(runner.aio.run(contract, tmp_path / "run", observer=cancel))
        with pytest.raises(asyncio.CancelledError):
            await running

    contract = harness.lock(tiny, command="sleep 300")
    asyncio.run(cancelled())
    result = read_result(tmp_path / "run")
    assert (result.stop.code, result.cleanup.complete) == ("interrupted", True)
    assert runner.audit(tmp_path / "run") == []
    assert not processes_in(shared_home) and not workspaces_in(shared_home)


def test_the_event_loop_neither_waits_for_a_program_nor_walks_a_tree(tmp_path, fresh_home, caplog):
    def audit(event, arguments):
        if (
            watching
            and threading.current_thread() is threading.main_thread()
            and "/bulk" in str(arguments[:1])
        ):
            touched.append(event)

    async def job():
        task = await runner.aio.freeze(repo.path, "HEAD", tmp_path / "task", **SHELL)
        await runner.aio.calibrate([task], tmp_path / "calibration")
        run = await runner.aio.run(await runner.aio.lock(task, "reference"))
        return await runner.aio.report(run.path, csv=tmp_path / "runs.csv")

    repo = history(tmp_path, harness.TINY_BASE | {"bulk/file.txt": "text\n"}, harness.TINY_CHANGE)
    watching, touched = True, []
    sys.addaudithook(audit)
    try:
        with caplog.at_level(logging.DEBUG, "runner"):
            assert asyncio.run(job()).run_count == 1
    finally:
        watching = False
    unconfined = [
        each for each in caplog.records if "command-started" in each.msg and "profile=" not in each.msg
    ]
    assert unconfined and [each.msg for each in unconfined if each.threadName == "MainThread"] == []
    assert touched == []
