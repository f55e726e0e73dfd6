"""What a sweep has left to do, worked out from its folder and the ledger."""

import heapq
from collections.abc import Callable, Container
from typing import NamedTuple

from runner.attempt.recovery import seal_lost
from runner.errors import Stop
from runner.evidence.ledger import Entry, Ledger
from runner.evidence.runs import read_result
from runner.formats.result import LedgerRecord, RunResult
from runner.formats.sweep import Sweep, SweepCell, rejudged_path
from runner.sweeps.folder import OpenSweep
from runner.sweeps.progress import OutcomeCounts, Summary
from runner.workers.requests import WorkReply


class PendingAttempt(NamedTuple):
    """An attempt to make. Attempts sort in the order in which they are made."""

    delay: int
    """Above 0 for one of the plan's replacements, which wait for the planned attempts."""
    attempt: int
    task_place: int
    agent_place: int
    replacement: int
    cell: SweepCell

    @property
    def turn(self) -> tuple[int, int, int]:
        """What it shares with the other agents' attempts that it will be compared with."""
        return self.delay, self.attempt, self.task_place

    def successor(self, stopped: WorkReply) -> "PendingAttempt":
        """Its replacement. One that the cap cut short keeps its turn, since its partners have been paid for."""
        number = self.replacement + 1
        return self._replace(replacement=number, delay=0 if stopped.cut_short else number)


def planned_attempts(plan: Sweep) -> list[PendingAttempt]:
    """Every planned attempt, in order: round by round, and in a round task by task across the agents.

    A local server holds one model at a time, and is slow to load another. So agents on one model are neighbours,
    and each task begins with the agent that ended the last.
    """
    models = [(agent.options.model_url, agent.options.model) for agent in plan.agents]
    lineup = sorted(zip(map(models.index, models), plan.agents, strict=True), key=lambda each: each[0])
    agent_places = {agent.id: place for place, (_, agent) in enumerate(lineup)}
    task_places = {task.key: place for place, task in enumerate(plan.tasks)}
    attempts = []
    for cell in plan.cells:
        for number in plan.attempts_of(cell):
            task_place, agent_place = task_places[cell.task], agent_places[cell.agent]
            if ((number - 1) * len(plan.tasks) + task_place) % 2:
                agent_place = -agent_place
            attempts.append(PendingAttempt(0, number, task_place, agent_place, 0, cell))
    return sorted(attempts)


class Backlog:
    def __init__(self, sweep: OpenSweep, only: Container[str] | None = None) -> None:
        """Reads every result so far, and seals any attempt that a dead coordinator had let a worker claim.

        Given the keys of some tasks, it skips the attempts at the others.
        """
        self._sweep = sweep
        plan = sweep.plan
        agents = {agent.id: OutcomeCounts() for agent in plan.agents}
        self.summary = Summary(planned=plan.planned, remaining=plan.planned, agents=agents)
        self._by_url: dict[str | None, list[PendingAttempt]] = {}
        """A heap for each model server."""
        self._ledger = Ledger()
        self._spent: dict[tuple[str, int], dict[int, Entry]] = {}
        retired = {agent.id for agent in plan.agents if agent.retired}
        for pending in sorted(filter(None, map(self._count_made, planned_attempts(plan)))):
            if pending.cell.agent not in retired and (only is None or pending.cell.task in only):
                self._add(pending)
            elif not pending.replacement:
                self._count_skipped(1)

    def url(self, cell: SweepCell) -> str | None:
        model = self._sweep.contracts[cell.name].model
        return model.url if model else None

    def cells(self) -> list[SweepCell]:
        """Those that have an attempt waiting, in the plan's order."""
        names = {pending.cell.name for waiting in self._by_url.values() for pending in waiting}
        return [cell for cell in self._sweep.plan.cells if cell.name in names]

    def pop(self, may_start: Callable[[SweepCell], bool], *, in_step: bool) -> PendingAttempt | None:
        """Take the first attempt that may start. With `in_step`, no server goes on to a later turn than another's."""
        firsts = sorted(waiting[0] for waiting in self._by_url.values() if waiting)
        for pending in firsts:
            if in_step and pending.turn != firsts[0].turn:
                break
            if may_start(pending.cell):
                return heapq.heappop(self._by_url[self.url(pending.cell)])
        return None

    def put(self, pending: PendingAttempt) -> None:
        heapq.heappush(self._by_url.setdefault(self.url(pending.cell), []), pending)

    def skip(self, task: str) -> None:
        for url, waiting in self._by_url.items():
            self._by_url[url] = sorted(pending for pending in waiting if pending.cell.task != task)
            self._count_skipped(len(waiting) - len(self._by_url[url]))

    def end(self, pending: PendingAttempt, reply: WorkReply) -> None:
        """Count an attempt that was sealed, and queue its replacement if it is to have one."""
        self.summary.add(pending.cell.agent, reply)
        if reply.cut_short or reply.replaceable:
            self._add(pending.successor(reply))

    def _add(self, pending: PendingAttempt) -> None:
        if pending.delay and self.summary.replaced >= self._sweep.plan.replacements:
            return
        if pending.replacement:
            self.summary.add_replacement(for_cap=not pending.delay)
        self.put(pending)

    def _count_skipped(self, count: int) -> None:
        self.summary.skipped += count
        self.summary.remaining -= count

    def _count_made(self, pending: PendingAttempt) -> PendingAttempt | None:
        """Count an attempt and its replacements. Returns the first of them that could be made and is not."""
        while (reply := self._made(pending)) is not None:
            if pending.replacement:
                self.summary.add_replacement(for_cap=not pending.delay)
            if reply.outcome is None:
                self.summary.spent_elsewhere += 1
                self.summary.remaining -= 1
            else:
                self.summary.add(pending.cell.agent, reply)
            if not (reply.cut_short or reply.replaceable):
                return None
            pending = pending.successor(reply)
        return pending

    def _made(self, pending: PendingAttempt) -> WorkReply | None:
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
            return WorkReply.of(read_result(rejudged_path(out)) if rejudged_path(out).exists() else result)
        if entry and unfinished:
            return WorkReply.of(self._seal_orphan(pending, entry))
        return WorkReply() if entry else None

    def _seal_orphan(self, pending: PendingAttempt, entry: Entry) -> RunResult:
        work = self._sweep.attempt(pending.cell, pending.attempt, pending.replacement)
        request = work.model_copy(update={"run_id": entry.run_id}).request()
        stop = Stop("interrupted", "The coordinator died during this run.", "A spent attempt stays spent.")
        # How far it got is unknown. Calling the stop late means that no agent can gain by it.
        return seal_lost(request, stop, "candidate", started=True, claim=LedgerRecord(id=self._ledger.id))
