"""What an attempt is doing, worked out from its events: as they come, or from `events.jsonl`."""

import datetime
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from runner.formats.base import Record
from runner.formats.model import Usage

STAGE_SUMMARIES = {
    "contract": "protocol and attempt",
    "identity": "interpreter, tools and model",
    "inputs": "task, scorer and environment",
    "fixture": "a clean copy of the base",
    "probes": "containment",
    "candidate": "the agent's turn",
    "patch": "read from the files",
    "verify": "the five gates",
    "quality": "beyond the tests",
    "cleanup": "nothing remains",
}


class Activity(Record):
    stage: str = "contract"
    usage: Usage = Field(default_factory=Usage)
    last_call: str = ""
    last_message: str = ""
    waiting: bool = False
    """Whether the agent waits for the model."""
    deadline: datetime.datetime | None = None
    """When the agent's time would end with no credit. None unless it is running."""
    credit_seconds: float = 0
    """Lost to the provider's failures, and given back."""
    gates: dict[str, str] = Field(default_factory=dict)
    """The status of each that is decided."""

    def hear(self, event: Mapping[str, Any]) -> None:
        match event.get("event"):
            case "stage-started":
                self.stage = event["stage"]
            case "agent-started" if "timeout_seconds" in event:
                started = datetime.datetime.fromisoformat(event["timestamp"])
                self.deadline = started + datetime.timedelta(seconds=min(event["timeout_seconds"], 10**9))
            case "agent-progress":
                self.usage = Usage(**event["usage"])
                self.last_call, self.last_message = event["last_call"], event["last_message"]
                self.waiting, self.credit_seconds = event["waiting"], event["credit_seconds"]
            case "agent-ended":
                self.deadline, self.waiting = None, False
            case "gate":
                self.gates[event["gate"]] = event["status"]

    def seconds_left(self) -> float | None:
        if self.deadline is None:
            return None
        left = self.deadline - datetime.datetime.now(datetime.UTC)
        return max(0, round(left.total_seconds() + self.credit_seconds))
