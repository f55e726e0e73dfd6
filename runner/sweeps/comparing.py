"""`compare`: from a repository to a plan, by the use cases of `mine` and `sweep`, and then to a report."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from anyio.to_thread import run_sync

from runner.attempt.use_cases import check, lock
from runner.errors import BadInput, Refused, Stop
from runner.formats.base import Stored, digest_of
from runner.formats.comparison import PLAN, REPORT, SWEEP, TASKS, TEMPLATES, WRITTEN, Written
from runner.formats.contract import LockOptions
from runner.formats.loading import dump_json, dump_toml, load_json, load_toml, validate
from runner.formats.mining import MINED, Mined
from runner.formats.plan import Plan, PlanAgent
from runner.formats.report_options import ReportOptions
from runner.formats.sweep import CheckedPlan, Sweep, is_sweep, read_sweep
from runner.formats.task_options import MineOptions
from runner.formats.text import counted
from runner.freezing.bundled import DEFAULT_TASK
from runner.git.history import open_history
from runner.host.files import require_new, write_atomic
from runner.host.waiting import Progress, in_thread, no_progress
from runner.providers.pinning import prices_of
from runner.reports.model import Report
from runner.reports.writing import report
from runner.sweeps.costs import require_known_prices
from runner.sweeps.lineup import is_built_in, ranking_warnings, read_agents, with_conditions_of
from runner.sweeps.plans import PlanLimits, model_url, read_plan, read_template
from runner.sweeps.progress import Summary
from runner.sweeps.use_cases import Preview, SweepOptions, preview_sweep

DEFAULT_TASKS = 10
Miner = Callable[[Path, MineOptions], Awaitable[Mined]]
"""Mines the repository into a folder."""


@dataclass(frozen=True)
class CompareOptions:
    agents: Sequence[str]
    """Each is `NAME`, `NAME=MODEL` or a template's path."""
    shared: Mapping[str, Any]
    """Keys of a template, for `lineup.read_agents`."""
    selection: MineOptions
    """With no `limit`, as many tasks as before, or else the default."""
    attempts: int | None
    sweep: SweepOptions


class Compared(Stored):
    out: str
    plan: Preview
    warnings: list[str]
    summary: Summary | None = None
    """None until it is dispatched."""
    html: str | None = None
    report: Report | None = None


async def plan_comparison(
    repository: Path, out: Path, options: CompareOptions, miner: Miner, progress: Progress = no_progress
) -> tuple[CheckedPlan, Compared]:
    """Check the agents, mine what is lacking, and write the templates and the plan. No attempt is spent."""
    async with in_thread(open_history(repository)) as history:
        written = await run_sync(_read_folder, out, history.root, history.name)
    sealed = await run_sync(read_sweep, out / SWEEP) if is_sweep(out / SWEEP) else None
    if sealed and options.attempts and options.attempts < sealed.attempts:
        raise BadInput(f"{out} has begun with --attempts {sealed.attempts}, which can only be raised.")
    earlier = load_toml(Plan, out / PLAN) if (out / PLAN).exists() else None
    given = await run_sync(read_agents, options.agents, options.shared)
    entries = _entries(given, earlier, written, sealed)
    agents, fresh = await run_sync(_templates, out, options, given, entries, written, sealed)
    wanted = options.selection.limit or written.wanted_tasks or DEFAULT_TASKS
    sizes = {"attempts": options.attempts} if options.attempts else {}
    draft = {**(earlier.model_dump() if earlier else {}), **sizes, "agents": entries, "tasks": [TASKS]}
    plan = validate(Plan, draft, "The options")
    if options.sweep.max_cost is not None:
        prices = {name: await run_sync(prices_of, each) for name, each in agents.items() if model_url(each)}
        require_known_prices(prices, options.sweep.max_cost)
    warnings = ranking_warnings(agents)
    begun = {agent.id for agent in sealed.agents} if sealed else set()
    for name in (name for name in agents if name not in begun or wanted != written.wanted_tasks):
        progress(f"Checking {name}")
        warnings += await _check(name, agents[name], plan.attempts)

    out.mkdir(parents=True, exist_ok=True)
    write_atomic(out / WRITTEN, dump_json(written))
    if earlier is None:
        written.tasks = []
    plan.tasks = earlier.tasks if earlier else []
    if len(written.tasks) < wanted:
        mined = await miner(out / TASKS, options.selection.to(MineOptions, limit=wanted))
        new = [path for path in _kept(mined) if path not in written.tasks][: wanted - len(written.tasks)]
        plan.tasks, written.tasks = list(dict.fromkeys(plan.tasks + new)), written.tasks + new
    elif not sealed:
        plan.tasks = [path for path in plan.tasks if path not in written.tasks[wanted:]]
        written.tasks = written.tasks[:wanted]
    if not plan.tasks:
        raise Refused("no-tasks", f"No commit gave a task. {out / TASKS / MINED} has the reason for each.")
    if len(written.tasks) != wanted:
        why = "the history has no more" if len(written.tasks) < wanted else "the sweep has begun with them"
        warnings.append(f"The plan has {counted(len(plan.tasks), 'task')}, not {wanted:,}: {why}.")
    written.wanted_tasks = wanted
    written.agents |= {name: digest_of(each) for name, each in given.items()}
    await run_sync(_write, out, {name: agents[name] for name in fresh}, plan, earlier, written)

    checked = await read_plan(out / PLAN, PlanLimits(out / TEMPLATES, len(plan.agents), max_tasks=10**6))
    preview = await preview_sweep(checked, out / SWEEP, options.sweep)
    return checked, Compared(out=str(out), plan=preview, warnings=warnings)


async def report_comparison(compared: Compared, summary: Summary) -> Compared:
    """Write the page, however the sweep ended, if it has any run."""
    out, compared.summary = Path(compared.out), summary
    if summary.accepted + summary.rejected + summary.stopped:
        compared.report = await report([out / SWEEP], ReportOptions(html=out / REPORT))
        compared.html = str(out / REPORT)
    return compared


def _read_folder(out: Path, root: Path, name: str) -> Written:
    if out.is_relative_to(root):
        raise BadInput(
            f"{out} lies inside the repository, where its hidden tests could be committed or read. "
            f"Name a folder outside {root}."
        )
    if not (out / WRITTEN).exists():
        if not out.is_dir() or os.listdir(out):
            require_new(out)
        return Written(repository=name)
    written = load_json(Written, out / WRITTEN)
    if written.repository != name:
        raise BadInput(f"{out} holds a comparison on {written.repository}. Name another folder for {name}.")
    return written


def _entries(
    given: Mapping[str, LockOptions], earlier: Plan | None, written: Written, sealed: Sweep | None
) -> list[PlanAgent]:
    """The plan's agents: those that are given, those that have begun, and those that the user wrote in."""
    entries = (
        {
            agent.id: PlanAgent(**agent.model_dump(include=set(PlanAgent.model_fields)))
            for agent in sealed.agents
        }
        if sealed
        else {}
    )
    for agent in earlier.agents if earlier else ():
        if agent.id in entries or agent.id in given or agent.id not in written.agents:
            entries[agent.id] = agent
    known = set(map(str.casefold, entries))
    if clashing := [name for name in given if name not in entries and name.casefold() in known]:
        raise BadInput(
            f"The id {clashing[0]} differs only in case from one in the plan. Give it another name."
        )
    return [*entries.values(), *(PlanAgent(id=name, template=name) for name in given if name not in entries)]


def _templates(
    out: Path,
    options: CompareOptions,
    given: Mapping[str, LockOptions],
    entries: Sequence[PlanAgent],
    written: Written,
    sealed: Sweep | None,
) -> tuple[dict[str, LockOptions], list[str]]:
    """Each agent's options, and the ids whose templates are to be written. Any other's file holds as it is."""
    files = {entry.id: out / TEMPLATES / f"{entry.template}.toml" for entry in entries}
    changed = [name for name in given if written.agents.get(name) not in (None, digest_of(given[name]))]
    for name in changed:
        if sealed and name in (agent.id for agent in sealed.agents):
            raise BadInput(
                f"{name} has begun in {out} with other options. Give those again to resume, give the new ones "
                "in a template of another name, or name a new --out."
            )
    fresh = [name for name in given if name in changed or not files[name].exists()]
    agents = {name: given[name] if name in fresh else read_template(path)[0] for name, path in files.items()}
    # Agents are ranked together only under equal budgets, and a built-in one has none of its own.
    built_in = {name for name, word in zip(given, options.agents, strict=True) if is_built_in(word)}
    if model := next(
        (each for name, each in agents.items() if name not in built_in or name not in fresh), None
    ):
        agents |= {name: with_conditions_of(agents[name], model) for name in built_in.intersection(fresh)}
    return agents, fresh


async def _check(name: str, options: LockOptions, attempts: int) -> list[str]:
    """`lock` and `check`, on a bundled task since there is no other yet. Returns the warnings."""
    try:
        if "attempts" in options.model_fields_set and attempts > options.attempts:
            raise BadInput(f"--attempts is {attempts}, and its template allows {options.attempts}.")
        found = await check(await lock(DEFAULT_TASK, options, None), 1, explore=True, task=None)
        if stop := found.stop:
            raise Stop(stop.code, stop.message, stop.fix)  # type: ignore[arg-type]
    except BadInput as error:
        raise BadInput(f"The agent {name}: {error}") from None
    except Stop as error:
        raise Stop(error.code, f"The agent {name}: {error.message}", error.fix) from None
    return [f"{name}: {warning}" for warning in found.warnings]


def _kept(mined: Mined) -> list[str]:
    return [f"{TASKS}/{commit.task}" for commit in mined.commits if commit.task]


def _write(
    out: Path, templates: Mapping[str, LockOptions], plan: Plan, earlier: Plan | None, written: Written
) -> None:
    (out / TEMPLATES).mkdir(exist_ok=True)
    for name, options in templates.items():
        given = options.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        keys = {key: value for key, value in given.items() if value not in ([], {})}
        write_atomic(out / TEMPLATES / f"{name}.toml", tomli_w.dumps({"format": 1, **keys}).encode())
    if plan != earlier:
        write_atomic(out / PLAN, dump_toml(plan))
    write_atomic(out / WRITTEN, dump_json(written))
