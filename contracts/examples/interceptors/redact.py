"""Keeps whatever looks like an access key from reaching the model: `--interceptor redact.py:Redact`."""

import re

from agent_hooks import Decision, Transform, Verdict

PATTERN = re.compile(r"AKIA[0-9A-Z]{16}")


def redacted(value):
    if isinstance(value, dict):
        return {key: redacted(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [redacted(inner) for inner in value]
    return PATTERN.sub("[redacted]", value) if isinstance(value, str) else value


class Redact:
    points = ("pre_model_call",)
    """It reads no answer, so answers stream to the agent as they come."""

    def intercept(self, context):
        messages = redacted(context["target"])
        if messages == context["target"]:
            return Verdict.allow()
        return Verdict(Decision.TRANSFORM, reason="access-key", transform=Transform("$target", messages))
