"""A sweep's replacements, extensions and cap in dollars."""

import itertools

import anyio
import pytest

from runner import aio
from runner.errors import BadInput
from runner.evidence.ledger import Ledger
from runner.formats.sweep_options import SweepOptions
from runner.sweeps.dispatch import run_sweep
from runner.sweeps.plans import PlanLimits, read_plan
from runner.sweeps.session import Session
from runner.workers.local import local_pool
from support import harness
from support.needs import need
from support.scripted_model import fail, say
from support.sweeps import A_DOLLAR_A_REQUEST, ASK, Planned, asking, write_toml

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.xdist_group("growing")]


@pytest.fixture(scope="module")
async def pool(shared_home):
    need("curl")
    async with local_pool(jobs=1, per_server=1) as workers:
        yield workers


async def sweep(planned, pool, changes=None, **options):
    planned.data |= changes or {}
    checked = await read_plan(
        write_toml(planned.plan, planned.data), PlanLimits(planned.templates), planned.out
    )
    return await run_sweep(checked, planned.out, SweepOptions(**options), Session(pool))


def failing(model, *numbers):
    """The provider fails these requests, counted from 1."""
    count = itertools.count(1)
    model.script = lambda _: fail(503) if next(count) in numbers else say()


async def test_stopped_attempts_are_replaced_up_to_the_plans_number_and_both_are_kept(
    tiny, tmp_path, pool, model
):
    failing(model, 1, 3, 4)
    planned = Planned(tmp_path, [tiny], {"a": asking(model, provider="hosted", retries=0)}, 3)
    summary = await sweep(planned, pool, {"replacements": 2})
    results = planned.results()
    outcomes = {name.rpartition("--")[2]: result.outcome for name, result in results.items()}
    assert outcomes == {"1": "stopped", "2": "accepted", "3": "stopped", "1.1": "stopped", "3.1": "accepted"}
    assert (summary.state, summary.replaced, summary.remaining) == ("done", 2, 0)
    assert all(
        Ledger().spent(each.contract_digest)[each.attempt].run_id == each.run_id for each in results.values()
    )
    assert (await sweep(planned, pool), len(model.inferences)) == (summary, 5)

    report = await aio.report([planned.out], markdown=tmp_path / "report.md")
    (row,) = report.groups[0].agents
    assert (row.accepted, row.replaced, len(report.groups[0].runs)) == (2, 2, 5)
    assert "its replacement" in (tmp_path / "report.md").read_text()

    assert (await sweep(planned, pool, {"replacements": 5}, extend=True)).accepted == 3
    assert len(model.inferences) == 6


async def test_neither_a_rejection_nor_a_stop_after_one_was_earned_is_replaced(tiny, tmp_path, pool, model):
    def replace_the_model(_):
        model.digest = "f" * 64 if len(model.inferences) == 2 else model.digest
        return say()

    model.script = replace_the_model
    agents = {"idle": asking(model, "true"), "greedy": asking(model, ASK, max_requests=1)}
    planned = Planned(tmp_path, [tiny], agents)
    assert (await sweep(planned, pool, {"replacements": 5})).replaced == 0
    assert planned.endings() == ["model-identity-mismatch", "rejected"]


async def test_a_sweep_gains_attempts_agents_and_tasks_and_repeats_nothing(tiny, tmp_path, pool, model):
    other = await anyio.to_thread.run_sync(harness.tiny_task, tmp_path / "other", {"other.txt": "Other.\n"})
    planned = Planned(tmp_path, [tiny, other], {"a": asking(model), "b": asking(model, "true")})
    whole = planned.data | {"attempts": 2}
    await sweep(planned, pool, {"tasks": whole["tasks"][:1], "agents": whole["agents"][:1]})
    first = planned.results()
    with pytest.raises(BadInput, match="Pass --extend"):
        await sweep(planned, pool, whole)
    summary = await sweep(planned, pool, extend=True)
    assert (summary.state, summary.accepted, summary.rejected, len(model.inferences)) == ("done", 4, 4, 8)
    assert all(planned.results()[name] == result for name, result in first.items())
    assert await sweep(planned, pool) == summary
    assert await aio.audit(planned.out) == []
    report = await aio.report([planned.out])
    assert [[(row.agent, row.accepted) for row in group.agents] for group in report.groups] == [
        [("a", 4), ("b", 0)]
    ]
    with pytest.raises(BadInput, match=r"`attempts`\. Restore it"):
        await sweep(planned, pool, {"attempts": 1}, extend=True)


async def test_a_cap_pauses_the_sweep_until_it_is_raised_and_the_report_gives_the_cost(
    tiny, tmp_path, pool, model
):
    planned = Planned(tmp_path, [tiny], {"a": asking(model, prices=A_DOLLAR_A_REQUEST)}, 3)
    for _ in range(2):
        paused = await sweep(planned, pool, max_cost=1.5)
        assert (paused.state, paused.cause.code, paused.cost_usd, paused.remaining) == (
            "paused",
            "max-cost",
            2,
            1,
        )
    assert (await sweep(planned, pool, max_cost=3)).state == "done"
    report = await aio.report([planned.out])
    assert (report.cost_usd, report.groups[0].agents[0].cost_per_accepted_usd, len(model.inferences)) == (
        3,
        1,
        3,
    )


async def test_the_preview_gives_the_worst_cost_and_a_cap_needs_every_price(tiny, tmp_path, model):
    agents = {
        "dollars": asking(model, prices=A_DOLLAR_A_REQUEST, max_cost=2),
        "tokens": asking(model, prices={"input": 1, "output": 5}, max_tokens=1_000_000),
    }
    planned = Planned(tmp_path, [tiny], agents, 3)
    places = (planned.plan, planned.templates, planned.out)
    assert (await aio.sweep(*places)).worst_case_usd == 3 * (2 + 5)
    write_toml(planned.templates / "tokens.toml", asking(model))
    assert (await aio.sweep(*places)).worst_case_usd is None
    with pytest.raises(BadInput, match="the price of tokens is unknown"):
        await aio.sweep(*places, max_cost=1)


async def test_a_templates_file_is_found_beside_it_and_may_not_change_during_the_sweep(
    tiny, tmp_path, pool, model
):
    planned = Planned(tmp_path, [tiny], {"a": asking(model, "sh NOTES.md", files={"NOTES.md": "notes.md"})})
    (planned.templates / "notes.md").write_text(harness.TINY_FIX)
    assert (await sweep(planned, pool)).accepted == 1
    (planned.templates / "notes.md").write_text("true")
    with pytest.raises(BadInput, match=r"`agents\[0\].template`"):
        await sweep(planned, pool, extend=True)
