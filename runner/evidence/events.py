"""`events.jsonl`: what happened in a run, as it happened."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import structlog
from structlog.typing import EventDict, WrappedLogger

Observer = Callable[[Mapping[str, Any]], None]
"""Hears each event: `event`, `run_id`, `timestamp`, and the event's own keys."""


class _Appender:
    def __init__(self, path: Path) -> None:
        self._path = path

    def info(self, line: str) -> None:
        # A full disk is reported by the stage that meets it; the log must not get in the way of that.
        with contextlib.suppress(OSError), self._path.open("a") as file:
            file.write(line + "\n")


def event_log(path: Path, run_id: str, observer: Observer | None) -> structlog.BoundLogger:
    def notify(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
        if observer:
            observer(event)
        return event

    processors = [structlog.processors.TimeStamper(fmt="iso"), notify, structlog.processors.JSONRenderer()]
    return structlog.BoundLogger(_Appender(path), processors, {"run_id": run_id})  # type: ignore[arg-type]
