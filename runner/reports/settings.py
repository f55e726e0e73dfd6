"""The pinned settings in which agents or tables differ, in words and units."""

import os
from collections import defaultdict
from collections.abc import Mapping

from runner.attempt.agent_identity import agent_facts, named_differences
from runner.formats.contract import Contract
from runner.formats.prices import Tier
from runner.formats.text import counted, listed, one_line

_MAX_CHARACTERS = 200
_UNITS = {"context length": "tokens", "stall seconds": "s"}
_OPAQUE = {
    "model digest": "pinned weights",
    "model URL": "an address",
    "flags": "the runner's own flags",
    "prompt wrapper": "the runner's own wording",
}
_CONDITIONS = {
    "timeout_seconds": "time limit {} s",
    "max_requests": "at most {} requests",
    "max_tokens": "at most {} tokens",
    "max_tool_calls": "at most {} tool calls",
    "max_cost": "at most ${}",
    "memory_mb": "{} MiB of memory",
    "disk_mb": "{} MiB of disk",
    "output_mb": "{} MiB of output",
    "patch_mb": "{} MiB of patch",
    "processes": "{} processes",
    "files": "{} files",
}


def settings_table(contracts: Mapping[str, Contract]) -> dict[str, dict[str, str]]:
    """For each setting in which the agents differ, its value in words by agent."""
    facts = {agent: agent_facts(contract) for agent, contract in contracts.items()}
    table = {}
    for setting in named_differences(list(facts.values())):
        values = {agent: each.get(setting) for agent, each in facts.items()}
        words = {agent: _in_words(setting, value, contracts[agent]) for agent, value in values.items()}
        table[one_line(setting)] = _told_apart(words, values)
    return table


def condition_words(name: str, value: str) -> str:
    """One of the conditions under which a table's runs were made."""
    if name == "require_evidence":
        return "a claim required" if value == "True" else "no claim required"
    if name not in _CONDITIONS:
        return f"{name.replace('_', ' ')} {value}"
    if value == "none":
        return f"no limit on {name.removeprefix('max_').replace('_', ' ')}"
    return _CONDITIONS[name].format(f"{int(value):,}" if value.isdecimal() else value)


def _told_apart(words: Mapping[str, str], values: Mapping[str, object]) -> dict[str, str]:
    """The words, numbered where different values would read the same."""
    variants: dict[str, list[object]] = defaultdict(list)
    for agent, text in words.items():
        if values[agent] not in variants[text]:
            variants[text].append(values[agent])
    return {
        agent: f"{text} (variant {variants[text].index(values[agent]) + 1})" if variants[text][1:] else text
        for agent, text in words.items()
    }


def _in_words(setting: str, value: object, contract: Contract) -> str:
    if value is None:
        return "none"
    text = one_line(_described(setting, value, contract))
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}..."


def _described(setting: str, value: object, contract: Contract) -> str:
    """A report is made to be shared, so of text that may hold a secret it gives only the size."""
    kind, _, name = setting.partition(" ")
    if kind == "file":
        if name not in contract.agent.files:
            return "hidden from the agent"
        data = contract.agent.files[name].data
        return f"{counted(len(data.splitlines()), 'line')}, {counted(len(data), 'byte')}"
    if kind == "program":
        versions = (pin.version for path, pin in contract.tools.items() if os.path.basename(path) == name)
        return next(versions, "") or "a program that gives no version"
    if kind == "variable":
        return f"a value of {counted(len(str(value)), 'character')}"
    if setting in ("command", "prompt"):
        return f"a {setting} of {counted(len(str(value).split()), 'word')}"
    if setting == "arguments":
        return counted(len(contract.agent.args), "argument")
    if setting == "interceptors":
        return ", ".join(map(str, contract.interceptors))
    if setting == "prices" and contract.model and contract.model.prices:
        return _prices(contract.model.prices.tiers)
    if setting in _UNITS:
        return f"{_plain(value)} {_UNITS[setting]}"
    return _OPAQUE.get(setting) or _plain(value)


def _prices(tiers: list[Tier]) -> str:
    rates = tiers[0].model_dump(exclude_none=True, exclude={"above", "when"})
    words = ", ".join(f"${rate:g} {kind.replace('_', ' ')}" for kind, rate in rates.items())
    further = f", and {counted(len(tiers) - 1, 'further tier')}" if tiers[1:] else ""
    return f"{words} per million tokens{further}"


def _plain(value: object) -> str:
    """A JSON value with no braces or quotes."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int | float):
        return f"{value:,}".removesuffix(".0")
    if isinstance(value, dict):
        return ", ".join(f"{key} {_plain(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list):
        return listed(list(map(_plain, value)), 10) or "none"
    return "none" if value is None else str(value)
