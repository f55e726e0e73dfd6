"""The order in which a sweep makes its attempts, and how many it lets run near its cap."""

import itertools

from runner.formats.contract import LockOptions
from runner.formats.model import Usage
from runner.formats.sweep import PlannedAgent, PlannedTask, Sweep, SweepCell
from runner.sweeps.backlog import planned_attempts
from runner.sweeps.progress import OutcomeCounts, Summary
from runner.sweeps.spending import Spending

DIGEST = "0" * 64


def order(models, tasks, attempts):
    agents = [
        PlannedAgent(
            id=name, template=name, template_digest=DIGEST, options=LockOptions(agent="baseline", model=model)
        )
        for name, model in models.items()
    ]
    plan = Sweep(
        attempts=attempts,
        tasks=[
            PlannedTask(key=key, name=key, path=key, digest=DIGEST, test_timeout_seconds=1) for key in tasks
        ],
        agents=agents,
        cells=[SweepCell(task=task, agent=name, contract_digest=DIGEST) for name in models for task in tasks],
    )
    return [(each.attempt, each.cell.task, each.cell.agent) for each in planned_attempts(plan)]


def test_every_agent_tries_a_task_before_any_tries_the_next_and_a_model_is_swapped_once_a_task():
    models = {"a": "small", "b": "large", "c": "small"}
    made = order(models, "zxy", 2)
    turns = [turn for turn, _ in itertools.groupby(made, key=lambda each: each[:2])]
    assert turns == [(number, task) for number in (1, 2) for task in "zxy"] and len(made) == 18
    loads = list(itertools.groupby(models[agent] for *_, agent in made))
    assert len(loads) == 1 + len(turns)


def test_near_the_cap_attempts_run_one_at_a_time():
    summary = Summary(planned=9, remaining=7, cost_usd=4, agents={"a": OutcomeCounts(accepted=2, cost_usd=4)})
    spending = Spending(9, summary)
    first = spending.open_account("a")
    first.record(Usage(cost_usd=1))
    assert spending.has_room_for("a")
    second = spending.open_account("a")
    assert not spending.has_room_for("a") and not spending.is_at_cap
    second.record(Usage(estimated_cost_usd=4))
    assert spending.is_at_cap
