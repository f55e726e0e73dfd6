"""Sees whether each placed instruction file, skill and MCP server reaches the model, and whether it is used."""

import re
from collections.abc import Mapping, Sequence

from runner.formats.contract import PlacedFile
from runner.formats.result import ConfigurationUse
from runner.gateway.exchange import Exchange
from runner.gateway.placed_items import PlacedItem, bare_words, placed_items
from runner.gateway.wires.forms import ToolCall

_LISTED_TOOL = re.compile(r'(?m)^mcp__[\w-]+$|^- "mcp__[\w-]+"')
"""How Claude Code and Qwen Code list the tools that they load on demand."""
_BRIDGED_TOOL = re.compile(r'"name":\s*"(mcp__[\w-]+)"')
"""Qwen Code calls those through another tool."""
_SCRIPTED_TOOL = re.compile(r"\bmcp__\w+(?=\()")
"""An agent may offer one tool that runs code, in which the others are functions."""


class ConfigurationWatch:
    def __init__(self, files: Mapping[str, PlacedFile]) -> None:
        self.items = placed_items(files)
        self._seen: set[int] = set()
        self._was_asked = False

    @property
    def uses(self) -> list[ConfigurationUse]:
        """What was seen of each item. Empty if the model was asked nothing."""
        return [item.use for item in self.items] if self._was_asked else []

    def add(self, exchange: Exchange) -> None:
        self._was_asked = True
        if not (waiting := [item for item in self.items if not item.use.reached or item.use.used is False]):
            return
        wire, body = exchange.request.wire, exchange.request.body
        tools, calls = wire.tools(body), exchange.reply.said.calls
        descriptions = self._unseen([tool.description for tool in tools])
        texts = self._unseen([turn.text for turn in wire.turns(body) if turn.role != "assistant"])
        offered = [f"{tool.namespace} {tool.name}" for tool in tools]
        offered += _LISTED_TOOL.findall("\n".join(texts)) + _SCRIPTED_TOOL.findall("\n".join(descriptions))
        called = [f"{call.namespace} {call.name}" for call in calls]
        for call in calls:
            called += _SCRIPTED_TOOL.findall(call.arguments) + _BRIDGED_TOOL.findall(call.arguments)
        sent = {text: bare_words(text) for text in [*texts, *descriptions]}
        for item in waiting:
            use = item.use
            has_text = any(_holds_most(words, item.lines) for words in sent.values())
            if use.kind == "instruction-file":
                use.reached |= has_text
            elif use.kind == "skill":
                use.used = has_text if item.lines else _names_skill(calls, use.name)
                use.reached |= use.used or _lists_skill(sent, item)
            else:
                use.reached |= self._has_tool_of(item, offered)
                use.used = use.reached and self._has_tool_of(item, called)

    def _unseen(self, texts: Sequence[str]) -> list[str]:
        """The texts that no earlier request held. Agents send the whole conversation each time."""
        new = [text for text in texts if hash(text) not in self._seen]
        self._seen.update(map(hash, new))
        return new

    def _has_tool_of(self, server: PlacedItem, names: Sequence[str]) -> bool:
        """Whether one of these is a tool of a server, and not of another whose name starts with this one's."""
        longer = tuple(
            item.tool_prefix for item in self.items if len(item.tool_prefix) > len(server.tool_prefix)
        )
        return any(
            words.startswith(server.tool_prefix)
            and words != server.tool_prefix
            and not words.startswith(longer)
            for words in map(bare_words, names)
        )


def _holds_most(words: str, lines: Sequence[str]) -> bool:
    return 2 * sum(len(line) for line in lines if line in words) > sum(map(len, lines))


def _lists_skill(sent: Mapping[str, str], skill: PlacedItem) -> bool:
    name = re.escape(skill.use.name)
    entry = re.compile(rf"(?m)^- {name}(:|$)|<name>\s*{name}\s*</name>|/{name}/SKILL\.md")
    return any(
        entry.search(text) or (skill.description and skill.description in words)
        for text, words in sent.items()
    )


def _names_skill(calls: Sequence[ToolCall], name: str) -> bool:
    return any(name in call.arguments and "skill" in (call.name + call.arguments).lower() for call in calls)
