"""Prices, and what runs cost by them. Looking a price up asks no server."""

import pytest
from genai_prices import Usage, calc_price

from runner.errors import BadInput
from runner.formats.prices import Prices, Tier
from runner.providers.prices import BilledTokens, cost_of, listed_prices
from support import harness
from support.cli import replay
from support.gateway import gateway_to
from support.needs import need
from support.scripted_model import ScriptedModel, fail, say
from support.scripted_wires import CHAT, PATHS
from support.sweeps import ASK

ANTHROPIC, OPENAI = "https://api.anthropic.com", "https://api.openai.com"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"
PRICES = Prices(source="given", tiers=[Tier(input=2, output=10, cache_read=0.5)])


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("claude-sonnet-4-5", ANTHROPIC),
        ("claude-haiku-4-5-20251001", ANTHROPIC),
        ("gpt-5", OPENAI),
        ("gemini-2.5-pro", GEMINI),
    ],
)
@pytest.mark.parametrize("size", [50_000, 300_000])
def test_the_pinned_prices_give_the_cost_that_the_list_itself_gives(name, url, size):
    written = 5000 if url == ANTHROPIC else 0
    usage = Usage(input_tokens=size, output_tokens=900, cache_read_tokens=20_000, cache_write_tokens=written)
    expected = float(calc_price(usage, name, provider_api_url=url).total_price)
    assert cost_of(listed_prices(name, url), BilledTokens(size, 900, 20_000, written), {}) == pytest.approx(
        expected
    )
    assert expected > 0


@pytest.mark.parametrize(
    ("name", "url"),
    [("gpt-5", "https://provider.test"), ("unheard-of", OPENAI), ("claude-sonnet-4-5-ultra", ANTHROPIC)],
)
def test_a_price_is_not_guessed(name, url):
    assert listed_prices(name, url) is None


@pytest.mark.parametrize("path", PATHS[:3])
def test_each_request_is_priced_with_its_cached_tokens(tmp_path, path):
    script = [say(input_tokens=3000, cached_tokens=2000, output_tokens=100)]
    with ScriptedModel(script) as model, gateway_to(model, tmp_path, prices=PRICES) as session:
        for _ in range(2):
            session.ask(path)
    assert session.gateway.usage.cost_usd == 0.008


def test_an_unknown_price_or_count_gives_no_cost_and_never_zero(tmp_path):
    for prices, counted in ((None, True), (PRICES, False)):
        (folder := tmp_path / str(counted)).mkdir()
        with (
            ScriptedModel([say(reports_usage=counted)]) as model,
            gateway_to(model, folder, prices=prices) as session,
        ):
            session.ask(CHAT)
        assert session.gateway.usage.cost_usd is None
    assert session.gateway.usage.estimated_cost_usd > 0


def test_a_refused_request_costs_nothing(tmp_path):
    with ScriptedModel([fail(400)]) as model, gateway_to(model, tmp_path, prices=PRICES) as session:
        session.ask(CHAT)
    assert session.gateway.usage.cost_usd == 0


def test_a_right_patch_that_passes_its_budget_in_dollars_is_rejected(tiny, tmp_path, model):
    need("curl")
    agent = ("--agent", "command", "--command", f"{harness.TINY_FIX}\n{ASK * 3}")
    priced = ("--price", "input=$2", "--price", "output=10", "--max-cost", "0.0005")
    served = ("--model", model.name, "--model-url", model.url)
    replay("lock", tiny.path, *agent, *served, *priced, "--out", tmp_path / "c.toml", expect=0)
    result = replay("run", tmp_path / "c.toml", "--json", expect=1).json
    assert result["reasons"] == ["max_cost: the run reached $0.0006; its budget is $0.0005."]
    assert (result["usage"]["cost_usd"], len(model.inferences)) == (0.0006, 2)


def test_a_budget_in_dollars_is_refused_without_a_price(tiny, model):
    with pytest.raises(BadInput, match="--price input=D"):
        harness.lock(tiny, command="true", model=model.name, model_url=model.url, max_cost=1.0)
