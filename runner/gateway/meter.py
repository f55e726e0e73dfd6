"""Adds up what a run used, and says which budgets that passes."""

from runner.formats.model import Budgets, Usage
from runner.gateway.context import BYTES_PER_TOKEN, estimated_tokens
from runner.gateway.upstream import Exchange


class Meter:
    """`usage` holds only counts that the server reported. The token budget also bears estimates."""

    def __init__(self, budgets: Budgets) -> None:
        self.usage = Usage()
        self.passed: dict[str, str] = {}
        self.unreported = 0
        self._budgets = budgets
        self._tokens = 0
        self._open: list[Exchange] = []

    def may_open(self) -> bool:
        limit = self._budgets.max_requests
        if self.usage.requests >= limit:
            self.passed["max_requests"] = f"the agent made more than its {limit:,} model requests"
        return not self.passed

    def open(self, exchange: Exchange) -> None:
        self.usage.requests += 1
        self._open.append(exchange)

    def close(self, exchange: Exchange) -> None:
        self._open = [other for other in self._open if other is not exchange]
        reply, usage = exchange.reply, self.usage
        usage.input_tokens += reply.input_tokens or 0
        usage.cached_tokens += reply.cached_tokens or 0
        usage.output_tokens += reply.output_tokens or 0
        usage.tool_calls += len(reply.calls)
        usage.context_overflows += exchange.overflowed
        self._tokens += (reply.input_tokens or 0) + (reply.output_tokens or 0)
        if exchange.accepted and (reply.input_tokens is None or reply.output_tokens is None):
            self.unreported += 1
            self._tokens += _unreported_tokens(exchange)
        self.check()

    def check(self) -> None:
        """Count the answers still arriving too, so that an endless one cannot outrun a budget."""
        replies = [exchange.reply for exchange in self._open]
        calls = self.usage.tool_calls + sum(len(reply.calls) for reply in replies)
        tokens = self._tokens + sum(
            reply.pieces if not reply.complete else (reply.input_tokens or 0) + (reply.output_tokens or 0)
            for reply in replies
        )
        for name, used, limit, unit in (
            ("max_tokens", tokens, self._budgets.max_tokens, "tokens"),
            ("max_tool_calls", calls, self._budgets.max_tool_calls, "tool calls"),
        ):
            if limit is not None and used > limit:
                self.passed[name] = f"the run reached {used:,} {unit}; its budget is {limit:,}"


def _unreported_tokens(exchange: Exchange) -> int:
    reply = exchange.reply
    tokens = estimated_tokens(exchange.request) if reply.input_tokens is None else 0
    if reply.output_tokens is None:
        tokens += max(reply.pieces, reply.characters // BYTES_PER_TOKEN)
    return tokens
