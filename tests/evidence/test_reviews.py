import pytest

from runner.evidence.runs import audit_run
from support import harness
from support.cli import replay
from support.reports import copy_runs, report_on


@pytest.fixture
def runs(tiny, tmp_path):
    return copy_runs(harness.attempt(tiny, harness.TINY_FIX).path, tmp_path / "runs", "a", "--")


@pytest.mark.slow
def test_reviews_add_up_beside_the_seal_and_reach_the_report(runs, tmp_path):
    replay("review", runs[0], "--minutes", 4, "--failure-type", "Wrong fix", expect=0)
    replay("review", runs[0], "--minutes", 2.5, "--note", "A second look.", expect=0)
    assert audit_run(runs[0]) == []
    replay("pack", runs[0], "--out", tmp_path / "run.tgz", expect=0)
    for place in (tmp_path / "runs", tmp_path / "run.tgz"):
        (row,) = report_on(place).groups[0].agents
        assert (row.reviewed, row.median_review_minutes, row.failure_types) == (1, 6.5, {"wrong-fix": 1})
    assert "wrong-fix 1" in replay("report", tmp_path / "runs", expect=0).out


def test_an_empty_or_impossible_review_is_refused(runs):
    for arguments in ((), ("--minutes", -1), ("--minutes", "nan")):
        replay("review", runs[0], *arguments, expect=2)
    assert sorted(runs[0].parent.iterdir()) == runs


def test_another_runs_review_is_named_and_costs_the_run_nothing(runs):
    replay("review", runs[0], "--minutes", 1, expect=0)
    next(runs[0].parent.glob("*.json")).rename(f"{runs[1]}.reviews.json")
    report = report_on(runs[0].parent)
    assert (report.run_count, report.groups[0].agents[0].reviewed) == (2, 0)
    assert "reviews the run" in report.left_out[0].problem
