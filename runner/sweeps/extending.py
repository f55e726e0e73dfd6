"""The contracts that a sweep gains when its plan grows."""

from pathlib import Path

from runner.attempt.locking import read_contract
from runner.attempt.naming import agent_facts, named_differences
from runner.errors import BadInput
from runner.formats.contract import Contract
from runner.formats.sweep import Sweep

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


def for_same_agent(new: Contract, earlier: Contract) -> Contract:
    """A new task's contract, with the pins that the agent has in the sweep. Refuses an agent that has changed."""
    if new.model and earlier.model:
        # A later price list, or a later release's defaults, must not make it another agent.
        kept = {name: getattr(earlier.model, name) for name in ("prices", "retries", "default_parameters")}
        new = new.model_copy(update={"model": new.model.model_copy(update=kept)})
    if not earlier.agent.flags:
        new = new.model_copy(update={"agent": earlier.agent, "wrapper": None})
    if changed := named_differences([agent_facts(earlier), agent_facts(new)]):
        raise BadInput(
            f"It has changed since the sweep was sealed, in {', '.join(changed)}, so its results on new tasks "
            "could not be added to the others. Restore it, or start a new sweep."
        )
    return new
