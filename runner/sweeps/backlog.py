"""What a sweep has left to do, worked out from its folder and the ledger."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from runner.attempt.recovery import seal_lost
from runner.errors import Stop
from runner.evidence.ledger import Entry, Ledger
from runner.evidence.runs import read_result
from runner.formats.result import LedgerRecord, RunResult
from runner.formats.sweep import Cell
from runner.sweeps.folder import OpenSweep
from runner.sweeps.progress import Counts, Summary
from runner.workers.requests import Reply


class PendingAttempt(NamedTuple):
    """An attempt to make. Sorting by round, then agent, keeps a cut sweep balanced and model swaps rare."""

    attempt: int
    place: int
    cell: Cell


class Backlog:
    def __init__(self, sweep: OpenSweep) -> None:
        """Reads every result so far, and seals any attempt that a dead coordinator had let a worker claim."""
        self._sweep = sweep
        plan = sweep.plan
        agents = {agent.id: Counts() for agent in plan.agents}
        self.summary = Summary(planned=plan.planned, remaining=plan.planned, agents=agents)
        self._by_url: dict[str | None, deque[PendingAttempt]] = {}
        waiting = [
            PendingAttempt(attempt, place, cell)
            for place, cell in enumerate(plan.cells)
            for attempt in self._unspent(cell)
        ]
        for pending in sorted(waiting):
            self._by_url.setdefault(self.url(pending.cell), deque()).append(pending)

    def url(self, cell: Cell) -> str | None:
        model = self._sweep.contracts[cell.name].model
        return model.url if model else None

    def pop(self, has_capacity: Callable[[str | None], bool]) -> PendingAttempt | None:
        """Take the first attempt whose model server has capacity."""
        ready = [waiting for url, waiting in self._by_url.items() if waiting and has_capacity(url)]
        return min(ready, key=lambda waiting: waiting[0]).popleft() if ready else None

    def put_back(self, pending: PendingAttempt) -> None:
        self._by_url[self.url(pending.cell)].appendleft(pending)

    def skip(self, task: str) -> None:
        for url, waiting in self._by_url.items():
            self._by_url[url] = kept = deque(pending for pending in waiting if pending.cell.task != task)
            self.summary.skipped += len(waiting) - len(kept)
            self.summary.remaining -= len(waiting) - len(kept)

    def _unspent(self, cell: Cell) -> list[int]:
        ledger, unspent = Ledger(), []
        spent = ledger.spent(cell.contract_digest) if self.url(cell) else {}
        for attempt in range(1, self._sweep.plan.attempts + 1):
            out, entry = cell.run_path(self._sweep.folder, attempt), spent.get(attempt)
            unfinished = entry is not None and entry.outcome is None and entry.out == str(out)
            if out.exists():
                result = read_result(out)
                if unfinished:
                    ledger.finish(result.run_id, result.outcome)
            elif entry and unfinished:
                result = self._seal_orphan(cell, entry, ledger)
            elif entry:
                self.summary.spent_elsewhere += 1
                self.summary.remaining -= 1
                continue
            else:
                unspent.append(attempt)
                continue
            self.summary.add(cell.agent, Reply.of(result))
        return unspent

    def _seal_orphan(self, cell: Cell, entry: Entry, ledger: Ledger) -> RunResult:
        work = self._sweep.attempt(cell, entry.attempt).model_copy(update={"run_id": entry.run_id})
        stop = Stop("interrupted", "The coordinator died during this run.", "A spent attempt stays spent.")
        # How far it got is unknown. Calling the stop late means that no agent can gain by it.
        return seal_lost(work.request(), stop, "candidate", started=True, claim=LedgerRecord(id=ledger.id))
