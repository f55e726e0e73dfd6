import csv
import functools
import io
import re

import pytest

import runner
from runner.evidence.ledger import Ledger
from runner.formats.review import TaskSummary
from runner.reports.build import build_report
from runner.reports.markdown import render_markdown
from runner.reports.spreadsheet import render_csv
from support.reports import copy_runs, render_page, report_on

SUMMARIES = {
    "task-0": TaskSummary(title="Leaky", date="2020-05-01T23:00:00-08:00", concerns=["prompt-gives-fix"]),
    "task-1": TaskSummary(title="Leaky too", date="2020-12-31", concerns=["prompt-gives-fix", "weak-tests"]),
    "task-2": TaskSummary(title="Fair", date="2021-01-01T00:00:00Z", concerns=[]),
    "task-3": TaskSummary(title="Easy", date="last spring", concerns=[]),
    "task-4": None,
    "task-5": TaskSummary(title="Stopped", date="2022-01-01", concerns=[]),
}


@pytest.fixture(scope="module")
def folder(run, tmp_path_factory):
    def describe(result, contract, out):
        result.task.summary = SUMMARIES[result.task.name]
        (out / "prompt.md").write_text("# From the prompt\n\nMore.")

    folder = tmp_path_factory.mktemp("tasks")
    copy_runs(run, folder, "copier", "+ + - + - -", edit=describe)
    copy_runs(run, folder, "thinker", "- - + + - l", edit=describe)
    return folder


def scores(ranking):
    return {row.agent: (row.accepted, row.judged) for row in ranking.agents}


def test_agents_are_ranked_with_and_without_doubtful_tasks(folder):
    (group,) = (report := report_on(folder)).groups
    (fair,) = group.subsets
    assert scores(group) == {"copier": (3, 6), "thinker": (2, 5)}
    assert scores(fair) == {"copier": (1, 4), "thinker": (2, 3)}
    assert (group.comparisons[0].first, fair.comparisons[0].first) == ("copier", "thinker")
    for text in (render_markdown(report), report_on(folder, render=render_page)):
        assert "Without doubtful tasks: 4 tasks" in text and "doubtful: prompt-gives-fix" in text
        assert "Never reviewed, and so not counted as doubtful: 1 task." in text


def test_a_part_of_the_tasks_can_only_confirm_a_winner(run, tmp_path):
    def doubt(result, contract, out):
        if int(result.task.name.removeprefix("task-")) >= 9:
            result.task.summary = TaskSummary(concerns=["weak-tests"])

    for name, last, winner in (("agreeing", "+-", "a"), ("opposed", "-+", None)):
        copy_runs(run, tmp_path / name, "a", "+ " * 9 + f"{last[0]} " * 4, edit=doubt)
        copy_runs(run, tmp_path / name, "b", "- " * 9 + f"{last[1]} " * 4, edit=doubt)
        (pair,) = report_on(tmp_path / name).groups[0].subsets[0].comparisons
        assert (pair.wins, pair.losses, pair.winner) == (9, 0, winner)


@pytest.mark.parametrize(
    ("concern", "flagged", "chosen", "clause"),
    [
        ("prompt-gives-fix", 12, None, "leaves out 12 tasks that may be unfair"),
        ("weak-tests", 12, "a", ""),
        ("unstated-value", 14, "a", "every task may be unfair"),
    ],
)
def test_the_decision_does_not_rest_on_unfair_tasks_while_there_are_others(
    run, tmp_path, concern, flagged, chosen, clause
):
    def doubt(result, contract, out):
        if int(result.task.name.removeprefix("task-")) < flagged:
            result.task.summary = TaskSummary(concerns=[concern])

    copy_runs(run, tmp_path, "a", "+ " * 14, edit=doubt)
    copy_runs(run, tmp_path, "b", "- " * 12 + "+ +", edit=doubt)
    decision = report_on(tmp_path).decision
    assert (decision.agent, "unfair" in decision.sentence) == (chosen, bool(clause))
    assert clause in decision.sentence


@pytest.mark.parametrize(("writer", "is_noted"), [("m", True), ("other", False)])
def test_a_report_says_when_the_writer_is_ranked(run, tmp_path, writer, is_noted):
    def written(result, contract, out):
        result.task.summary.writer = writer

    copy_runs(run, tmp_path, "a", "+ -", authority="authoritative", edit=written)
    assert ("also the writer of the prompts of 2 tasks" in render_markdown(report_on(tmp_path))) == is_noted


def test_the_tests_that_every_attempt_fails_stand_beside_the_prompt(run, tmp_path):
    def fail(result, contract, out):
        (out / "tests").mkdir(exist_ok=True)
        (out / "tests/hidden.stdout").write_text("1..1\nnot ok 1 - tests/exact.sh\n# wanted teal\n")
        if (result.task.name, result.agent.label) == ("task-1", "b"):
            result.gates["hidden"].failing.append("tests/other.sh")

    copy_runs(run, tmp_path, "a", "- - - -", edit=fail)
    copy_runs(run, tmp_path, "b", "- - + e", edit=fail)
    rows = report_on(tmp_path).groups[0].task_rows
    assert [row.always_failing for row in rows] == [["tests/exact.sh"], [], [], []]
    shown = report_on(tmp_path, render=functools.partial(render_page, hidden_output=True))
    assert re.search(r'"always_failing":\[\["tests/exact.sh","[^"]*wanted teal', shown)
    assert "wanted teal" not in report_on(tmp_path, render=render_page)


def test_each_task_has_its_subject_its_date_and_who_solved_it(folder):
    report = report_on(folder)
    assert [(row.title, row.date, row.solved_by) for row in report.groups[0].task_rows] == [
        ("Leaky", "2020-05-01", "some"),
        ("Leaky too", "2020-12-31", "some"),
        ("Fair", "2021-01-01", "some"),
        ("Easy", None, "every"),
        ("From the prompt", None, "none"),
        ("Stopped", "2022-01-01", None),
    ]
    assert "| task-3 | Easy | - | solved by every agent |" in render_markdown(report)
    first = next(csv.DictReader(io.StringIO(render_csv(report))))
    assert (first["task_date"], first["task_concerns"]) == ("2020-05-01", "prompt-gives-fix")


def test_a_date_splits_the_ranking_and_undated_tasks_are_on_neither_side(folder):
    split = report_on(
        folder, render=lambda _, found: build_report(found, Ledger(folder / "none"), "2021-01-01")
    )
    _, before, after = (group := split.groups[0]).subsets
    assert list(scores(before).items()) == [("copier", (2, 2)), ("thinker", (0, 2))]
    assert scores(after) == {"copier": (0, 2), "thinker": (1, 1)}
    assert "neither side of 2021-01-01: 2." in group.notes[-1]
    assert runner.report(folder, split_date="1999-01-01").groups[0].subsets[1].tasks == 0
    with pytest.raises(runner.BadInput, match="must be a date"):
        runner.report(folder, split_date="01/02/2021")
