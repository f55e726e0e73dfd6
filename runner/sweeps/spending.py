"""Holds a sweep to its cap in dollars, request by request."""

from runner.evidence.spending import cap_reached, known_cost
from runner.formats.model import Usage
from runner.sweeps.progress import Summary


class Spending:
    """What the sealed runs have cost, and what the running attempts have so far."""

    def __init__(self, cap: float | None, summary: Summary) -> None:
        self.cap = cap
        self._summary = summary
        self._running: list[AttemptAccount] = []

    @property
    def total(self) -> float:
        return round((self._summary.cost_usd or 0) + sum(each.spent for each in self._running), 9)

    @property
    def is_at_cap(self) -> bool:
        return self.cap is not None and self.total >= self.cap

    def has_room_for(self, agent: str) -> bool:
        """Whether an attempt may start. Beside others it waits unless all are likely to end within the cap.

        What an attempt has spent is lost if the cap cuts it short, so near the cap they run one at a time.
        """
        if self.cap is None or not self._running:
            return not self.is_at_cap
        to_come = sum(max(0, self._usual_cost(each.agent) - each.spent) for each in self._running)
        return not self.is_at_cap and self.total + to_come + self._usual_cost(agent) <= self.cap

    def open_account(self, agent: str) -> "AttemptAccount":
        account = AttemptAccount(self, agent)
        self._running.append(account)
        return account

    def close_account(self, account: "AttemptAccount") -> None:
        self._running.remove(account)

    def _usual_cost(self, agent: str) -> float:
        counts = self._summary.agents[agent]
        return (counts.cost_usd or 0) / max(1, counts.accepted + counts.rejected + counts.stopped)


class AttemptAccount:
    def __init__(self, spending: Spending, agent: str) -> None:
        self.agent, self.spent = agent, 0.0
        self._spending = spending

    async def admit(self) -> None:
        cap = self._spending.cap
        if cap is not None and self._spending.total > cap:
            raise cap_reached()

    def record(self, usage: Usage) -> None:
        self.spent = known_cost(usage) or 0.0
