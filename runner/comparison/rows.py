"""The rows of a comparison. An agent that has changed since it began becomes a new row beside the old one.

The versions of the agent NAME have the ids NAME, NAME.v2, NAME.v3 and so on, and share the template NAME. The template
holds the current version. The others are retired, and the sweep's contracts are all that is left of them.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from anyio.to_thread import run_sync

from runner.attempt.locking import lack_of_context, lock_contracts
from runner.attempt.use_cases import check
from runner.comparison.agents import is_built_in, ranking_warnings, read_agents, with_conditions_of
from runner.comparison.folder import ComparisonFolder
from runner.comparison.frontend import CompareFrontend
from runner.errors import BadInput, ReplayError, Stop
from runner.evidence.runs import RESULT, read_result
from runner.formats.base import digest_of
from runner.formats.comparison import PLAN, TEMPLATES
from runner.formats.contract import Contract, LockOptions
from runner.formats.plan import MAX_NAME_BYTES, PlanAgent
from runner.formats.sweep import CheckedPlan, PlannedAgent, sweep_in
from runner.formats.sweep_options import CompareOptions, SharedAgentOptions
from runner.freezing.bundled import DEFAULT_TASK, open_task
from runner.sweeps.costs import require_known_prices
from runner.sweeps.extending import changes_since, latest_contracts, lock_as_pinned
from runner.sweeps.plans import PlanLimits, check_plan, read_template
from runner.tasks.folder import Task

_VERSION = re.compile(r"\.v\d+$")
_NO_LIMIT = 10**6


@dataclass
class Row:
    entry: PlanAgent
    """As the plan is to have it."""
    options: LockOptions
    contract: Contract | None = None
    """One on a bundled task, if it was locked just now."""
    is_pinned: bool = False
    """It goes on from its earlier contracts, whatever its template now says."""

    @property
    def goes_on(self) -> bool:
        return self.is_pinned or not self.entry.retired


@dataclass
class Lineup:
    rows: list[Row] = field(default_factory=list)
    templates: dict[str, LockOptions] = field(default_factory=dict)
    """Those that are to be written, by name."""
    warnings: list[str] = field(default_factory=list)

    async def checked_plan(self, folder: ComparisonFolder) -> CheckedPlan:
        """The folder's plan with its tasks and templates, in which a row that has begun is as the sweep has it."""
        sealed, plan = await run_sync(sweep_in, folder.sweep), folder.plan
        begun = {agent.id: agent for agent in folder.sealed.agents} if folder.sealed else {}
        pinned = {row.entry.id for row in self.rows if row.is_pinned}
        plan.agents = [
            each.model_copy(update={"retired": each.retired or each.id in pinned}) for each in plan.agents
        ]
        limits = PlanLimits(folder.path / TEMPLATES, _NO_LIMIT, _NO_LIMIT)
        checked = await check_plan(plan, folder.path / PLAN, limits, sealed)
        for agent in checked.agents:
            if agent.id in pinned:
                agent.retired, agent.tasks = False, None
                agent.options = agent.options.model_copy(update={"attempts": plan.attempts})
            elif earlier := begun.get(agent.id):
                agent.template, agent.template_digest = earlier.template, earlier.template_digest
        return checked


async def choose_rows(
    folder: ComparisonFolder,
    typed: Sequence[str],
    options: CompareOptions,
    grows: bool,
    frontend: CompareFrontend,
) -> Lineup:
    """Settle which row each agent is, and check those that have work to come. Nothing is written or spent.

    The folder's plan and record get the rows. If `grows`, the rows that have begun are to gain tasks.
    """
    chooser = _Chooser(folder, options, await open_task(DEFAULT_TASK), grows, frontend)
    await chooser.choose(typed)
    lineup, going_on = chooser.lineup, [row for row in chooser.lineup.rows if row.goes_on]
    if not going_on:
        raise BadInput(
            "Name an agent with --agent." if not lineup.rows else f"Every agent in {folder.path} is retired."
        )
    if options.max_cost is not None:
        pins = {row.entry.id: (chooser.contracts.get(row.entry.id) or row.contract) for row in going_on}
        require_known_prices({name: pin.model.prices for name, pin in pins.items() if pin and pin.model})
    for warning in ranking_warnings({row.entry.id: row.options for row in lineup.rows}):
        chooser.warn(warning)
    for row in going_on:
        if row.contract and (grows or row.entry.id not in chooser.begun):
            await chooser.rehearse(row.entry.id, row.contract)
    folder.agents = [row.entry for row in lineup.rows]
    folder.written.retired = [
        e.id for e in folder.agents if e.retired and e.id not in chooser.retired_by_user
    ]
    return lineup


class _Chooser:
    def __init__(
        self,
        folder: ComparisonFolder,
        options: CompareOptions,
        task: Task,
        grows: bool,
        frontend: CompareFrontend,
    ) -> None:
        self.lineup = Lineup()
        self.begun = {agent.id: agent for agent in folder.sealed.agents} if folder.sealed else {}
        self.contracts: dict[str, Contract] = {}
        """One of each row that has begun."""
        self.retired_by_user = {each.id for each in folder.agents if each.retired} - set(
            folder.written.retired
        )
        self._folder, self._options, self._task = folder, options, task
        self._grows, self._frontend = grows, frontend

    async def choose(self, typed: Sequence[str]) -> None:
        folder, written = self._folder, self._folder.written
        if folder.sealed:
            latest = await run_sync(latest_contracts, folder.sweep, folder.sealed)
            self.contracts = {agent: contract for (_, agent), contract in latest.items()}
        shared = self._options.to(SharedAgentOptions).given()
        given = await run_sync(read_agents, typed, shared) if typed else {}
        built_in = {name for name, word in zip(given, typed, strict=True) if is_built_in(word)}
        versions = self._versions(list(given))
        edited = {name for name in given if written.agents.get(name) not in (None, digest_of(given[name]))}
        fresh = {
            n: given[n]
            for n in given
            if n in edited or not folder.template(versions[n][-1].template).exists()
        }
        fresh |= await run_sync(self._with_conditions, fresh, built_in, versions)
        other_flags = written.options is not None and shared != {
            name: value for name, value in written.options.items() if name in SharedAgentOptions.model_fields
        }
        for name, entries in versions.items():
            earlier = [self.begun[entry.id] for entry in entries if entry.id in self.begun]
            current = next((entry for entry in reversed(entries) if not entry.retired), entries[-1])
            # An agent that the user wrote into the plan is never left off.
            is_named = name in given or not typed or name not in written.agents
            with _naming(name):
                if name not in given and current.id in self.retired_by_user:
                    self._add_rows(earlier, None)
                elif is_named:
                    may_change = name not in edited or not (other_flags or name in built_in)
                    self._add_rows(
                        earlier, await self._named_row(name, current, earlier, fresh.get(name), may_change)
                    )
                elif earlier:
                    self._add_rows(earlier, await self._left_off_row(earlier))
            if name in fresh:
                self.lineup.templates[current.template] = fresh[name]
        if self._options.until_decided:
            await self._revive_earlier_versions()
        written.agents |= {name: digest_of(each) for name, each in given.items()}

    def warn(self, warning: str) -> None:
        self.lineup.warnings.append(warning)
        self._frontend.warn(warning)

    async def rehearse(self, name: str, contract: Contract) -> None:
        with _naming(name):
            found = await check(contract, 1, explore=True, task=None)
            if stop := found.stop:
                raise Stop(stop.code, stop.message, stop.fix)  # type: ignore[arg-type]
            _require_context(contract)
        for warning in found.warnings:
            self.warn(f"{name}: {warning}")

    def _versions(self, given: Sequence[str]) -> dict[str, list[PlanAgent]]:
        """For each agent's name, the entries of its versions: those of the sweep, the plan and the command."""
        entries = {
            each.id: PlanAgent(**each.model_dump(include=set(PlanAgent.model_fields)))
            for each in self.begun.values()
        }
        entries |= {entry.id: entry for entry in self._folder.agents}
        versions: dict[str, list[PlanAgent]] = {}
        for entry in entries.values():
            first = entries.get(_VERSION.sub("", entry.id))
            versions.setdefault(
                first.id if first and first.template == entry.template else entry.id, []
            ).append(entry)
        for name in given:
            if name not in versions and name.casefold() in map(str.casefold, entries):
                raise BadInput(
                    f"The id {name} is taken in the plan, or differs only in case. Give it another name."
                )
            versions.setdefault(name, [PlanAgent(id=name, template=name)])
        return versions

    def _with_conditions(
        self, fresh: dict[str, LockOptions], built_in: set[str], versions: dict[str, list[PlanAgent]]
    ) -> dict[str, LockOptions]:
        """The built-in agents with the budgets of the first that has its own, so that they are ranked together."""
        takers = built_in.intersection(fresh)
        for name, entries in versions.items():
            if name in takers or not takers:
                continue
            if name in fresh:
                model = fresh[name]
            elif entries[-1].id in self.begun:
                model = self.begun[entries[-1].id].options
                model = LockOptions(**model.model_dump(exclude_defaults=True))
            else:
                model = read_template(self._folder.template(entries[-1].template))[0]
            return {taker: with_conditions_of(fresh[taker], model) for taker in takers}
        return {}

    async def _named_row(
        self,
        name: str,
        entry: PlanAgent,
        earlier: list[PlannedAgent],
        fresh: LockOptions | None,
        may_change: bool,
    ) -> Row:
        """The row of an agent as it is now: one that has begun if that is the same, and otherwise a new one."""
        if fresh:
            options, digest = fresh, None
        else:
            options, digest = await run_sync(read_template, self._folder.template(entry.template))
        if "attempts" in options.model_fields_set and self._folder.attempts > options.attempts:
            raise BadInput(
                f"--attempts is {self._folder.attempts}, and its template allows {options.attempts}."
            )
        self._frontend.step(f"Checking {name}")
        try:
            [contract] = await lock_contracts([self._task], options, label=name, prompt=entry.prompt)
        except ReplayError as error:
            begun = self.begun.get(entry.id)
            if self._grows or not begun or (begun.template_digest, begun.prompt) != (digest, entry.prompt):
                raise
            self.warn(f"{name} is taken to be unchanged, as it cannot be checked now. {error}")
            return Row(self._entry(entry, entry.id), options)
        changes = {agent.id: self._changes(agent, options, contract) for agent in earlier}
        if same := next((each for each, changed in changes.items() if not changed), None):
            return Row(self._entry(entry, same), options, contract)
        if not earlier:
            return Row(self._entry(entry, name), options, contract)
        if not may_change:
            raise BadInput(
                f"{name} has begun in {self._folder.path} with other options. Give those again to resume, give "
                "the new ones in a template, or name a new --out."
            )
        new, last = self._new_id(name), earlier[-1].id
        self.warn(
            f"{last} has changed in {', '.join(changes[last])}. It keeps its runs, and {new} is a new row."
        )
        return Row(self._entry(entry, new), options, contract)

    async def _left_off_row(self, earlier: list[PlannedAgent]) -> Row | None:
        """The row of an agent that has begun and is not named now. It goes on as it began, or not at all."""
        agent = next((each for each in reversed(earlier) if not each.retired), None)
        if agent is None:
            return None
        row = Row(
            PlanAgent(id=agent.id, template=agent.template, prompt=agent.prompt),
            agent.options,
            is_pinned=True,
        )
        with contextlib.suppress(BadInput):
            digest = (await run_sync(read_template, self._folder.template(agent.template)))[1]
            row.is_pinned = digest != agent.template_digest
        try:
            [row.contract] = await lock_as_pinned(agent, [self._task], self.contracts[agent.id])
        except ReplayError:
            if self._grows:
                raise
            return row
        if changed := changes_since(self.contracts[agent.id], row.contract):
            self.warn(
                f"{agent.id} has changed in {', '.join(changed)}, so it is retired. Name it to add the new version."
            )
            return None
        if row.is_pinned:
            self.warn(
                f"{agent.id} goes on as it began, though it has been edited. Name it to add the new version."
            )
        return row

    def _add_rows(self, earlier: list[PlannedAgent], current: Row | None) -> None:
        rows = {}
        for agent in earlier:
            entry = PlanAgent(id=agent.id, template=agent.template, prompt=agent.prompt, retired=True)
            rows[agent.id] = Row(entry, agent.options)
        if current:
            rows[current.entry.id] = current
        self.lineup.rows += rows.values()

    async def _revive_earlier_versions(self) -> None:
        """An agent can be shown better than an earlier version only if that gains tasks too, so let it if it can."""
        current = {row.entry.id: row.options for row in self.lineup.rows if row.goes_on}
        for row in self.lineup.rows:
            name = row.entry.id
            if row.goes_on or name in self.retired_by_user or ranking_warnings(current | {name: row.options}):
                continue
            if await run_sync(self._has_verdict, name):
                with contextlib.suppress(ReplayError):
                    [contract] = await lock_as_pinned(self.begun[name], [self._task], self.contracts[name])
                    row.is_pinned = not changes_since(self.contracts[name], contract)

    def _has_verdict(self, name: str) -> bool:
        sweep = self._folder.sealed
        assert sweep is not None
        runs = (
            cell.run_path(self._folder.sweep, cell.first_attempt)
            for cell in sweep.cells
            if cell.agent == name
        )
        return any((run / RESULT).exists() and not read_result(run).stop for run in runs)

    def _changes(self, agent: PlannedAgent, options: LockOptions, contract: Contract) -> list[str]:
        """The names of what keeps an agent as it is now from being a row that has begun."""
        earlier = self.contracts[agent.id]
        changed = changes_since(earlier, contract)
        changed += [
            key for key in ("prices", "retries") if getattr(options, key) != getattr(agent.options, key)
        ]
        changed += [
            key
            for key in ("budgets", "limits", "require_evidence")
            if getattr(contract, key) != getattr(earlier, key)
        ]
        for role, profile in contract.profiles:
            is_own = getattr(options, f"{role}_profile") or getattr(agent.options, f"{role}_profile")
            if is_own and profile != getattr(earlier.profiles, role):
                changed.append(f"{role} profile")
        return changed

    def _entry(self, entry: PlanAgent, name: str) -> PlanAgent:
        return entry.model_copy(update={"id": name, "retired": name in self.retired_by_user})

    def _new_id(self, name: str) -> str:
        taken = {each.casefold() for each in self.begun}
        new = next(
            each for number in itertools.count(2) if (each := f"{name}.v{number}").casefold() not in taken
        )
        if len(new.encode()) > MAX_NAME_BYTES:
            raise BadInput("It has changed, and its id is too long for a version. Give it a shorter name.")
        return new


def _require_context(contract: Contract) -> None:
    """Stop before mining if the context leaves the agent no room to work in, so that every attempt would be lost."""
    agent, model = contract.agent, contract.model
    if model and (stop := lack_of_context(model, agent.name, agent.options)):
        raise stop


@contextlib.contextmanager
def _naming(agent: str) -> Iterator[None]:
    """Say which agent an error is about."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"The agent {agent}: {error}") from None
    except Stop as error:
        raise Stop(error.code, f"The agent {agent}: {error.message}", error.fix) from None
