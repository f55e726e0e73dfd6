"""Which runs are the same agent, the same task and the same conditions, and what to call each."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from runner.agents import AGENTS
from runner.formats.base import digest_of
from runner.formats.contract import Contract
from runner.formats.text import one_line


@dataclass(frozen=True)
class Names:
    agents: dict[str, str]
    """By `agent_key`."""
    tasks: dict[str, str]
    """By digest."""
    notes: list[str]

    def agent(self, contract: Contract) -> str:
        return self.agents[agent_key(contract)]


def name_all(contracts: Iterable[Contract]) -> Names:
    """Name each agent and task. Different ones with one name get a suffix, and a note that says how they differ."""
    agents: dict[str, Contract] = {}
    tasks: dict[str, str] = {}
    for contract in contracts:
        agents[agent_key(contract)] = contract
        tasks[contract.task.digest] = one_line(contract.task.name)
    usual = {key: _usual_name(contract) for key, contract in agents.items()}
    same_named = defaultdict(list)
    for key, name in usual.items():
        same_named[name].append(_agent_facts(agents[key]))
    notes = [
        f"{len(facts)} agents are called {name}. They differ in {', '.join(differing(facts))}, and are kept apart."
        for name, facts in same_named.items()
        if len(facts) > 1
    ]
    notes += [
        f"{count} tasks are called {name}. Their digests differ, so they are never paired with each other."
        for name, count in Counter(tasks.values()).items()
        if count > 1
    ]
    return Names(_marked(usual), _marked(tasks), notes)


def agent_key(contract: Contract) -> str:
    return digest_of(_agent_facts(contract))


def conditions_of(contract: Contract, protocol: int) -> dict[str, str]:
    """What must be equal for two runs to be ranked together. `protocol` is the one that judged the run."""
    facts = {
        "protocol": protocol,
        **dict(contract.budgets),
        **dict(contract.limits),
        "require_evidence": contract.require_evidence,
        **{
            f"{role} profile": f"{profile.name} {digest_of(profile)[:8]}"
            for role, profile in contract.profiles
        },
    }
    return {name: "none" if value is None else one_line(str(value)) for name, value in facts.items()}


def differing(facts: Iterable[Mapping[str, object]]) -> list[str]:
    first, *others = facts
    names = dict.fromkeys(itertools.chain(first, *others))
    return [name for name in names if any(other.get(name) != first.get(name) for other in others)]


def _agent_facts(contract: Contract) -> dict[str, object]:
    agent, model = contract.agent, contract.model
    own_tools = AGENTS[agent.name].tools if agent.name in AGENTS else ()
    return {
        **agent.model_dump(exclude={"options"}),
        **{f"option {name}": value for name, value in agent.options.items()},
        "version": [contract.tools[name].version for name in own_tools if name in contract.tools],
        "model": model and model.name,
        "model digest": model and model.digest,
        "parameters": model and model.parameters,
        "context length": model and model.context_length,
    }


def _usual_name(contract: Contract) -> str:
    model = f" on {contract.model.name}" if contract.model else ""
    return one_line(contract.agent.label or contract.agent.name + model)


def _marked(names: dict[str, str]) -> dict[str, str]:
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else f"{name} ({key[:8]})" for key, name in names.items()}
