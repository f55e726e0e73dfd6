"""The ledger: every model run that was invoked here, and so which attempts are spent."""

import contextlib
import sqlite3
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from pydantic import ValidationError

from runner.errors import BadInput, Stop
from runner.formats.base import Record
from runner.formats.loading import printable
from runner.formats.result import Authority, EarlierRun, LedgerRecord, Outcome
from runner.host.files import is_disk_full
from runner.host.folders import state_dir

_LISTED_RUNS = 6
"""How many earlier runs a result names. It counts the rest, so that it does not grow with each attempt."""
_VERSION = 1
_SCHEMA = (
    "CREATE TABLE ledger (id TEXT NOT NULL)",
    """CREATE TABLE runs (
        run_id TEXT PRIMARY KEY, contract_digest TEXT NOT NULL, attempt INTEGER NOT NULL,
        authority TEXT NOT NULL, task_digest TEXT NOT NULL, model TEXT NOT NULL,
        started_at TEXT NOT NULL, out TEXT NOT NULL, outcome TEXT)""",
    "CREATE UNIQUE INDEX spent ON runs (contract_digest, attempt) WHERE authority = 'authoritative'",
    "CREATE INDEX tries ON runs (task_digest, model)",
    f"PRAGMA user_version = {_VERSION}",
)


class Entry(Record):
    run_id: str
    contract_digest: str
    attempt: int
    authority: Authority
    task_digest: str
    model: str
    started_at: str
    out: str
    outcome: Outcome | None = None
    """None while it runs."""


class Claims(Protocol):
    """What an attempt needs of a ledger, here or on a coordinator. Both calls may block."""

    def claim(self, entry: Entry) -> LedgerRecord:
        """Record the run, or raise Stop if its attempt is spent."""

    def finish(self, run_id: str, outcome: Outcome) -> None: ...


class Ledger:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or state_dir() / "ledger.sqlite"

    @property
    def id(self) -> str:
        with self._transaction() as database:
            return _ledger_id(database)

    def claim(self, entry: Entry) -> LedgerRecord:
        with self._transaction() as database:
            if entry.authority == "authoritative":
                for spent in _select(
                    database, "contract_digest = ? AND attempt = ?", entry.contract_digest, entry.attempt
                ):
                    if spent.authority == "authoritative":
                        raise consumed(spent)
            earlier = _select(database, "task_digest = ? AND model = ?", entry.task_digest, entry.model)
            names = ", ".join(f":{name}" for name in Entry.model_fields)
            database.execute(
                f"INSERT INTO runs VALUES ({names})", entry.model_dump() | {"out": printable(entry.out)}
            )
            runs = [
                EarlierRun(**each.model_dump(include=set(EarlierRun.model_fields)))
                for each in earlier[-_LISTED_RUNS:]
            ]
            return LedgerRecord(
                id=_ledger_id(database), earlier_runs=runs, unlisted_runs=len(earlier) - len(runs)
            )

    def finish(self, run_id: str, outcome: Outcome) -> None:
        with self._transaction() as database:
            database.execute(
                "UPDATE runs SET outcome = ? WHERE run_id = ? AND outcome IS NULL", (outcome, run_id)
            )

    def spent(self, contract_digest: str) -> dict[int, Entry]:
        """The authoritative runs of a contract, by attempt number."""
        with self._transaction() as database:
            entries = _select(
                database, "contract_digest = ? AND authority = 'authoritative'", contract_digest
            )
        return {entry.attempt: entry for entry in entries}

    def entries(self) -> list[Entry]:
        with self._transaction() as database:
            return _select(database, "1")

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._opened() as database:
                yield database
        except (sqlite3.DatabaseError, ValidationError) as error:
            if is_disk_full(error):
                raise
            state = "cannot be used" if isinstance(error, sqlite3.OperationalError) else "is damaged"
            cause = "a row is malformed" if isinstance(error, ValidationError) else error
            raise BadInput(f"The ledger {self.path} {state}: {cause}. Restore it from a backup.") from None

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self.path, timeout=120, isolation_level=None)) as database:
            database.row_factory = sqlite3.Row
            database.execute("BEGIN IMMEDIATE")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > _VERSION:
                raise BadInput(f"The ledger {self.path} has format {version}; this release reads {_VERSION}.")
            if version == 0:
                for statement in _SCHEMA:
                    database.execute(statement)
                database.execute("INSERT INTO ledger VALUES (?)", (uuid.uuid4().hex,))
            yield database
            database.execute("COMMIT")


def consumed(spent: Entry) -> Stop:
    return Stop(
        "attempt-consumed",
        f"Attempt {spent.attempt} of this contract was spent at {spent.started_at} by the run in {spent.out}.",
        "Use another --attempt that the contract allows, or --explore for a run that is reported apart.",
    )


def _ledger_id(database: sqlite3.Connection) -> str:
    if (row := database.execute("SELECT id FROM ledger").fetchone()) is None:
        raise sqlite3.DatabaseError("it has lost its id")
    return str(row[0])


def _select(database: sqlite3.Connection, condition: str, *values: object) -> list[Entry]:
    rows = database.execute(f"SELECT * FROM runs WHERE {condition} ORDER BY rowid", values)
    return [Entry(**row) for row in rows]
