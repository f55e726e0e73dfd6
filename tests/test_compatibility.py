"""What format 1 stored must open in every later release. Never regenerate tests/data/format-1."""

import contextlib
import shutil
from pathlib import Path

import pytest

import runner
from runner.attempt.locking import read_contract
from runner.daemon.queue import Queue
from runner.evidence.ledger import Ledger
from runner.evidence.runs import read_result
from runner.host.folders import state_dir
from runner.workers.requests import WorkRequest
from support.cli import replay

CONTRACT_DIGEST = "b49b1551b3e7b64cf1ebe431edec8928796768a0fad5142fa1c8cba06c67a129"
TASK_DIGEST = "e1d7dd50ba8da46f9258e8e09fa80f9afecd6d8dc5d31829bd4a3b8aca46a8b0"
COMPARED_TASK_DIGEST = "53342b139197e64478f897b0006e524a4ebe9b777ab12f0315096e5a472220d7"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "data/format-1", tmp_path / "stored")


def test_a_stored_task_keeps_its_digest_and_still_judges(stored):
    result = runner.score(stored / "task", (stored / "run/candidate.patch").read_bytes()).result
    assert (result.outcome, result.task.digest) == ("accepted", TASK_DIGEST)


def test_a_stored_contract_keeps_its_digest(stored):
    assert read_contract(stored / "contract.toml").digest == CONTRACT_DIGEST


def test_a_stored_run_audits_and_reports(stored):
    assert runner.audit(stored / "run") == []
    (group,) = replay("report", stored / "run", "--json", expect=0).json["groups"]
    assert (group["authority"], group["agents"][0]["accepted"]) == ("authoritative", 1)


def test_a_stored_ledger_keeps_its_attempts_spent(stored, fresh_home):
    shutil.copy(stored / "ledger.sqlite", state_dir())
    earlier = read_result(stored / "run")
    assert Ledger().id == earlier.ledger.id
    assert Ledger().spent(CONTRACT_DIGEST)[1].run_id == earlier.run_id
    assert runner.run(stored / "contract.toml").result.stop.code == "attempt-consumed"


def test_a_stored_queue_keeps_its_jobs(stored):
    with contextlib.closing(Queue(stored / "queue.sqlite")) as queue:
        job = queue.with_key("second")
        order = WorkRequest.model_validate_json(queue.work(job))
    assert (job.state, order.attempt, order.contract.digest) == ("queued", 2, CONTRACT_DIGEST)


def test_a_stored_comparison_audits_and_reports(stored):
    assert runner.audit(stored / "comparison") == []
    groups = replay("report", stored / "comparison", "--json", expect=0).json["groups"]
    runs = [run for group in groups for run in group["runs"]]
    assert [(run["agent"], run["outcome"], run["input_tokens"]) for run in runs] == [
        ("baseline-scripted-latest", "accepted", 100),
        ("idle", "rejected", 0),
    ]
    assert {run["task_digest"] for run in runs} == {COMPARED_TASK_DIGEST}
    contract = runner.lock(stored / "comparison/tasks/project-7e35b759", "reference")
    assert contract.task.digest == COMPARED_TASK_DIGEST


def test_a_stored_model_run_keeps_its_digest_and_shows_the_models_last_words(stored):
    (run,) = stored.glob("comparison/sweep/runs/*--baseline-*")
    assert read_contract(run / "contract.toml").digest == read_result(run).contract_digest
    assert replay("show", run, "--json", expect=0).json["last_words"].startswith("answer.txt")


def test_a_stored_model_run_reruns_though_this_release_has_another_baseline(stored):
    (run,) = stored.glob("comparison/sweep/runs/*--baseline-*")
    found = runner.rerun(run, task=stored / "comparison/tasks/project-7e35b759")
    assert (found.same, found.outcome) == (True, "accepted")
    assert any("starts baseline otherwise" in note for note in found.notes)
