"""Adds up what a run used, and says which budgets that passes."""

from runner.formats.model import Budgets, Usage
from runner.formats.prices import Prices
from runner.gateway.context import BYTES_PER_TOKEN, estimated_tokens
from runner.gateway.upstream import Exchange
from runner.providers.prices import Tokens, cost_of


class Meter:
    """`usage` holds only counts that the server reported. The budgets also bear estimates."""

    def __init__(self, budgets: Budgets, prices: Prices | None) -> None:
        self.usage = Usage(cost_usd=0.0 if prices else None)
        self.passed: dict[str, str] = {}
        self.unreported = 0
        self.denied = 0
        """Requests that a mediator kept from the server. The budget bears them, or an agent could ask for ever."""
        self._budgets = budgets
        self._prices = prices
        self._tokens = 0
        self._cost = 0.0
        self._cost_of_retries = 0.0
        self._open: list[Exchange] = []

    def may_open(self) -> bool:
        limit = self._budgets.max_requests
        if self.usage.requests + self.denied >= limit:
            self.passed["max_requests"] = f"the agent made more than its {limit:,} model requests"
        return not self.passed

    def open(self, exchange: Exchange) -> None:
        self.usage.requests += 1
        self._open.append(exchange)

    def retry(self, failed: Exchange, again: Exchange) -> None:
        """A failed try may be billed for what the provider counted, but no budget of the agent's bears it."""
        self._open = [again if other is failed else other for other in self._open]
        self.usage.retries += 1
        self._cost_of_retries += self._price(failed, _reported(failed))

    def close(self, exchange: Exchange) -> None:
        self._open = [other for other in self._open if other is not exchange]
        reply, usage = exchange.reply, self.usage
        usage.input_tokens += reply.input_tokens or 0
        usage.cached_tokens += reply.cached_tokens or 0
        usage.cache_write_tokens += reply.cache_write_tokens
        usage.output_tokens += reply.output_tokens or 0
        usage.tool_calls += len(reply.calls)
        usage.context_overflows += exchange.overflowed
        tokens = _reported(exchange)
        if exchange.accepted and (reply.input_tokens is None or reply.output_tokens is None):
            self.unreported += 1
            tokens = _estimated(exchange)
        self._tokens += tokens.input + tokens.output
        self._cost += self._price(exchange, tokens)
        if self._prices:
            total = round(self._cost + self._cost_of_retries, 9)
            usage.cost_usd, usage.estimated_cost_usd = (None, total) if self.unreported else (total, None)
        self.check()

    def so_far(self) -> Usage:
        """A copy of the usage. While a request is in flight the cost is unknown, and its estimate leaves that out."""
        if not (self._prices and self._open):
            return self.usage.model_copy()
        spent = round(self._cost + self._cost_of_retries, 9)
        return self.usage.model_copy(update={"cost_usd": None, "estimated_cost_usd": spent})

    def check(self) -> None:
        """Count the answers still arriving too, so that an endless one cannot outrun a budget."""
        arriving = [(exchange, _so_far(exchange)) for exchange in self._open]
        calls = self.usage.tool_calls + sum(len(exchange.reply.calls) for exchange in self._open)
        tokens = self._tokens + sum(each.input + each.output for _, each in arriving)
        for name, used, limit, unit in (
            ("max_tokens", tokens, self._budgets.max_tokens, "tokens"),
            ("max_tool_calls", calls, self._budgets.max_tool_calls, "tool calls"),
        ):
            if limit is not None and used > limit:
                self.passed[name] = f"the run reached {used:,} {unit}; its budget is {limit:,}"
        if (most := self._budgets.max_cost) is not None:
            cost = round(self._cost + sum(self._price(*each) for each in arriving), 9)
            if cost > most:
                self.passed["max_cost"] = f"the run reached ${cost:g}; its budget is ${most:g}"

    def _price(self, exchange: Exchange, tokens: Tokens) -> float:
        return cost_of(self._prices, tokens, exchange.request.body) if self._prices else 0.0


def _reported(exchange: Exchange) -> Tokens:
    reply = exchange.reply
    return Tokens(
        reply.input_tokens or 0,
        reply.output_tokens or 0,
        reply.cached_tokens or 0,
        reply.cache_write_tokens,
        reply.cache_write_1h_tokens,
    )


def _so_far(exchange: Exchange) -> Tokens:
    return _reported(exchange) if exchange.reply.complete else Tokens(0, exchange.reply.pieces)


def _estimated(exchange: Exchange) -> Tokens:
    reply, tokens = exchange.reply, _reported(exchange)
    if reply.input_tokens is None:
        tokens = tokens._replace(input=estimated_tokens(exchange.request))
    if reply.output_tokens is None:
        tokens = tokens._replace(output=max(reply.pieces, reply.characters // BYTES_PER_TOKEN))
    return tokens
