"""`--until-decided`: the sweep gains a task at a time, until its report says that one agent is better."""

import math
from dataclasses import dataclass

from anyio.to_thread import run_sync

from runner.comparison.agents import ranking_warnings
from runner.comparison.folder import ComparisonFolder
from runner.comparison.frontend import CompareFrontend
from runner.comparison.rows import Lineup
from runner.errors import BadInput
from runner.formats.report_options import ReportOptions
from runner.formats.sweep import CheckedPlan, Sweep, sweep_in
from runner.formats.sweep_options import SweepOptions
from runner.formats.task_options import MineOptions
from runner.host.waiting import unless_interrupted
from runner.reports.report import report
from runner.sweeps.dispatch import run_sweep
from runner.sweeps.progress import Summary
from runner.sweeps.session import Session

MINED_AT_ONCE = 5
"""Enough for commits to be frozen side by side, and for a doubtful task to give way to a better one."""


def most_tasks(folder: ComparisonFolder, lineup: Lineup, wanted: int) -> int:
    """How many tasks could bear on a decision. Refuses agents between which there can be none."""
    going_on = lineup.going_on()
    if apart := ranking_warnings(going_on):
        raise BadInput(f"--until-decided needs agents that are ranked together. {apart[0]}")
    if len(going_on) > 1:
        return wanted
    if all(row.goes_on or ranking_warnings(going_on | {row.entry.id: row.options}) for row in lineup.rows):
        raise BadInput("--until-decided needs two agents to decide between. Give another --agent.")
    return min(wanted, folder.begun_tasks())  # A retired row cannot gain tasks.


def with_most_tasks(plan: CheckedPlan, further: int) -> CheckedPlan:
    """The plan with a stand-in for each task that is yet to be mined, for the sake of its worst case."""
    slowest = max(plan.tasks, key=lambda task: task.test_timeout_seconds)
    stand_ins = [slowest.model_copy(update={"key": f"unmined-{number}"}) for number in range(further)]
    return plan.model_copy(update={"tasks": plan.tasks + stand_ins})


@dataclass(frozen=True)
class UntilDecided:
    folder: ComparisonFolder
    lineup: Lineup
    most: int
    mining: MineOptions
    options: SweepOptions
    frontend: CompareFrontend

    async def run(self, plan: CheckedPlan, session: Session) -> Summary:
        """Only the tasks that are about to run are sealed, so stopping leaves no attempt planned and unmade."""
        each_task = sum(not agent.retired for agent in plan.agents) * plan.attempts
        stride = math.ceil((self.options.jobs or 1) / each_task)
        count = await run_sync(self._finished_tasks, plan) or min(stride, self.most, len(plan.tasks))
        while True:
            summary = await self._run_first(count, plan, session)
            if summary.state != "done" or await self._is_decided(plan, summary, count):
                return summary
            if count >= len(plan.tasks) and not session.is_ending:
                await unless_interrupted(lambda: self._mine(stride), session.interrupt)
                plan = await self.lineup.checked_plan()
            # Tasks that the user added to the plan, or took out of it, do not count towards the most.
            last = len(plan.tasks) - max(0, len(self.folder.written.tasks) - self.most)
            if session.is_ending:
                summary.state = "interrupted"
            if session.is_ending or count >= last:
                return summary
            count = min(count + stride, last)

    async def _run_first(self, count: int, plan: CheckedPlan, session: Session) -> Summary:
        keys = {task.key for task in plan.tasks[:count]}
        sealed = await run_sync(sweep_in, self.folder.sweep)
        return await run_sweep(_narrowed(plan, keys, sealed), self.folder.sweep, self.options, session, keys)

    async def _is_decided(self, plan: CheckedPlan, summary: Summary, count: int) -> bool:
        if not summary.accepted + summary.rejected:
            return False
        decision = (await report([self.folder.sweep], ReportOptions())).decision
        self.frontend.show_standing(decision, count)
        counts = [summary.agents[agent.id] for agent in plan.agents if not agent.retired]
        return decision.status == "better" and all(each.accepted + each.rejected for each in counts)

    async def _mine(self, stride: int) -> None:
        folder = self.folder
        wanted = min(self.most, len(folder.written.tasks) + max(MINED_AT_ONCE, stride))
        await folder.mine_up_to(wanted, self.mining, self.frontend)
        await folder.read_history(self.mining)
        await run_sync(folder.save)

    def _finished_tasks(self, plan: CheckedPlan) -> int:
        """How many tasks, from the first on, every agent has had its last attempt at."""
        agents = [agent.id for agent in plan.agents if not agent.retired]
        sealed = self.folder.sealed
        cells = {(cell.task, cell.agent): cell for cell in sealed.cells} if sealed else {}
        for count, task in enumerate(plan.tasks):
            for agent in agents:
                cell = cells.get((task.key, agent))
                if cell is None or not cell.run_path(self.folder.sweep, plan.attempts).exists():
                    return count
        return len(plan.tasks)


def _narrowed(plan: CheckedPlan, keys: set[str], sealed: Sweep | None) -> CheckedPlan:
    """The plan in which each agent has only the given tasks, and those that it has in the sweep already."""
    has = (
        {agent.id: {task.key for task in sealed.tasks_of(agent)} for agent in sealed.agents} if sealed else {}
    )
    tasks = [task for task in plan.tasks if task.key in keys.union(*has.values())]
    agents = []
    for agent in plan.agents:
        own = [task.key for task in tasks if task.key in keys or task.key in has.get(agent.id, ())]
        has_all = agent.retired or len(own) == len(tasks)
        agents.append(agent if has_all else agent.model_copy(update={"tasks": own}))
    return plan.model_copy(update={"tasks": tasks, "agents": agents})
