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

    replacement: int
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
        self._ledger = Ledger()
        self._spent: dict[tuple[str, int], dict[int, Entry]] = {}
        unmade = [
            self._count_made(PendingAttempt(0, attempt, place, cell))
            for place, cell in enumerate(plan.cells)
            for attempt in plan.attempts_of(cell)
        ]
        for pending in sorted(filter(None, unmade)):
            if pending.replacement:
                self.replace(pending._replace(replacement=pending.replacement - 1))
            else:
                self._queue(pending)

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

    def replace(self, stopped: PendingAttempt) -> None:
        """Queue a stopped attempt's replacement last, if the plan has one left."""
        if self.summary.replaced < self._sweep.plan.replacements:
            self.summary.add_replacement()
            self._queue(stopped._replace(replacement=stopped.replacement + 1))

    def _queue(self, pending: PendingAttempt) -> None:
        self._by_url.setdefault(self.url(pending.cell), deque()).append(pending)

    def _count_made(self, pending: PendingAttempt) -> PendingAttempt | None:
        """Count an attempt and its replacements. Returns the first of them that could be made and is not."""
        while (reply := self._made(pending)) is not None:
            if pending.replacement:
                self.summary.add_replacement()
            if reply.outcome is None:
                self.summary.spent_elsewhere += 1
                self.summary.remaining -= 1
            else:
                self.summary.add(pending.cell.agent, reply)
            if not reply.replaceable:
                return None
            pending = pending._replace(replacement=pending.replacement + 1)
        return pending

    def _made(self, pending: PendingAttempt) -> Reply | None:
        """How it ended, with no outcome if it was spent outside this folder. None if it is unspent."""
        cell, replacement = pending.cell, pending.replacement
        if (cell.name, replacement) not in self._spent:
            digest = self._sweep.contract(cell, replacement).digest
            self._spent[cell.name, replacement] = self._ledger.spent(digest) if self.url(cell) else {}
        entry = self._spent[cell.name, replacement].get(pending.attempt)
        out = cell.run_path(self._sweep.folder, pending.attempt, replacement)
        unfinished = entry is not None and entry.outcome is None and entry.out == str(out)
        if out.exists():
            result = read_result(out)
            if unfinished:
                self._ledger.finish(result.run_id, result.outcome)
            return Reply.of(result)
        if entry and unfinished:
            return Reply.of(self._seal_orphan(pending, entry))
        return Reply() if entry else None

    def _seal_orphan(self, pending: PendingAttempt, entry: Entry) -> RunResult:
        work = self._sweep.attempt(pending.cell, pending.attempt, pending.replacement)
        request = work.model_copy(update={"run_id": entry.run_id}).request()
        stop = Stop("interrupted", "The coordinator died during this run.", "A spent attempt stays spent.")
        # How far it got is unknown. Calling the stop late means that no agent can gain by it.
        return seal_lost(request, stop, "candidate", started=True, claim=LedgerRecord(id=self._ledger.id))
