"""Replay tasks from Git history against a sandboxed coding agent, and seal the verdict.

The names here are the public API. They load on first use, so that the command starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

from runner.errors import BadInput, Refused, ReplayError, Stop

if TYPE_CHECKING:
    from runner import aio
    from runner.api import (
        audit,
        calibrate,
        check,
        compare,
        edit,
        freeze,
        lock,
        mine,
        report,
        rerun,
        run,
        score,
        sweep,
    )
    from runner.attempt.supervisor import Run
    from runner.evidence.seal import Finding
    from runner.formats.contract import Contract
    from runner.tasks.folder import Task
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'runner' has no attribute {name!r}")
        module = importlib.import_module("runner.aio" if name == "aio" or name[0].isupper() else "runner.api")
        return module if name == "aio" else getattr(module, name)


__all__ = [
    "BadInput",
    "Contract",
    "Finding",
    "Refused",
    "ReplayError",
    "Run",
    "Stop",
    "Task",
    "aio",
    "audit",
    "calibrate",
    "check",
    "compare",
    "edit",
    "freeze",
    "lock",
    "mine",
    "report",
    "rerun",
    "run",
    "score",
    "sweep",
]
