"""The decision and the findings under it, on made-up results."""

import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.formats.model import Usage
from runner.formats.quality import CheckResult, Quality
from runner.formats.result import AgentRecord, RunResult, StopRecord, TaskRecord
from runner.reports.comparisons import Agents, compare, level_of
from runner.reports.decision import decide
from runner.reports.figures import run_row
from runner.reports.measures import MEASURES, SHARE
from runner.reports.next_step import Supply
from runner.reports.redact import shareable_command
from runner.reports.sequential import Evidence

OUTCOMES = {"+": "accepted", "-": "rejected", "l": "stopped", "e": "stopped"}


def result(agent, task, fate, cost=None, tokens=0, seconds=None):
    stop = StopRecord(stage="candidate", code="model-unavailable", message="", fix="", late=fate == "l")
    return RunResult(
        run_id="run",
        started_at="2025-01-01",
        authority="authoritative",
        outcome=OUTCOMES[fate],
        stop=stop if fate in "le" else None,
        contract_digest="",
        task=TaskRecord(name=f"t{task}", digest=f"t{task}", scorer_digest="", environment_digest=""),
        agent=AgentRecord(name=agent, model="m", seconds=seconds),
        usage=Usage(cost_usd=cost, input_tokens=tokens),
    )


def results(agent, fates, cost=None, tokens=0):
    """A word for each task and a fate for each attempt. The cost is a number, or one for each fate."""
    return [
        result(agent, task, fate, cost[fate] if isinstance(cost, dict) else cost, tokens)
        for task, word in enumerate(fates.split())
        for fate in word
    ]


def agents_of(runs):
    names = dict.fromkeys(run.agent.name for run in runs)
    return Agents({a: [run_row(run, a, run.task.name) for run in runs if run.agent.name == a] for a in names})


def standing(runs, left=None, retired=()):
    return decide(agents_of(runs), Supply("add {}".format, commits_left=left), retired)


def test_the_agent_that_is_accepted_more_often_is_chosen_whatever_it_costs():
    decision = standing(results("cheap", "- " * 10 + "+ +", 0.1) + results("dear", "+ " * 12, 2))
    assert (decision.status, decision.agent, decision.next) == ("better", "dear", None)
    assert decision.sentence.startswith("Choose dear: with 95% confidence")
    assert "100% against 17% on 12 tasks" in decision.sentence
    assert "$2.00 with dear and $0.10 with cheap" in decision.sentence


@pytest.mark.parametrize(
    ("cheap", "dear", "words"),
    [
        ({"cost": 0.1, "tokens": 900}, {"cost": 1, "tokens": 100}, "costs less than a"),
        ({"tokens": 100}, {"tokens": 900}, "tokens stand for cost"),
        ({"cost": 0, "tokens": 100}, {"cost": 0, "tokens": 900}, "tokens stand for cost"),
        ({"cost": 0, "tokens": 900}, {"cost": 1, "tokens": 100}, "costs less than a"),
    ],
)
def test_of_two_level_agents_the_cheaper_is_chosen_with_how_much_worse_it_might_be(cheap, dear, words):
    fates = "+ + - " * 4
    decision = standing(results("a", fates, **dear) + results("b", fates, **cheap))
    assert (decision.status, decision.agent, decision.margin) == ("cheaper", "b", 0.05)
    assert words in decision.sentence and "margin of 5 points" in decision.sentence
    assert f"up to {math.ceil(100 * decision.worse_by_at_most)} points worse" in decision.sentence
    assert 0.25 < decision.worse_by_at_most < 0.4


@pytest.mark.parametrize(
    ("fates", "cost", "theirs", "words"),
    [
        ("- " * 30, 0.01, "- " * 30, "giving up early"),
        ("+ - - - - - " * 5, {"+": 1, "-": 0.01}, "+ - - - - - " * 5, "giving up early"),
        ("+-- " * 30, {"+": 1, "-": 0.01}, "+-- " * 30, "giving up early"),
        ("+ + + + - " * 6, 0.1, "+ " * 30, "behind by more than the margin"),
        ("+ + + + l " * 6, 0.1, "+ " * 30, "behind by more than the margin"),
        ("+ - " * 6, 0.1, "- + " * 6, "might still be more than 40 points worse"),
    ],
)
def test_costing_less_is_not_enough(fates, cost, theirs, words):
    decision = standing(results("cheap", fates, cost) + results("dear", theirs, 1))
    assert (decision.status, decision.agent) == ("undecided", None)
    assert "cheap costs less than dear, but" in decision.sentence and words in decision.sentence


@pytest.mark.parametrize("runaway", "-l")
def test_an_agent_whose_runaways_make_it_dearer_in_all_does_not_cost_less(runaway):
    runs = results("wild", "+ " * 39 + runaway, {"+": 0.1, runaway: 90}) + results("calm", "+ " * 40, 1)
    assert compare(agents_of(runs))[0].measures["cost"].winner is None
    assert standing(runs).status == "undecided"


def test_among_three_the_choice_must_hold_against_each_other_agent():
    runs = results("a", "+ " * 16, 1) + results("weak", "- " * 16, 0.01)
    level = standing(runs + results("b", "+ " * 16, 1))
    assert level.status == "undecided" and "a and b are level" in level.sentence
    cheaper = standing(runs + results("b", "+ " * 16, 0.2))
    assert (cheaper.status, cheaper.agent) == ("cheaper", "b")
    assert "costs less than a and is accepted more often than weak" in cheaper.sentence


@pytest.mark.parametrize(
    ("left", "suffices", "words"),
    [(None, None, "settle it;"), (90, True, "settle it;"), (1, False, "at most 1;"), (0, False, "no more;")],
)
def test_an_open_question_comes_with_what_would_settle_it(left, suffices, words):
    runs = results("a", "+ + + + + + + -", 0.5) + results("b", "+ + - - - - - -", 0.5)
    decision = standing(runs, left)
    step = decision.next
    assert (decision.status, step.history_suffices) == ("undecided", suffices)
    assert 3 <= step.tasks <= 16 and step.cost_usd == step.tasks
    assert step.command == f"add {step.tasks}"
    assert words in decision.sentence and "88% against 25%" in decision.sentence


def test_more_ties_rule_out_more_and_promise_less():
    few, many = (standing(results("a", "+ - " * n) + results("b", "+ - " * n)) for n in (5, 40))
    assert many.gap_at_most < 0.1 < 0.3 < few.gap_at_most
    assert many.next.tasks > few.next.tasks and many.next.cost_usd is None


def test_one_agent_gets_its_rate_and_cost_and_no_next_step():
    decision = standing(results("only", "+ + - +", 0.25))
    assert (decision.status, decision.next) == ("undecided", None)
    assert "75% accepted on 4 tasks" in decision.sentence and "$0.25" in decision.sentence


def test_an_agent_that_can_gain_no_tasks_does_not_hold_up_the_others():
    runs = results("a", "+ " * 12) + results("old", "+ + +")
    assert standing(runs, retired={"old"}).next is None
    runs += results("b", "- " * 12)
    assert standing(runs).status == "undecided"
    decision = standing(runs + results("broken", "e e e"), retired={"old"})
    assert (decision.status, decision.agent) == ("better", "a")
    assert "leaves out old and broken" in decision.sentence


def test_a_shared_command_holds_no_path_of_the_machine():
    command = "replay compare '/srv/ann/my shop' --out /srv/ann/trial --tasks 9"
    assert shareable_command(command) == "replay compare '.../my shop' --out .../trial --tasks 9"


@pytest.mark.parametrize(
    ("ahead", "behind"),
    [("++-", "+ll"), ("+ + - -", "+ l l l"), ("+ + ------", "++++++ - -"), ("+ + - -", "+ - e e")],
)
def test_no_agent_rises_by_stops_or_by_repeats(ahead, behind):
    assert agents_of(results("a", behind) + results("z", ahead)).ranked == ["z", "a"]


def test_each_measure_has_its_own_finding_and_an_interval_around_the_truth():
    chance, runs = random.Random(3), []
    for task in range(60):
        size = chance.lognormvariate(0, 1)
        for agent, rate, price, seconds in (("a", 0.9, 2, 10), ("b", 0.3, 1, 40)):
            noise = size * chance.lognormvariate(0, 0.3)
            fate = "+" if chance.random() < rate else "-"
            runs.append(result(agent, task, fate, price * noise, round(1000 * noise), seconds * noise))
    (pair,) = compare(agents_of(runs))
    truths = {"acceptance": (0.6, "a"), "cost": (2, "b"), "tokens": (1, None), "time": (0.25, "a")}
    for name, (truth, winner) in truths.items():
        found = pair.measures[name]
        assert found.winner == winner and (found.p_adjusted < 0.05) == bool(winner)
        assert truth / 2 < found.interval[0] < min(truth, found.estimate)
        assert truth * 2 > found.interval[1] > max(truth, found.estimate)


@given(st.lists(st.floats(-1, 1), max_size=30), st.randoms())
def test_the_evidence_does_not_depend_on_the_order_of_the_tasks(scores, chance):
    assert Evidence(chance.sample(scores, len(scores))).p == pytest.approx(Evidence(scores).p)


def first_finding(values, agents):
    """The first number of tasks at which any claim about any two agents on any measure passes its level."""
    claims = [
        (first, second, measure.name, measure.scale, level_of(measure.weight, agents), Evidence())
        for first, second in itertools.permutations(range(agents), 2)
        for measure in MEASURES
    ]
    for tasks, task in enumerate(values, 1):
        for first, second, name, scale, level, evidence in claims:
            pair = task[first][name], task[second][name]
            if None not in pair and (score := scale.score(scale.lead(*pair), 0)):
                evidence.add(score)
                if score > 0 and evidence.p < level:
                    return tasks
    return None


@pytest.mark.slow
@pytest.mark.parametrize(("agents", "comparisons"), [(2, 600), (4, 200)])
def test_equal_agents_seldom_get_a_finding_however_often_one_looks(agents, comparisons):
    """The measures vary as independently as they can, which gives false findings their best chance."""
    chance, false = random.Random(agents), 0

    def attempt(rate):
        values = {
            each.name: chance.random() < 0.7 if each.scale is SHARE else chance.randint(1, 10_000)
            for each in MEASURES
        }
        if chance.random() >= rate:
            return (
                values
                | dict.fromkeys(("checks", "own_tests", "size"))
                | {"acceptance": 0, "ready_to_merge": 0}
            )
        return values | {"acceptance": 1, "ready_to_merge": values["checks"]}

    def run_of(agent, task, values):
        run = result(
            f"a{agent}", task, "-+"[values["acceptance"]], values["cost"], values["tokens"], values["time"]
        )
        run.ready_to_merge = bool(values["ready_to_merge"])
        run.quality = Quality(
            checks={"lint": CheckResult(status="pass" if values["checks"] else "fail")},
            own_tests="prove-fix" if values["own_tests"] else "none",
            size_ratio=values["size"],
        )
        return run

    def has_winner(values):
        runs = [
            run_of(agent, task, each)
            for task, attempts in enumerate(values)
            for agent, each in enumerate(attempts)
        ]
        return any(each.winner for pair in compare(agents_of(runs)) for each in pair.measures.values())

    for _ in range(comparisons):
        rates = [chance.uniform(0.2, 0.8) for _ in range(200)]
        values = [[attempt(rate) for _ in range(agents)] for rate in rates]
        if tasks := first_finding(values, agents):
            false += 1
            # The running test is the report's: it has that finding at this look, and not at the one before.
            assert has_winner(values[:tasks]) and not has_winner(values[: tasks - 1])
    assert 0 < false <= 0.05 * comparisons
