"""Records of work in progress. Each is locked while its process lives, so a free lock means a crash."""

import contextlib
import json
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from runner.errors import BadInput, Stage
from runner.formats.base import Stored
from runner.formats.loading import load_json
from runner.formats.result import RunResult
from runner.host.files import locked, remove, try_lock, write_atomic
from runner.host.folders import cache_dir, state_dir


class State(Stored):
    """What recovery needs to finish the work."""

    litter: list[str] = Field(default_factory=list)
    """Paths to remove, beyond the work folder."""
    out: str | None = None
    stage: Stage = "contract"
    result: RunResult | None = None


class Journal:
    def __init__(self, name: str, lock: int, state: State) -> None:
        self.state = state
        self.work = cache_dir("work") / name
        """A folder for this work alone."""
        self._record = state_dir("active") / name
        self._lock: int | None = lock

    @classmethod
    def begin(cls) -> "Journal":
        name = secrets.token_hex(4)
        with _records_lock():
            (state_dir("active") / name).mkdir()
            lock = try_lock(state_dir("active") / name / "lock")
        assert lock is not None
        journal = cls(name, lock, State())
        journal.work.mkdir(mode=0o700)
        return journal

    def save(self) -> None:
        """The standard encoder is used because it can spell a path that is not UTF-8."""
        write_atomic(self._record / "state.json", json.dumps(self.state.model_dump()).encode())

    def remove_later(self, paths: list[Path]) -> None:
        self.state.litter += map(str, paths)
        self.save()

    def remove_temporary(self) -> None:
        for path in (*self.state.litter, str(self.work)):
            remove(path)

    def finish(self) -> None:
        """The work is over and nothing of it remains."""
        with _records_lock():
            remove(self._record)
        self.release()

    def release(self) -> None:
        """Release the lock. If the record is still there, the next command recovers it."""
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


@contextlib.contextmanager
def scratch_journal() -> Iterator[Journal]:
    """For work that has no run folder: whatever it leaves is removed, by recovery if need be."""
    journal = Journal.begin()
    try:
        yield journal
    finally:
        try:
            journal.remove_temporary()
            journal.finish()
        finally:
            journal.release()


def abandoned() -> list[Journal]:
    """The journals whose process has died. The caller now holds their locks."""
    journals = []
    with _records_lock():
        for record in state_dir("active").iterdir():
            if record.is_dir() and (lock := try_lock(record / "lock")) is not None:
                try:
                    state = load_json(State, record / "state.json")
                except BadInput:
                    state = State()
                journals.append(Journal(record.name, lock, state))
    return journals


def _records_lock() -> contextlib.AbstractContextManager[None]:
    """Keeps a record from being inspected between its making and its locking."""
    return locked(state_dir() / "active.lock")
