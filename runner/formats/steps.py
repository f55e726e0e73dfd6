"""The steps of `trajectory.json`, in words."""

import json

from runner.formats.lenient import Json, mapping, string


def call_words(call: Json) -> str:
    """A step's tool call, as its name and the values of its arguments."""
    values = mapping(call.get("arguments")).values()
    words = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values)
    return f"{string(call.get('function_name'))}: {' '.join(words)}"
