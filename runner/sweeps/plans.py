"""Reads a plan against the approved templates, and says what it would cost. Nothing here starts an agent."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync

from runner.agents import AGENTS
from runner.agents.configuration import locate_interceptor, read_files, read_interceptor
from runner.attempt.locking import GIVEN_PATCH, check_agent, check_options
from runner.errors import BadInput
from runner.formats.base import digest_of
from runner.formats.contract import LockOptions
from runner.formats.loading import load_toml, user_path
from runner.formats.model import DEFAULT_MODEL_URL
from runner.formats.plan import MAX_AGENTS, MAX_TASKS, Plan, PlanAgent, Template
from runner.formats.profile import Profile
from runner.formats.sweep import CheckedPlan, PlannedAgent, PlannedTask
from runner.freezing.bundled import bundled_names, open_task
from runner.host.folders import data_dir
from runner.providers import PROVIDERS, model_source
from runner.providers.pinning import provider_of
from runner.workers.pool import server_key

_SUITES = 2
"""Verification runs the visible tests and the hidden ones."""
_PROFILE_KEYS = ("candidate_profile", "verify_profile")


@dataclass(frozen=True)
class PlanLimits:
    """What the operator allows a plan."""

    templates: Path
    max_agents: int = MAX_AGENTS
    max_tasks: int = MAX_TASKS


async def read_plan(path: Path, limits: PlanLimits) -> CheckedPlan:
    plan, templates = load_toml(Plan, path), approved_templates(limits.templates)
    if faults := refusals(plan, set(templates), limits):
        raise BadInput(f"{path}: {'; '.join(faults[:8])}.")
    agents = [
        await run_sync(_agent, agent, templates[agent.template], plan.attempts) for agent in plan.agents
    ]
    tasks: dict[str, PlannedTask] = {}
    for index, name in enumerate(plan.tasks):
        try:
            task = await _task(name, path.parent)
            if task.digest in tasks:
                raise BadInput(f"It is the same task as `tasks[{list(tasks).index(task.digest)}]`.")
        except BadInput as error:
            raise BadInput(f"{path}: `tasks[{index}]`: {error}") from None
        tasks[task.digest] = task
    return CheckedPlan(
        attempts=plan.attempts, replacements=plan.replacements, tasks=list(tasks.values()), agents=agents
    )


def approved_templates(folder: Path) -> dict[str, Path]:
    """The templates by name. A plan's names are only looked up here, so it cannot name a file elsewhere."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder of templates.")
    return {path.stem: path for path in sorted(folder.glob("[!.]*.toml")) if path.is_file()}


def refusals(plan: Plan, approved: set[str], limits: PlanLimits) -> list[str]:
    faults = [
        f"`{field}` has {count} entries, and --max-{field} allows {limit}"
        for field, count, limit in (
            ("agents", len(plan.agents), limits.max_agents),
            ("tasks", len(plan.tasks), limits.max_tasks),
        )
        if count > limit
    ]
    seen: dict[str, int] = {}
    for index, agent in enumerate(plan.agents):
        # Ids become file names, and a Mac's disk ignores case.
        folded, where = agent.id.casefold(), f"agents[{index}]"
        if folded in (*AGENTS, GIVEN_PATCH):
            faults.append(f"`{where}.id`: {agent.id!r} is already registered, as a built-in agent's name")
        elif seen.setdefault(folded, index) != index:
            faults.append(f"`{where}.id`: {agent.id!r} repeats `agents[{seen[folded]}].id`")
        if agent.template not in approved:
            known = ", ".join(sorted(approved)) or "none"
            faults.append(f"`{where}.template`: {agent.template[:80]!r} is not approved (approved: {known})")
    return faults


def differences(sealed: CheckedPlan, now: CheckedPlan, *, but_growth: bool = False) -> list[str]:
    """The fields in which a plan has changed. Order, comments and the tasks' places do not count."""
    before = {agent.id: agent for agent in sealed.agents}
    sizes: dict[str, tuple[Any, Any]] = {
        "attempts": (sealed.attempts, now.attempts),
        "replacements": (sealed.replacements, now.replacements),
        "tasks": ({task.digest for task in sealed.tasks}, {task.digest for task in now.tasks}),
        "agents": (set(before), {agent.id for agent in now.agents}),
    }
    changed = [
        f"`{name}`" for name, (was, is_) in sizes.items() if not (was <= is_ if but_growth else was == is_)
    ]
    for index, agent in enumerate(now.agents):
        old = before.get(agent.id, agent)
        if (old.template, old.template_digest) != (agent.template, agent.template_digest):
            changed.append(f"`agents[{index}].template`")
        if old.prompt != agent.prompt:
            changed.append(f"`agents[{index}].prompt`")
    return changed


def model_url(options: LockOptions) -> str | None:
    if options.model or AGENTS[options.agent].model_use == "required":
        return options.model_url or DEFAULT_MODEL_URL
    return None


def worst_case_seconds(checked: CheckedPlan, jobs: int, per_server: int) -> int:
    """The time that the attempts take if each agent, its retries and each test run use their whole time."""
    tests = [_SUITES * task.test_timeout_seconds for task in checked.tasks]
    work: Counter[str | None] = Counter()
    for agent in checked.agents:
        one_round = sum(tests) + len(tests) * _agent_seconds(agent.options)
        work[server_key(model_url(agent.options))] += checked.attempts * one_round
    longest = max(tests) + max(_agent_seconds(agent.options) for agent in checked.agents)
    capped = (seconds / per_server for server, seconds in work.items() if server)
    return math.ceil(max(longest, work.total() / jobs, *capped)) + checked.replacements * longest


def _agent_seconds(options: LockOptions) -> int:
    retries = model_source(provider_of(options)).retries if options.retries is None else options.retries
    return options.timeout_seconds + (options.retry_seconds if retries else 0)


def _agent(agent: PlanAgent, path: Path, attempts: int) -> PlannedAgent:
    template = load_toml(Template, path)
    try:
        check_agent(template.agent, template.command, template.agent_options)
    except BadInput as error:
        raise BadInput(f"{path}: `agent`: {error}") from None
    if template.provider not in (None, *PROVIDERS):
        raise BadInput(f"{path}: `provider` must be one of {', '.join(PROVIDERS)}.")
    if template.pin_launcher:
        raise BadInput(f"{path}: `pin_launcher` cannot hold in a sweep, whose workers start each run.")
    if "attempts" in template.model_fields_set and attempts > template.attempts:
        raise BadInput(f"The plan's `attempts` is {attempts}, and {path} allows {template.attempts}.")
    options = LockOptions(**template.model_dump(exclude={"format"}))
    covered = [digest_of(options)]
    for key in (*_PROFILE_KEYS, "models_dir"):
        if typed := getattr(options, key):
            setattr(options, key, str(place := user_path(typed, path.parent)))
            covered += [digest_of(load_toml(Profile, place))] if key in _PROFILE_KEYS else []
    try:
        check_options(options)
        covered += [digest_of(read_files(options.files, path.parent))] if options.files else []
        covered += [digest_of(read_interceptor(typed, path.parent)) for typed in options.interceptors]
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    options.files = {
        place: typed and str(user_path(typed, path.parent)) for place, typed in options.files.items()
    }
    options.tool = [str(path.parent / name) if name.startswith(".") else name for name in options.tool]
    places = [locate_interceptor(typed, path.parent) for typed in options.interceptors]
    options.interceptors = [f"{file}:{name}" for file, name in places]
    options.attempts = attempts
    return PlannedAgent(**agent.model_dump(), options=options, template_digest=digest_of(covered))


async def _task(name: str, base: Path) -> PlannedTask:
    path = user_path(name, base)
    if not path.exists() and name in bundled_names():
        path = data_dir("fixtures") / name
    task = await open_task(path)
    spec = task.spec
    slug = re.sub(r"[^A-Za-z0-9]+", "-", spec.name)[:36].strip("-") or "task"
    return PlannedTask(
        key=f"{slug}-{spec.digest[:8]}",
        name=spec.name,
        path=str(task.path),
        digest=spec.digest,
        test_timeout_seconds=spec.tests.timeout_seconds,
        summary=spec.summary,
    )
