"""`compare --until-decided`."""

import shlex

import pytest

import runner
from support.cli import replay
from support.comparisons import FIX_ALL, project_of, runs_in
from support.sweeps import A_DOLLAR_A_REQUEST, asking, command, write_toml

pytestmark = pytest.mark.slow


def test_it_resumes_after_its_cap_and_ends_at_the_first_task_that_decides(tmp_path, model):
    repo, out = project_of(tmp_path, 14), tmp_path / "out"
    priced = {"prices": A_DOLLAR_A_REQUEST, "max_cost": 2}
    good = write_toml(tmp_path / "good.toml", asking(model, FIX_ALL, **priced))
    idle = write_toml(tmp_path / "idle.toml", asking(model, "true", **priced))
    preview = runner.compare(repo.path, [good, idle], out, until_decided=True)
    assert (preview.most_tasks, preview.plan.worst_case_usd, len(preview.plan.tasks)) == (50, 200, 5)

    paused = runner.compare(repo.path, [good, idle], out, until_decided=True, dispatch=True, max_cost=4)
    assert (paused.summary.cause.code, runs_in(out)) == ("max-cost", {"good": 2, "idle": 2})

    words = shlex.split(paused.report.decision.next.command)[1:]
    words[words.index("--tasks") + 1] = "14"
    assert replay(*words, "--dispatch", "--json", expect=3).json["summary"]["cost_usd"] == 4
    done = replay(*words, "--dispatch", "--max-cost", 99, "--json", expect=0)
    decision, tasks = done.json["report"]["decision"], runs_in(out)["good"]
    assert (decision["status"], decision["agent"], done.json["report"]["missing"]) == ("better", "good", [])
    standings = [line for line in done.err.splitlines() if line.startswith("After ")]
    assert ["Choose good" in line for line in standings] == [False] * (len(standings) - 1) + [True]
    assert sum(bool(each.conversation) for each in model.inferences) == 2 * tasks and len(
        list(out.glob("tasks/*/task.toml"))
    ) < min(14, tasks + 5)

    for again in ({"until_decided": True}, {}):
        assert runner.compare(repo.path, [good, idle], out, dispatch=True, **again).summary.state == "done"
    assert sum(bool(each.conversation) for each in model.inferences) == 2 * tasks


def test_equal_agents_end_undecided_at_the_most_tasks_and_a_new_agent_catches_up(tmp_path):
    repo, out = project_of(tmp_path, 3), tmp_path / "out"
    a, b, c = (write_toml(tmp_path / f"{name}.toml", command(f"{FIX_ALL} # {name}")) for name in "abc")
    events = []
    found = runner.compare(
        repo.path, [a, b], out, until_decided=True, tasks=2, dispatch=True, observer=events.append
    )
    assert (found.summary.state, found.report.decision.status, runs_in(out)) == (
        "done",
        "undecided",
        {"a": 2, "b": 2},
    )
    assert [event["tasks"] for event in events if event["event"] == "standing"] == [1, 2]
    assert found.report.decision.next.tasks_available == 1

    found = runner.compare(repo.path, [c], out, until_decided=True, dispatch=True)
    assert (found.summary.state, runs_in(out)) == ("done", {"a": 3, "b": 3, "c": 3})


def test_stops_in_a_row_pause_it_though_each_task_is_run_by_itself(tmp_path, model):
    repo, out = project_of(tmp_path, 4), tmp_path / "out"
    good = write_toml(tmp_path / "good.toml", asking(model, FIX_ALL))
    broken = write_toml(
        tmp_path / "broken.toml",
        asking(model) | {"command": "test -e 0.txt && exit 1; " + asking(model)["command"]},
    )
    found = runner.compare(repo.path, [good, broken], out, until_decided=True, dispatch=True, pause_after=2)
    assert (found.summary.state, runs_in(out)["broken"]) == ("paused", 2)


def test_agents_between_which_nothing_can_be_decided_are_refused_before_mining(tmp_path):
    repo, out = project_of(tmp_path, 1), tmp_path / "out"
    one = write_toml(tmp_path / "one.toml", command())
    hasty = write_toml(tmp_path / "hasty.toml", command(timeout_seconds=5))
    for agents, cause in (([one], "needs two agents"), ([one, hasty], "differ in timeout_seconds")):
        with pytest.raises(runner.BadInput, match=cause):
            runner.compare(repo.path, agents, out, until_decided=True)
    assert not out.exists()
