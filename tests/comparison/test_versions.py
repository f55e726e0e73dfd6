"""A comparison stays current: changed agents become rows, new commits are offered, and nothing is paid for twice."""

import functools
import tomllib

import anyio
import pytest

import runner
from runner.comparison import command as comparing
from runner.comparison.frontend import CompareFrontend
from runner.formats.sweep_options import CompareOptions
from support.cli import replay
from support.comparisons import FIX_ALL, add_fix, project_of, runs_in
from support.sweeps import asking, command, write_toml

pytestmark = pytest.mark.slow


@pytest.fixture
def repo(tmp_path):
    return project_of(tmp_path, 3)


def rows(compared):
    (group,) = compared.report.groups
    return {row.agent: (row.accepted, row.judged) for row in group.agents}


def test_an_edited_instruction_file_is_a_new_row_and_restoring_it_is_the_old_one(repo, tmp_path):
    out, rules = tmp_path / "out", tmp_path / "rules.md"
    agent = write_toml(tmp_path / "mine.toml", command("sh RULES.md", files={"RULES.md": "rules.md"}))
    compare = functools.partial(runner.compare, repo.path, [agent], out, dispatch=True)
    rules.write_text("true")
    compare(tasks=1)
    rules.write_text(FIX_ALL)
    edited = compare()
    assert rows(edited) == {"mine": (0, 1), "mine.v2": (1, 1)} and "file RULES.md" in edited.warnings[0]
    assert rows(compare(tasks=2)) == {"mine": (0, 1), "mine.v2": (2, 2)}
    # To be decided against, the old row goes on too, with the file as it had it.
    assert rows(compare(tasks=3, until_decided=True)) == {"mine": (0, 3), "mine.v2": (3, 3)}
    rules.write_text("true")
    assert [(each.id, each.retired) for each in compare().plan.agents] == [("mine", False), ("mine.v2", True)]
    assert runs_in(out) == {"mine": 3, "mine.v2": 3} and runner.audit(out) == []


def test_a_changed_model_or_program_is_a_new_row_and_the_old_ones_attempts_are_dropped(repo, tmp_path, model):
    out, program = tmp_path / "out", tmp_path / "fixer"
    program.write_text(f"#!/bin/sh\n{FIX_ALL}\n")
    program.chmod(0o755)
    agent = write_toml(tmp_path / "a.toml", asking(model, "fixer", tool=["./fixer"]))
    compare = functools.partial(
        runner.compare, repo.path, [agent], out, dispatch=True, tasks=2, pause_after=1
    )

    def replace_the_model(event):
        if event["event"] == "attempt-ended":
            model.digest = "f" * 64

    assert compare(observer=replace_the_model, attempts=2).summary.cause.code == "model-identity-mismatch"
    resumed = compare()
    assert (resumed.summary.state, resumed.summary.skipped, resumed.report.missing) == ("done", 2, [])
    program.write_text("#!/bin/sh\n")
    assert rows(compare()) == {"a": (1, 1), "a.v2": (4, 4), "a.v3": (0, 4)}


def test_what_was_only_previewed_lapses(repo, tmp_path):
    out, agent = tmp_path / "out", write_toml(tmp_path / "a.toml", command(FIX_ALL))
    runner.compare(repo.path, [agent], out, tasks=1, dispatch=True)
    write_toml(agent, command("true"))
    assert runner.compare(repo.path, [agent], out, tasks=3, attempts=4).plan.planned == 13
    other = write_toml(tmp_path / "b.toml", command("true"))
    runner.compare(repo.path, [other], out, dispatch=True)
    assert runs_in(out) == {"a": 1, "b": 1}


def test_a_task_that_was_taken_out_stays_out_and_an_edit_while_it_runs_is_not_lost(repo, tmp_path):
    out = tmp_path / "out"
    runner.compare(repo.path, ["reference"], out, tasks=2)
    plan = tomllib.loads((out / "plan.toml").read_text())
    write_toml(out / "plan.toml", plan | {"tasks": plan["tasks"][:1]})
    runner.compare(repo.path, ["reference"], out, tasks=1)
    grown = runner.compare(repo.path, ["reference"], out, tasks=2)
    assert [task.summary.title[-1] for task in grown.plan.tasks] == list("20")

    class Editing(CompareFrontend):
        def agrees(self):
            return write_toml(out / "plan.toml", plan | {"replacements": 3})

    with pytest.raises(runner.BadInput, match="was edited"):
        anyio.run(comparing.compare, repo.path, ["reference"], out, CompareOptions(tasks=2), Editing())
    assert "replacements = 3" in (out / "plan.toml").read_text()


def test_new_commits_are_named_and_added_without_a_rebased_copy_and_show_gives_the_standing(repo, tmp_path):
    out = tmp_path / "out"
    runner.compare(repo.path, ["reference"], out, tasks=2, dispatch=True, test_timeout_seconds=77)
    new = add_fix(repo, 7)
    repo.commit({"notes/readme.txt": "More.\n"}, "Say more")
    assert (
        f"1 new commit:\n  {new[:8]} Mend file 7" in replay("compare", repo.path, "--out", out, expect=0).out
    )
    repo.git("rebase", "-q", "--root", "--force-rebase", "--signoff")
    grown = runner.compare(repo.path, [], out, tasks=6, dispatch=True)
    assert [task.summary.title[-1] for task in grown.plan.tasks] == list("2170") and grown.new_commits == []
    assert {task.test_timeout_seconds for task in grown.plan.tasks} == {77}

    shown = replay("show", out, "--json", expect=0).json
    assert (shown["sealed"], shown["agents"][0]["accepted"], shown["decision"]["status"]) == (
        4,
        4,
        "undecided",
    )
    assert "A comparison on project, with 4 tasks" in replay("show", out, expect=0).out
