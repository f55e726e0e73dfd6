import shutil

import pytest

import runner
from runner.evidence.ledger import Ledger
from runner.evidence.sources import gather
from runner.reports.build import build_report
from runner.reports.markdown import render_markdown
from support import harness
from support.cli import replay
from support.reports import copy_run, copy_runs, report_on, task_digest
from support.scripted_model import ScriptedModel


def test_stops_stand_beside_the_rate_and_late_ones_give_a_second(run, tmp_path):
    copy_runs(run, tmp_path, "a", "++- +le --e")
    (group,) = report_on(tmp_path).groups
    (row,) = group.agents
    assert (row.accepted, row.judged, row.failures) == (3, 6, {"hidden": 3})
    assert (row.with_late_stops.accepted, row.with_late_stops.judged) == (3, 7)
    assert [tuple(dict(stop).values()) for stop in row.stops] == [
        ("probes", "sandbox-unavailable", 2, 0),
        ("candidate", "model-unavailable", 1, 1),
    ]
    assert [(each.k, each.tasks) for each in row.pass_at_k] == [(1, 3), (2, 2), (3, 1)]
    assert [each.rate for each in row.pass_at_k] == pytest.approx([5 / 9, 0.5, 1])
    assert "| a | candidate | model-unavailable | 1 | 1 | 3/7 (39%)" in render_markdown(report_on(tmp_path))


def test_an_agent_with_only_stops_has_no_rate(run, tmp_path):
    copy_runs(run, tmp_path, "a", "e e")
    copy_runs(run, tmp_path, "b", "+ +")
    (group,) = report_on(tmp_path).groups
    assert [(row.agent, row.rate) for row in group.agents] == [("b", 1), ("a", None)]
    assert "cannot be compared" in group.comparisons[0].verdict


def test_authorities_are_never_pooled(run, tmp_path):
    for authority, fates in (("non-model", "+"), ("exploratory", "++"), ("authoritative", "-")):
        copy_runs(run, tmp_path, "a", fates, authority=authority)
    found = [(group.authority, group.agents[0].accepted) for group in report_on(tmp_path).groups]
    assert found == [("authoritative", 0), ("exploratory", 2), ("non-model", 1)]


@pytest.mark.parametrize(
    ("first", "second", "winner", "words"),
    [
        ("+ " * 8, "- " * 8, "a", "a is better than b"),
        ("- " * 8, "+ " * 8, "b", "b is better than a"),
        ("+ " * 7, "- " * 7, None, "cannot tell a and b apart."),
        ("++++++++ " * 2, "-------- " * 2, None, "cannot tell a and b apart."),
        ("+lll " * 15, "+- " * 15, None, "when late stops count as rejections"),
    ],
)
def test_a_winner_needs_enough_tasks_and_cannot_win_by_stopping(run, tmp_path, first, second, winner, words):
    copy_runs(run, tmp_path, "a", first)
    copy_runs(run, tmp_path, "b", second)
    (comparison,) = report_on(tmp_path).groups[0].comparisons
    assert comparison.winner == winner
    assert words in comparison.verdict


def test_agents_are_compared_only_on_the_tasks_that_both_ran(run, tmp_path):
    copy_runs(run, tmp_path, "a", "+ + - - - -")
    copy_runs(run, tmp_path, "b", "+ -")
    (group,) = report_on(tmp_path).groups
    (comparison,) = group.comparisons
    assert (comparison.first, comparison.tasks, comparison.unpaired_tasks) == ("a", 2, 4)
    assert comparison.difference == 0.5
    assert [row.agent for row in group.agents] == ["a", "b"]
    assert "(b lacks task-2, task-3, task-4, and 1 more)" in group.notes[0]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("timeout_seconds", lambda result, contract: setattr(contract.budgets, "timeout_seconds", 5)),
        ("protocol", lambda result, contract: setattr(result, "protocol", result.protocol + 1)),
        ("candidate profile", lambda result, contract: contract.profiles.candidate.read.append("/srv")),
    ],
)
def test_unequal_conditions_are_not_ranked_together_and_are_named(run, tmp_path, name, change):
    copy_runs(run, tmp_path, "a", "+")
    copy_runs(run, tmp_path, "b", "-", edit=lambda result, contract, out: change(result, contract))
    report = report_on(tmp_path)
    assert [(list(group.conditions), group.comparisons) for group in report.groups] == [([name], [])] * 2
    assert f"differ in {name}," in report.notes[0]


def test_every_format_opens_with_the_decision(run, tmp_path):
    copy_runs(run, tmp_path / "runs", "only", "+ -")
    shown = replay("report", "runs", "--markdown", "r.md", "--html", "r.html", cwd=tmp_path, expect=0).out
    sentence = runner.report(tmp_path / "runs").decision.sentence
    assert "rank nobody (2 uncalibrated)" in sentence and shown.splitlines()[0] == sentence
    assert (tmp_path / "r.md").read_text().split("\n\n")[2] == sentence
    assert sentence in (tmp_path / "r.html").read_text()


def test_of_several_tables_the_one_with_most_authority_decides_and_says_whom_it_leaves_out(run, tmp_path):
    copy_runs(run, tmp_path, "a", "+ - -", authority="authoritative")
    copy_runs(run, tmp_path, "b", "+ " * 8, authority="exploratory")
    assert "no two ran" in report_on(tmp_path).decision.sentence
    copy_runs(run, tmp_path, "c", "- " * 8, authority="exploratory")
    assert "these are exploratory runs" in report_on(tmp_path).decision.sentence
    copy_runs(run, tmp_path, "b", "+ + -", authority="authoritative")
    report = report_on(tmp_path)
    assert [group.decision.status for group in report.groups] == ["undecided", "better"]
    assert report.decision.status == "undecided" and "leaves out c," in report.decision.sentence


def test_edited_copies_of_a_task_count_as_one_and_pair_only_with_themselves(run, tmp_path):
    def edited(number):
        def edit(result, contract, out):
            contract.task.digest = result.task.digest = task_digest(str(number))

        return edit

    for number in range(9):
        copy_run(run, tmp_path, "a", "copied", "+", edit=edited(number))
        copy_run(run, tmp_path, "b", "copied", "-" if number else "+", edit=edited(number or 99))
    for agent in "ab":
        copy_run(run, tmp_path, agent, "other", "-")
    report = report_on(tmp_path)
    (group,) = report.groups
    assert (group.agents[0].rate, group.agents[0].tasks) == (0.5, 2)
    assert (group.comparisons[0].tasks, group.comparisons[0].difference) == (2, 0.5)
    assert report.decision.status == "undecided" and "same fix count as one" in group.notes[-1]


@pytest.mark.slow
def test_only_runs_on_the_same_repository_are_missing(fresh_home, tmp_path):
    runs = []
    with ScriptedModel() as model:
        for number, name in enumerate(("shop", "shop", "blog")):
            repo = harness.Repo(tmp_path / str(number) / name)
            repo.commit(harness.TINY_BASE | {"own.txt": str(number)})
            repo.commit(harness.TINY_CHANGE)
            task = harness.freeze(repo, tmp_path / f"task{number}", setup="", test="sh run.sh", repeat=1)
            runs.append(
                harness.run(harness.lock(task, command="true", model=model.name, model_url=model.url))
            )
    given, omitted, foreign = runs
    report = runner.report(given.path)
    assert ([each.run_id for each in report.missing], report.repositories) == (
        [omitted.result.run_id],
        ["shop"],
    )
    assert runner.report(foreign.path).missing == []
    shutil.rmtree(omitted.path)
    assert "1 more run of these models" in " ".join(runner.report(given.path).notes)


def test_namesakes_that_differ_are_kept_apart(run, tmp_path):
    def other(result, contract, out):
        contract.agent.prompt = "Be brief."
        contract.task.digest = result.task.digest = "0" * 64

    copy_run(run, tmp_path, "a", "t")
    copy_run(run, tmp_path, "a", "t", edit=other)
    report = report_on(tmp_path)
    (group,) = report.groups
    assert (len(group.agents), len(group.tasks), group.comparisons[0].tasks) == (2, 2, 0)
    assert "differ in prompt" in report.notes[0]
    assert "2 tasks are called t" in report.notes[1]


def test_bundled_and_uncalibrated_tasks_rank_nobody(run, tmp_path):
    for agent, fate in ("a+", "b-"):
        copy_runs(run, tmp_path, agent, f"{fate} " * 6)
        copy_run(
            run, tmp_path, agent, "shipped", edit=lambda result, *_: setattr(result.task, "bundled", True)
        )
    ranked, unranked = report_on(tmp_path).groups
    assert (ranked.agents[1].accepted, ranked.comparisons[0].tasks) == (0, 6)
    assert (unranked.tasks, unranked.comparisons) == ({"shipped": "bundled"}, [])
    report = report_on(tmp_path, calibrated=False)
    assert [(group.ranked, group.comparisons) for group in report.groups] == [(False, [])]
    assert "training data" in render_markdown(report)


@pytest.mark.slow
def test_a_calibration_lets_its_task_rank_and_its_controls_do_not_count(tiny, run, tmp_path):
    replay("calibrate", tiny.path, "--out", tmp_path / "c", expect=0)
    (group,) = replay("report", run, tmp_path / "c", "--json", expect=0).json["groups"]
    assert (group["ranked"], len(group["runs"])) == (True, 1)
    next((tmp_path / "c").glob("failures/*/candidate.patch")).write_text("other")
    report = replay("report", run, tmp_path / "c", "--json", expect=1).json
    assert not report["groups"][0]["ranked"]


@pytest.mark.parametrize("lost", ["result.json", "manifest.json", "candidate.patch"])
def test_a_run_that_fails_its_audit_is_named_and_in_no_figure(run, tmp_path, lost):
    _, spoilt = copy_runs(run, tmp_path, "a", "+-")
    (spoilt / lost).unlink()
    report = report_on(tmp_path)
    assert report.groups[0].agents[0].judged == 1
    assert [(each.path, lost in each.problem) for each in report.left_out] == [(str(spoilt), True)]


def test_a_run_that_is_given_twice_counts_once(run, tmp_path):
    shutil.copytree(copy_run(run, tmp_path, "a", "t"), tmp_path / "again")
    assert report_on(tmp_path).run_count == 1


def test_attempts_in_the_ledger_that_were_not_given_are_shown(fresh_home, tmp_path):
    task = harness.tiny_task(tmp_path)
    with ScriptedModel() as model:
        contract = harness.lock(task, command="true", model=model.name, model_url=model.url, attempts=4)
        first, second, third = (harness.run(contract, attempt=number) for number in (1, 2, 3))

    def missing(ledger):
        with gather([second.path]) as sources:
            report = build_report(sources, ledger)
        return [(each.attempt, each.run_id, each.outcome) for each in report.missing], report.notes[0]

    earlier, later = (1, first.result.run_id, "rejected"), (3, third.result.run_id, "rejected")
    assert missing(Ledger())[0] == [earlier, later, (4, None, None)]
    elsewhere, note = missing(Ledger(tmp_path / "another machine"))
    assert elsewhere == [earlier, (3, None, None), (4, None, None)]
    assert "ledger that is not on this machine" in note
    assert third.result.run_id in replay("report", second.path, expect=0).out


@pytest.mark.slow
def test_a_sweep_is_reported_audited_shown_and_packed_whole(tiny, tmp_path):
    (tmp_path / "templates").mkdir()
    plan = f'format = 1\ntasks = ["{tiny.path}"]\nattempts = 2\n'
    for name, command in (("good", harness.TINY_FIX), ("idle", "true")):
        template = f'format = 1\nagent = "command"\ncommand = "{command}"\n'
        (tmp_path / "templates" / f"{name}.toml").write_text(template)
        plan += f'[[agents]]\nid = "{name}"\ntemplate = "{name}"\n'
    (tmp_path / "plan.toml").write_text(plan)
    replay("sweep", "plan.toml", "--templates", "templates", "--out", "s", "--dispatch", cwd=tmp_path)
    shutil.rmtree(next(tmp_path.glob("s/runs/*idle--2")))
    archive = tmp_path / "s.tar.gz"
    replay("pack", tmp_path / "s", "--out", archive, expect=0)
    report = replay("report", archive, "--json", expect=0).json
    (group,) = report["groups"]
    assert group["ranked"]
    assert [(row["agent"], row["accepted"], row["judged"]) for row in group["agents"]] == [
        ("good", 2, 2),
        ("idle", 0, 1),
    ]
    assert [(each["agent"], each["attempt"], each["source"]) for each in report["missing"]] == [
        ("idle", 2, "sweep")
    ]
    assert replay("show", archive, "--json", expect=0).json["sealed"] == 3
    assert report["decision"]["next"]["command"].endswith("--dispatch --extend")
    assert report["decision"]["sentence"].endswith("the report lacks 1 attempt.")
    for calibration in (tmp_path / "s/calibration", *tmp_path.glob("s/calibration/*")):
        loose = runner.report([tmp_path / "s/runs", calibration])
        assert (loose.left_out, loose.groups[0].ranked) == ([], True)
    status = next(tmp_path.glob("s/calibration/*/status.json"))
    status.write_text(status.read_text() + " ")
    (finding,) = replay("audit", tmp_path / "s", "--json", expect=1).json["findings"]
    assert finding["path"] == str(status.relative_to(tmp_path / "s"))
    assert not report_on(tmp_path / "s", calibrated=False).groups[0].ranked
    assert not runner.report([tmp_path / "s/runs", status.parent]).groups[0].ranked


@pytest.mark.slow
def test_a_report_replaces_only_an_earlier_report(run, tmp_path):
    (tmp_path / "mine.html").write_text("my own page")
    for target in (tmp_path / "mine.html", run / "report.html"):
        replay("report", run, "--html", target, expect=2)
    assert (tmp_path / "mine.html").read_text() == "my own page"
    assert not (run / "report.html").exists()
    for _ in range(2):
        replay(
            "report", run, "--html", "r.html", "--csv", "r.csv", "--markdown", "r.md", cwd=tmp_path, expect=0
        )


def test_a_path_with_no_run_is_bad_input(tmp_path):
    assert "holds no run" in replay("report", tmp_path, expect=2).err
    assert "does not exist" in replay("report", tmp_path / "absent", expect=2).err
