"""`mine.json`: what became of each commit so far."""

from typing import Literal

from pydantic import Field

from runner.formats.base import Record, Stored

MINED = "mine.json"


class MinedCommit(Record):
    commit: str
    subject: str
    status: Literal["kept", "refused"]
    task: str | None = None
    """The task's folder, relative to this file."""
    fail_to_pass: int = 0
    pass_to_pass: int = 0
    code: str | None = None
    message: str | None = None


class Mined(Stored):
    repository: str
    options: str
    """Digest of the options. A refusal stands only while they are the same."""
    commits: list[MinedCommit] = Field(default_factory=list)
