"""What `show` says of a run beyond its result: why tests failed, what changed, and what the agent said last."""

import contextlib
from pathlib import Path
from typing import Literal

from pydantic import Field

from runner.evidence.activity import Activity
from runner.evidence.runs import CONTRACT, EVENTS, PATCH, read_result
from runner.formats.base import Record, Stored
from runner.formats.contract import Contract
from runner.formats.lenient import parsed
from runner.formats.loading import load_toml, printable
from runner.formats.result import RunResult
from runner.host.output import log_end
from runner.reports.diffs import file_diffs
from runner.reports.failures import failure_messages
from runner.reports.steps import clip, last_words, read_steps

_MAX_MESSAGES = 100
_MAX_MESSAGE = 600
_MAX_WORDS = 1500


class FailingTest(Record):
    suite: str
    test: str
    message: str


class ChangedFile(Record):
    path: str
    added: int
    removed: int
    summary: str


class RunAccount(Record):
    changed_files: list[ChangedFile]
    last_words: str
    """The model's last message, or else the end of what the agent printed."""


class SealedRun(RunResult, RunAccount):
    failing_tests: list[FailingTest] = Field(default_factory=list)
    """The first of each suite."""
    test_output: str = ""
    """The end of a failing suite's output, where its report gave no message."""


class LiveRun(Stored, RunAccount):
    live: Literal[True] = True
    task: str
    agent: str
    model: str | None
    activity: Activity
    seconds_left: float | None
    """Of the agent's time, while it runs."""


def inspect_sealed(folder: Path) -> SealedRun:
    account = _account(folder, last_words(read_steps(folder)))
    run = SealedRun(**dict(read_result(folder)), **dict(account))
    for suite in ("visible", "hidden"):
        log, failing = folder / "tests" / suite, run.gates[suite].failing[:_MAX_MESSAGES]
        said = failure_messages(log, failing)
        run.failing_tests += [
            FailingTest(suite=suite, test=test, message=clip(said.get(test, ""), _MAX_MESSAGE))
            for test in failing
        ]
        if run.gates[suite].status == "fail" and not said:
            run.test_output = run.test_output or log_end(log, _MAX_WORDS)
    return run


def inspect_live(folder: Path) -> LiveRun:
    contract, activity = load_toml(Contract, folder / CONTRACT), Activity()
    with contextlib.suppress(FileNotFoundError), (folder / EVENTS).open("rb") as events:
        for line in events:
            with contextlib.suppress(KeyError, TypeError, ValueError):  # The folder may be damaged.
                activity.hear(parsed(line))
    return LiveRun(
        **dict(_account(folder, last_words(read_steps(folder)) or activity.last_message)),
        task=contract.task.name,
        agent=contract.agent.label or contract.agent.name,
        model=contract.model.name if contract.model else None,
        activity=activity,
        seconds_left=activity.seconds_left(),
    )


def _account(folder: Path, said: str) -> RunAccount:
    diffs = file_diffs((folder / PATCH).read_bytes()) if (folder / PATCH).is_file() else []
    return RunAccount(
        changed_files=[
            ChangedFile(path=each.path or PATCH, added=each.added, removed=each.removed, summary=each.summary)
            for each in diffs
        ],
        last_words=printable(clip(said, _MAX_WORDS)) or log_end(folder / "agent", _MAX_WORDS // 2),
    )
