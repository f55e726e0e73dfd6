"""The daemon's jobs and their events, stored in SQLite."""

import contextlib
import datetime
import json
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from runner.errors import BadInput
from runner.formats.job import Job, JobState

_VERSION = 1
_PAGE = 200
_SCHEMA = f"""
BEGIN;
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, state TEXT NOT NULL, source TEXT NOT NULL, out TEXT NOT NULL,
    submitted_at TEXT NOT NULL, idempotency_key TEXT UNIQUE, message TEXT, progress TEXT,
    submission TEXT NOT NULL, work TEXT NOT NULL);
CREATE INDEX by_state ON jobs (state);
CREATE TABLE events (seq INTEGER PRIMARY KEY, job INTEGER NOT NULL, body TEXT NOT NULL);
CREATE INDEX by_job ON events (job);
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_COLUMNS = ", ".join(name for name in Job.model_fields if name != "format")


class Queue:
    """Only the daemon that holds the home's lock opens it."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        self._database.row_factory = sqlite3.Row
        try:
            self._database.execute("PRAGMA journal_mode = WAL")
            version = self._database.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise BadInput(f"The queue {path} is damaged: {error}. Move it away, and submit again.") from None
        if version > _VERSION:
            raise BadInput(f"The queue {path} has format {version}; this release reads {_VERSION}.")
        if version == 0:
            self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add(self, *, kind: str, source: str, out: str, key: str | None, submission: str, work: str) -> Job:
        with self._writing(durable=True):
            cursor = self._database.execute(
                "INSERT INTO jobs VALUES (NULL, ?, 'queued', ?, ?, ?, ?, NULL, NULL, ?, ?)",
                (kind, source, out, _now(), key, submission, work),
            )
            assert cursor.lastrowid is not None
            self._append(cursor.lastrowid, {"event": "job-queued"})
        return self._select("id = ?", cursor.lastrowid)[0]

    def job(self, number: int) -> Job | None:
        return next(iter(self._select("id = ?", number)), None)

    def jobs(self, *states: JobState) -> list[Job]:
        """The jobs in the given states, or all of them, oldest first."""
        return self._select(f"state IN ({', '.join('?' * len(states))})" if states else "1", *states)

    def first_queued(self) -> Job | None:
        return next(iter(self._select("id = (SELECT min(id) FROM jobs WHERE state = 'queued')")), None)

    def with_key(self, key: str) -> Job | None:
        return next(iter(self._select("idempotency_key = ?", key)), None)

    def submission(self, job: Job) -> str:
        return str(
            self._database.execute("SELECT submission FROM jobs WHERE id = ?", (job.id,)).fetchone()[0]
        )

    def work(self, job: Job) -> str:
        return str(self._database.execute("SELECT work FROM jobs WHERE id = ?", (job.id,)).fetchone()[0])

    def move(self, job: Job, state: JobState, message: str | None = None) -> None:
        with self._writing(durable=True):
            self._database.execute(
                "UPDATE jobs SET state = ?, message = ? WHERE id = ?", (state, message, job.id)
            )
            self._append(job.id, {"event": f"job-{state}", "message": message})

    def record(self, job: Job, event: Mapping[str, Any], progress: str | None = None) -> None:
        """Store an event. A power cut may lose the last few, but the ledger and the run folders say what ran."""
        with self._writing(durable=False):
            self._append(job.id, event)
            if progress:
                self._database.execute("UPDATE jobs SET progress = ? WHERE id = ?", (progress, job.id))

    def events(self, job: int | None, after: int) -> list[dict[str, Any]]:
        """The next page of a job's events."""
        condition, values = ("job = ? AND", (job,)) if job else ("", ())
        rows = self._database.execute(
            f"SELECT * FROM events WHERE {condition} seq > ? ORDER BY seq LIMIT {_PAGE}", (*values, after)
        )
        return [{"seq": row["seq"], "job": row["job"], **json.loads(row["body"])} for row in rows]

    @contextlib.contextmanager
    def _writing(self, *, durable: bool) -> Iterator[None]:
        self._database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        with self._database:
            yield

    def _append(self, job: int, event: Mapping[str, Any]) -> None:
        body = json.dumps({"timestamp": _now(), **event})
        self._database.execute("INSERT INTO events VALUES (NULL, ?, ?)", (job, body))

    def _select(self, condition: str, *values: object) -> list[Job]:
        rows = self._database.execute(f"SELECT {_COLUMNS} FROM jobs WHERE {condition} ORDER BY id", values)
        return [Job(**dict(row) | {"progress": json.loads(row["progress"] or "null")}) for row in rows]


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
