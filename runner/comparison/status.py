"""How a comparison stands, for `show`."""

from pathlib import Path

from anyio.to_thread import run_sync

from runner.formats.base import Stored
from runner.formats.comparison import PLAN, REPORT, SWEEP, WRITTEN, Written
from runner.formats.loading import load_json, load_toml
from runner.formats.plan import Plan, PlanAgent
from runner.formats.report_options import ReportOptions
from runner.formats.sweep import sweep_in
from runner.reports.model import Decision
from runner.reports.report import report
from runner.sweeps.commands import sealed_runs


class AgentStatus(PlanAgent):
    accepted: int = 0
    rejected: int = 0
    stopped: int = 0


class ComparisonStatus(Stored):
    path: str
    repository: str
    tasks: list[str]
    """As the plan names them."""
    agents: list[AgentStatus]
    planned: int
    """The attempts that the sweep has been given. None has until it is dispatched."""
    sealed: int
    cost_usd: float | None = None
    decision: Decision | None = None
    html: str | None = None


async def comparison_status(folder: Path) -> ComparisonStatus:
    written, sweep = load_json(Written, folder / WRITTEN), await run_sync(sweep_in, folder / SWEEP)
    plan = load_toml(Plan, folder / PLAN) if (folder / PLAN).exists() else None
    agents = {entry.id: AgentStatus(**entry.model_dump()) for entry in plan.agents} if plan else {}
    status = ComparisonStatus(
        path=str(folder),
        repository=written.repository,
        tasks=plan.tasks if plan else [],
        agents=list(agents.values()),
        planned=sweep.planned if sweep else 0,
        sealed=await run_sync(sealed_runs, folder / SWEEP),
        html=str(folder / REPORT) if (folder / REPORT).exists() else None,
    )
    if status.sealed:
        found = await report([folder / SWEEP], ReportOptions())
        status.decision, status.cost_usd = found.decision, found.cost_usd
        for run in (run for group in found.groups for run in group.runs if run.agent in agents):
            setattr(agents[run.agent], run.outcome, getattr(agents[run.agent], run.outcome) + 1)
    return status
