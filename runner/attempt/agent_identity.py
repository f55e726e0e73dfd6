"""Which runs are the same agent, the same task and the same conditions, and what to call each."""

import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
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
        same_named[name].append(agent_facts(agents[key]))
    notes = [
        f"{len(facts)} agents are called {name}. "
        f"They differ in {', '.join(named_differences(facts) or ['label'])}, and are kept apart."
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
    return digest_of(agent_facts(contract))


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


def agent_facts(contract: Contract) -> dict[str, object]:
    """All that a contract pins of an agent and its model, whatever the task and the machine."""
    agent, model = contract.agent, contract.model
    facts: dict[str, object] = {
        **agent.model_dump(include={"name", "command", "label", "prompt"}),
        **{f"option {name}": value for name, value in agent.options.items()},
        **{f"file {place}": "hidden" for place in agent.hidden},
        **{f"file {place}": digest_of(file)[:12] for place, file in agent.files.items()},
        "arguments": agent.args or None,
        **{f"variable {name}": value for name, value in agent.env.items()},
        **_tool_facts(contract),
        "interceptors": [f"{each} ({digest_of(each)[:12]})" for each in contract.interceptors] or None,
        "flags": digest_of(agent.flags)[:12] if agent.flags else None,
        "prompt wrapper": contract.wrapper and contract.wrapper.wording[:12],
    }
    if model:
        facts |= {
            "model": model.name,
            "model digest": model.digest,
            "provider": model.provider,
            # A digest names the weights wherever they are served.
            "model URL": None if model.digest else model.url,
            "headers": model.headers or None,
            "server version": model.server_version or model.api_version,
            "parameters": {**model.default_parameters, **model.parameters} or None,
            "context length": model.context_length,
            "stall seconds": model.stall_seconds,
            "retries": f"{model.retries} within {model.retry_seconds} s" if model.retries else None,
            "prices": model.prices
            and [tier.model_dump(exclude_defaults=True) for tier in model.prices.tiers],
        }
    return facts


def named_differences(facts: Sequence[Mapping[str, object]]) -> list[str]:
    """What differs between agents, less their labels, and less flags that follow from another difference."""
    names = [name for name in differing(facts) if name != "label"]
    explained = any(name in ("name", "context length") or name.startswith("option ") for name in names)
    return [name for name in names if name != "flags" or not explained]


def agent_programs(contract: Contract) -> set[str]:
    """The programs that are the agent's, and not the task's or the runner's."""
    agent = contract.agent
    own = {*agent.tools, *(AGENTS[agent.name].tools if agent.name in AGENTS else ())}
    if not agent.flags:
        # An older contract does not say which were given with --tool.
        words = re.findall(r"[\w.+-]+", agent.command or "")
        own |= {name for name in contract.tools if os.sep in name or name in words}
    return own


def _tool_facts(contract: Contract) -> dict[str, str]:
    own = agent_programs(contract)
    return {
        f"program {os.path.basename(name)}": f"{pin.version} ({pin.sha256[:12]})"
        for name, pin in contract.tools.items()
        if name in own
    }


def _usual_name(contract: Contract) -> str:
    model = f" on {contract.model.name}" if contract.model else ""
    behind = (
        f" behind {', '.join(each.name for each in contract.interceptors)}" if contract.interceptors else ""
    )
    return one_line(contract.agent.label or contract.agent.name + model + behind)


def _marked(names: dict[str, str]) -> dict[str, str]:
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else f"{name} ({key[:8]})" for key, name in names.items()}
