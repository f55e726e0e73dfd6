"""The pinned settings in which the agents of one group differ."""

import json
from collections.abc import Mapping

from runner.attempt.naming import named_differences
from runner.formats.base import digest_of
from runner.formats.text import one_line

_MAX_CHARACTERS = 60
_MAY_HOLD_SECRETS = ("variable ", "command", "arguments", "prompt", "model URL")


def settings_table(facts: Mapping[str, Mapping[str, object]]) -> dict[str, dict[str, str]]:
    """From each agent's facts: for each setting that differs, what to show for each agent."""
    return {
        one_line(setting): {agent: _shown(setting, each.get(setting)) for agent, each in facts.items()}
        for setting in named_differences(list(facts.values()))
    }


def _shown(setting: str, value: object) -> str:
    """A report is made to be shared, so free text of the user's is given by its digest."""
    if value is None:
        return "none"
    text = one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    mark = f"digest {digest_of(value)[:8]}"
    if setting.startswith(_MAY_HOLD_SECRETS):
        return mark
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}... ({mark})"
