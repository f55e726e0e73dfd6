"""Adds up what a run used, and says which budgets that passes."""

from runner.evidence.spending import Account
from runner.formats.model import Budgets, Usage
from runner.formats.prices import Prices
from runner.gateway.context import estimated_output, estimated_tokens
from runner.gateway.exchange import Exchange
from runner.gateway.policy import Refusal
from runner.providers.prices import BilledTokens, cost_of


class Meter:
    """`usage` holds only counts that the server reported. The budgets also bear estimates."""

    def __init__(self, budgets: Budgets, prices: Prices | None, account: Account | None = None) -> None:
        self.usage = Usage(cost_usd=0.0 if prices else None)
        self.budgets = budgets
        self.passed: dict[str, str] = {}
        self.denied = 0
        """Requests that a mediator kept from the server. The budget bears them, or an agent could ask for ever."""
        self._prices = prices
        self._account = account
        self._unreported = 0
        self._tokens = 0
        self._cost = 0.0
        self._cost_of_retries = 0.0
        self._open: list[Exchange] = []

    @property
    def exceeded(self) -> list[str]:
        return [f"{name}: {explanation}." for name, explanation in self.passed.items()]

    def refusal(self) -> Refusal:
        return Refusal(403, f"A budget is spent. {' '.join(self.exceeded)}")

    def may_open(self) -> bool:
        limit = self.budgets.max_requests
        if self.usage.requests + self.denied >= limit:
            self.passed["max_requests"] = f"the agent made more than its {limit:,} model requests"
        return not self.passed

    async def ask_account(self) -> None:
        """Return if the account allows another request, and otherwise raise its Stop."""
        if self._account:
            await self._account.admit()

    def open(self, exchange: Exchange) -> None:
        self.usage.requests += 1
        self._open.append(exchange)
        self._tell_account()

    def retry(self, failed: Exchange) -> None:
        """A failed try may be billed for what the provider counted, but no budget of the agent's bears it."""
        self.usage.retries += 1
        self._cost_of_retries += self._price(failed, _reported(failed))
        self._tell_account()

    def close(self, exchange: Exchange) -> None:
        self._open.remove(exchange)
        usage, tokens, counts = self.usage, _reported(exchange), exchange.reply.counts
        usage.input_tokens += tokens.input
        usage.cached_tokens += tokens.cache_read
        usage.cache_write_tokens += tokens.cache_write
        usage.output_tokens += tokens.output
        usage.tool_calls += len(exchange.reply.said.calls)
        if exchange.overflowed:
            usage.context_overflows += 1
        if exchange.was_cut:
            usage.cut_answers += 1
        if exchange.accepted and (counts.input is None or counts.output is None):
            self._unreported += 1
            tokens = _estimated(exchange)
        self._tokens += tokens.input + tokens.output
        self._cost += self._price(exchange, tokens)
        if self._prices:
            total = round(self._cost + self._cost_of_retries, 9)
            usage.cost_usd, usage.estimated_cost_usd = (None, total) if self._unreported else (total, None)
        self.check()
        self._tell_account()

    def so_far(self) -> Usage:
        """A copy of the usage. While a request is in flight the cost is unknown, and its estimate leaves that out."""
        if not (self._prices and self._open):
            return self.usage.model_copy()
        spent = round(self._cost + self._cost_of_retries, 9)
        return self.usage.model_copy(update={"cost_usd": None, "estimated_cost_usd": spent})

    def check(self) -> None:
        """Count the answers still arriving too, so that an endless one cannot outrun a budget."""
        budgets = self.budgets
        if budgets.max_tokens is not None:
            tokens = self._tokens + sum(each.input + each.output for each in map(_so_far, self._open))
            self._compare("max_tokens", tokens, budgets.max_tokens, "tokens")
        if budgets.max_tool_calls is not None:
            calls = self.usage.tool_calls + sum(len(each.reply.said.calls) for each in self._open)
            self._compare("max_tool_calls", calls, budgets.max_tool_calls, "tool calls")
        if budgets.max_cost is not None:
            cost = round(self._cost + sum(self._price(each, _so_far(each)) for each in self._open), 9)
            if cost > budgets.max_cost:
                self.passed["max_cost"] = f"the run reached ${cost:g}; its budget is ${budgets.max_cost:g}"

    def notes(self) -> list[str]:
        usage = self.usage
        counted = {
            "Requests sent again after the provider failed: {}; exchanges.jsonl has the errors.": usage.retries,
            "Requests that the gateway refused: {}; exchanges.jsonl has the reasons.": usage.refused,
            "Requests that overflowed the model's context: {}.": usage.context_overflows,
            "Answers that were cut for length: {}.": usage.cut_answers,
            "Answers with no token counts: {}; the usage lacks them.": self._unreported,
        }
        return [note.format(times) for note, times in counted.items() if times]

    def _compare(self, budget: str, used: int, limit: int, unit: str) -> None:
        if used > limit:
            self.passed[budget] = f"the run reached {used:,} {unit}; its budget is {limit:,}"

    def _tell_account(self) -> None:
        if self._account:
            self._account.record(self.so_far())

    def _price(self, exchange: Exchange, tokens: BilledTokens) -> float:
        return cost_of(self._prices, tokens, exchange.request.body) if self._prices else 0.0


def _reported(exchange: Exchange) -> BilledTokens:
    counts = exchange.reply.counts
    return BilledTokens(
        counts.input or 0, counts.output or 0, counts.cached or 0, counts.cache_write, counts.cache_write_1h
    )


def _so_far(exchange: Exchange) -> BilledTokens:
    return _reported(exchange) if exchange.reply.complete else BilledTokens(0, exchange.reply.pieces)


def _estimated(exchange: Exchange) -> BilledTokens:
    counts, tokens = exchange.reply.counts, _reported(exchange)
    if counts.input is None:
        tokens = tokens._replace(input=estimated_tokens(exchange.request))
    if counts.output is None:
        tokens = tokens._replace(output=estimated_output(exchange.reply))
    return tokens
