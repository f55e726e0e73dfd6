"""The contracts that a sweep gains when its plan grows."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from runner.attempt.agent_identity import agent_facts, named_differences
from runner.attempt.locking import lock_contracts, read_contract
from runner.errors import BadInput
from runner.evidence.journal import scratch_journal
from runner.formats.contract import Contract, LockOptions
from runner.formats.loading import dump_toml
from runner.formats.sweep import PlannedAgent, Sweep
from runner.host.waiting import in_thread
from runner.tasks.folder import Task

Locked = dict[tuple[str, str], Contract]
"""By task key and agent id."""


def latest_contracts(folder: Path, sweep: Sweep) -> Locked:
    """For each agent on each task, the contract of its last attempts."""
    return {(cell.task, cell.agent): read_contract(cell.contract_path(folder)) for cell in sweep.cells}


def further_attempts(latest: Locked, attempts: int) -> Locked:
    """The same contracts, for the attempts after their last and up to `attempts`."""
    return {
        key: contract.model_copy(update={"first_attempt": contract.attempts + 1, "attempts": attempts})
        for key, contract in latest.items()
        if contract.attempts < attempts
    }


async def lock_agent(agent: PlannedAgent, tasks: Sequence[Task], earlier: Contract | None) -> list[Contract]:
    """An agent's contract for each task. Given one of its earlier contracts, refuses an agent that has changed."""
    if not tasks:
        return []
    if earlier is None:
        return await lock_contracts(tasks, agent.options, label=agent.id, prompt=agent.prompt)
    locked = await lock_as_pinned(agent, tasks, earlier)
    if changed := changes_since(earlier, locked[0]):
        raise BadInput(
            f"It has changed since the sweep was sealed, in {', '.join(changed)}, so its results on new tasks "
            "could not be added to the others. Restore it; or give it `retired = true` in the plan, and add "
            "it again under a new id."
        )
    return [_with_kept_pins(contract, earlier) for contract in locked]


async def lock_as_pinned(agent: PlannedAgent, tasks: Sequence[Task], earlier: Contract) -> list[Contract]:
    """Contracts with the files that an earlier one holds, and with the programs and the model as they are now."""
    async with in_thread(scratch_journal()) as journal:
        options = await run_sync(_with_pinned_files, agent.options, earlier, journal.work)
        return await lock_contracts(tasks, options, label=agent.id, prompt=agent.prompt)


def changes_since(earlier: Contract, new: Contract) -> list[str]:
    """The names of what makes the agent of a new contract another than that of an earlier one."""
    return named_differences([agent_facts(earlier), agent_facts(_with_kept_pins(new, earlier))])


def _with_kept_pins(new: Contract, earlier: Contract) -> Contract:
    """A later price list, or a later release's defaults, must not make it another agent."""
    if not (new.model and earlier.model):
        return new
    kept = {name: getattr(earlier.model, name) for name in ("prices", "retries", "default_parameters")}
    return new.model_copy(update={"model": new.model.model_copy(update=kept)})


def _with_pinned_files(options: LockOptions, contract: Contract, folder: Path) -> LockOptions:
    """The options, naming copies of the files that a contract holds: the originals may have been edited since."""
    numbers = itertools.count()

    def copy(name: str, data: bytes, mode: int = 0o644) -> str:
        path = folder / str(next(numbers)) / name
        path.parent.mkdir()
        path.write_bytes(data)
        path.chmod(mode)
        return str(path)

    files = dict.fromkeys(contract.agent.hidden, "")
    for place, file in contract.agent.files.items():
        files[place] = copy("file", file.data, 0o755 if file.executable else 0o644)
    interceptors = [
        f"{copy(Path(pin.file).name, pin.code.encode())}:{pin.name}" for pin in contract.interceptors
    ]
    pinned: dict[str, object] = {"files": files, "interceptors": interceptors}
    for role, profile in contract.profiles:
        if getattr(options, f"{role}_profile"):
            pinned[f"{role}_profile"] = copy("profile.toml", dump_toml(profile))
    return options.model_copy(update=pinned)
