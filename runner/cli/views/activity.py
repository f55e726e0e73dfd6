"""One line that says what an attempt is doing."""

import datetime
import time
from collections.abc import Mapping
from typing import Any

from rich.text import Text

from runner.evidence.activity import STAGE_SUMMARIES, Activity
from runner.formats.model import Usage
from runner.formats.text import counted, dollars, one_line

_LOGGED_SECONDS = 30


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


def usage_words(usage: Usage) -> list[str]:
    """The requests, tokens and cost in words, or nothing before the first request."""
    if not usage.requests:
        return []
    words = [counted(usage.requests, "request"), counted(usage.input_tokens + usage.output_tokens, "token")]
    if usage.cost_usd is not None:
        words.append(dollars(usage.cost_usd))
    elif usage.estimated_cost_usd is not None:
        words.append(f"about {dollars(usage.estimated_cost_usd)}")
    return words


def activity_words(activity: Activity) -> str:
    figures = usage_words(activity.usage)
    doing = STAGE_SUMMARIES.get(activity.stage, "")
    if (left := activity.seconds_left()) is not None:
        figures.append(f"{clock(left)} left")
        latest = activity.last_call or activity.last_message or doing
        doing = "waiting for the model" if activity.waiting else latest
    lead = f"{', '.join(figures)}: " if figures else ""
    return one_line(f"{activity.stage:<10} {lead}{' '.join(doing.split())}")


class ActivityLine:
    """Rich draws it afresh at each refresh, so the time left runs down between events."""

    def __init__(self, prefix: str = "") -> None:
        self.activity = Activity()
        self._prefix = one_line(prefix)
        self._logged_at: float | None = None

    def hear(self, event: Mapping[str, Any]) -> bool:
        """Whether a log, which cannot be redrawn, should now get the line."""
        self.activity.hear(event)
        recent = self._logged_at is not None and time.monotonic() < self._logged_at + _LOGGED_SECONDS
        if event["event"] != "agent-progress" or recent or not self.activity.deadline:
            return False
        self._logged_at = time.monotonic()
        return True

    def __str__(self) -> str:
        return self._prefix + activity_words(self.activity)

    def __rich__(self) -> Text:
        return Text(str(self), no_wrap=True, overflow="ellipsis")
