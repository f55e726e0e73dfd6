"""Readiness to merge, and the use of a configuration, in the decision and in each format."""

import csv
import io

import pytest
from playwright.sync_api import expect
from reports.test_decision import results, standing

from runner.evidence.runs import PATCH
from runner.formats.contract import PlacedFile
from runner.formats.quality import CheckFinding, CheckResult, Quality
from runner.formats.result import ConfigurationUse
from runner.reports.markdown import render_markdown
from runner.reports.spreadsheet import render_csv
from support.browser import chromium, visit
from support.cli import replay
from support.reports import copy_run, copy_runs, render_page, report_on

MARKUP = "</script><img src=x onerror=alert(1)>"
DIFF = b"""diff --git a/a.py b/a.py
--- a/a.py
+++ b/a.py
@@ -1,2 +1,2 @@
-import re
+import os
 one = 1
@@ -40,2 +40,3 @@
 two = 2
-gone = 0
+three = 3  # noqa
+four=4
"""


def with_quality(quality):
    def edit(result, contract, folder):
        result.quality = quality
        (folder / PATCH).write_bytes(DIFF)

    return edit


TIDY = Quality(checks={"ruff": CheckResult(status="pass")}, own_tests="prove-fix", size_ratio=1)
UNTIDY = Quality(
    checks={
        "ruff": CheckResult(
            status="fail",
            findings=[
                CheckFinding(path="a.py", line=1, kind="F401", message=MARKUP),
                CheckFinding(path="a.py", line=42, kind="E225", message="No spaces"),
                CheckFinding(path="a.py", line=20, kind="F821", message="re is gone"),
                CheckFinding(path="b.py", line=1, kind="F821", message="Elsewhere"),
            ],
        )
    },
    silenced=[CheckFinding(path="a.py", line=41, message="noqa")],
    own_tests="none",
    size_ratio=3,
)


def ready(runs, tasks):
    for number, run in enumerate(runs):
        run.ready_to_merge = run.outcome == "accepted" and number < tasks
    return runs


def test_an_agent_is_chosen_for_readiness_where_acceptance_is_level_and_a_cheaper_one_is_not():
    fates = "+ " * 12
    decision = standing(ready(results("tidy", fates, 2), 12) + ready(results("cheap", fates, 0.1), 0))
    assert (decision.status, decision.agent, decision.measure) == ("better", "tidy", "ready_to_merge")
    assert "acceptance cannot tell it from cheap" in decision.sentence
    assert "ready to merge more often (100% against 0% on 12 tasks)" in decision.sentence
    assert (
        standing(ready(results("tidy", fates, 2), 11) + ready(results("cheap", fates, 0.1), 0)).agent
        == "cheap"
    )


def test_a_finding_on_readiness_is_stated_though_it_settles_no_choice():
    fates = "+ " * 16
    runs = (
        ready(results("a", fates, 1), 16)
        + ready(results("b", fates, 1), 16)
        + ready(results("c", fates, 1), 0)
    )
    decision = standing(runs)
    assert decision.status == "undecided"
    assert "a is ready to merge more often than c" in decision.sentence


def test_every_format_has_readiness_beside_acceptance_and_compares_the_other_measures(run, tmp_path):
    copy_runs(run, tmp_path, "tidy", "+ " * 14 + "-", edit=with_quality(TIDY))
    copy_runs(run, tmp_path, "untidy", "+ " * 15, edit=with_quality(UNTIDY))
    report = report_on(tmp_path)
    (pair,) = report.groups[0].comparisons
    winners = {name: (each.winner, each.tasks) for name, each in pair.measures.items() if each.winner}
    assert winners == {"ready_to_merge": ("tidy", 15)} | dict.fromkeys(
        ("checks", "own_tests", "size"), ("tidy", 14)
    )
    assert pair.verdict.endswith("But tidy is ready to merge more often than untidy.")
    text = render_markdown(report)
    assert "| untidy | 15/15 (100%) | 80% to 100% | 0/15 (0%) |" in text
    assert "| untidy | ruff 15 | 15 | none 15 | 0 | 3.00x |" in text
    row = next(row for row in csv.DictReader(io.StringIO(render_csv(report))) if row["agent"] == "untidy")
    assert [row[name] for name in ("ready_to_merge", "failed_checks", "size_ratio")] == [
        "False",
        "ruff",
        "3.0",
    ]


def test_an_agent_whose_runs_were_not_measured_has_no_rate_of_readiness(run, tmp_path):
    copy_runs(run, tmp_path, "old", "+ - " * 10, edit=with_quality(None))
    copy_runs(run, tmp_path, "new", "+ - " * 10, edit=with_quality(TIDY))
    (group,) = report_on(tmp_path).groups
    assert {row.agent: row.ready_to_merge and row.ready_to_merge.rate for row in group.agents} == {
        "old": None,
        "new": 0.5,
    }
    assert group.decision.status == "undecided"


@pytest.mark.parametrize(
    ("used", "start"), [(False, "with never used the skill fold; no choice"), (True, "No choice")]
)
def test_a_report_says_never_used_before_it_says_that_nothing_differs(run, tmp_path, used, start):
    def given(*places):
        def edit(result, contract, folder):
            contract.agent.files = dict.fromkeys(places, PlacedFile(text="Fold."))
            uses = (
                ConfigurationUse(kind="instruction-file", name="BOTH.md", file="BOTH.md"),
                ConfigurationUse(kind="skill", name="fold", file="fold/SKILL.md", reached=True, used=used),
            )
            result.configuration_use = [use for use in uses if use.file in places]

        return edit

    copy_runs(run, tmp_path, "with", "+ - +", edit=given("BOTH.md", "fold/SKILL.md"))
    copy_runs(run, tmp_path, "without", "+ - +", edit=given("BOTH.md"))
    report = report_on(tmp_path)
    assert report.decision.sentence.startswith(start)
    text = render_markdown(report)
    assert (
        "without never used the instruction file BOTH.md in 3 runs, since it never reached the model." in text
    )
    assert f"| with | skill fold | 3 | 3 | {3 if used else 0} |" in text


def test_show_says_why_an_accepted_patch_is_not_ready(run, tmp_path):
    shown = replay("show", copy_run(run, tmp_path, "untidy", "task", edit=with_quality(UNTIDY)), expect=0).out
    assert "accepted, not ready to merge" in shown
    assert "a.py:42 ruff E225: No spaces" in shown


@pytest.mark.slow
@pytest.mark.xdist_group("browser")
def test_the_page_shows_each_finding_after_its_line_as_text(run, tmp_path):
    copy_run(run, tmp_path, "tidy", "task", edit=with_quality(TIDY))
    copy_run(run, tmp_path, "untidy", "task", edit=with_quality(UNTIDY))
    (file := tmp_path / "report.html").write_text(report_on(tmp_path, render=render_page))
    with chromium() as browser, visit(browser, file) as page:
        expect(page.locator(".agents .ready")).to_have_text(["100% 1 of 1", "0% 0 of 1"])
        page.locator("button.mark.unready").click()
        assert page.locator(".diff pre span").all_text_contents() == [
            "Line 20: ruff F821: re is gone",
            "@@ -1,2 +1,2 @@",
            "-import re",
            "+import os",
            f"ruff F401: {MARKUP}",
            " one = 1",
            "@@ -40,2 +40,3 @@",
            " two = 2",
            "-gone = 0",
            "+three = 3  # noqa",
            "silenced: noqa",
            "+four=4",
            "ruff E225: No spaces",
        ]
        expect(page.locator(".findings")).to_contain_text("b.py:1 ruff F821: Elsewhere")
        expect(page.locator("#run")).to_contain_text("Quality: not ready to merge")
        assert page.locator("#run img").count() == 0
