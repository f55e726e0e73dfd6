"""Works through the queue in order. A plan has the workers to itself; contracts run side by side."""

import contextlib
import sqlite3
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import anyio

from runner.daemon.queue import Queue
from runner.daemon.submissions import PlanWork, read_submission
from runner.errors import BadInput
from runner.formats.base import digest_of
from runner.formats.job import LIVE, Job, JobRequest, JobState
from runner.formats.sweep_options import ServeOptions, SweepOptions
from runner.sweeps.dispatch import run_sweep
from runner.sweeps.progress import Summary
from runner.sweeps.session import Session
from runner.workers.pool import Pool, server_key
from runner.workers.requests import WorkReply, WorkRequest, fault_of, recovered_reply

_JobEnd = tuple[JobState, str | None]
_UNFINISHED: _JobEnd = ("queued", None)


class Conflict(BadInput):
    """The request is well formed, but the queue's state forbids it."""


class Service:
    def __init__(self, queue: Queue, pool: Pool, options: ServeOptions) -> None:
        self.queue, self.pool, self._options = queue, pool, options
        self._running: dict[int, tuple[Job, anyio.Event]] = {}
        self._submitting = anyio.Lock()
        self._changed = anyio.Event()
        self._over = False
        for job in queue.jobs("running", "cancelling"):
            state: JobState = "queued" if job.state == "running" else "cancelled"
            queue.move(job, state, "The daemon died while this job ran.")

    async def submit(self, submission: JobRequest) -> tuple[Job, bool]:
        """The job, and whether it is new."""
        key, digest = submission.idempotency_key, digest_of(submission)
        async with self._submitting:
            if key and (earlier := self.queue.with_key(key)):
                if self.queue.submission(earlier) != digest:
                    raise Conflict(f"`idempotency_key`: job {earlier.id} used it for another submission.")
                return earlier, False
            job_work, out = await read_submission(submission, self._options)
            if rival := next((job for job in self.queue.jobs(*LIVE) if job.out == str(out)), None):
                raise Conflict(f"`out`: job {rival.id} is {rival.state} for {out}.")
            job = self.queue.add(
                kind="plan" if submission.plan else "contract",
                source=submission.plan or submission.contract or "",
                out=str(out),
                key=key,
                submission=digest,
                work=job_work.model_dump_json(),
            )
        self._announce()
        return job, True

    async def cancel(self, job: Job) -> None:
        """Returns once the job's attempts are sealed. A job that has ended stays as it is."""
        if job.state == "queued":
            self._move(job, "cancelled")
        elif job.state == "running":
            self._move(job, "cancelling")
            self._running[job.id][1].set()
        while job.id in self._running:
            await self._changed.wait()

    async def events(self, job: int | None, after: int, follow: bool) -> AsyncIterator[list[dict[str, Any]]]:
        """Pages of events. Following ends with the job, or with the daemon."""
        while True:
            if page := self.queue.events(job, after):
                after = page[-1]["seq"]
                yield page
                await anyio.lowlevel.checkpoint()
                continue
            current = self.queue.job(job) if job else None
            if not follow or self._over or (current and current.state not in LIVE):
                return
            await self._changed.wait()

    async def run(self, interrupt: anyio.Event) -> None:
        """Run jobs until the pool drains. `interrupt` also ends the running attempts."""
        async with anyio.create_task_group() as group:
            while self._running or not self.pool.draining:
                if interrupt.is_set():
                    for _, halt in self._running.values():
                        halt.set()
                if (job := self.queue.first_queued()) and self._may_start(job):
                    self._running[job.id] = (job, anyio.Event())
                    self._move(job, "running")
                    group.start_soon(self._work_on, job)
                else:
                    await self.pool.changed()
        self._over = True
        self._announce()

    def _may_start(self, job: Job) -> bool:
        kinds = [each.kind for each, _ in self._running.values()]
        alongside = "plan" not in (job.kind, *kinds) and len(kinds) < len(self.pool.workers)
        return not self.pool.draining and (not kinds or alongside)

    async def _work_on(self, job: Job) -> None:
        halt = self._running[job.id][1]
        try:
            state, message = await (self._sweep if job.kind == "plan" else self._attempt)(job, halt)
        except Exception as error:  # One job's fault must not end the others.
            fault = fault_of(error).fault
            state, message = "failed", fault.message if fault else None
        del self._running[job.id]
        current = self.queue.job(job.id)
        self._move(job, "cancelled" if current and current.state == "cancelling" else state, message)

    async def _sweep(self, job: Job, halt: anyio.Event) -> _JobEnd:
        def listen(event: Mapping[str, Any], summary: Summary) -> None:
            self._record(job, event, summary.model_dump_json())

        work = PlanWork.model_validate_json(self.queue.work(job))
        options = work.to(SweepOptions, pause_after=self._options.pause_after)
        summary = await run_sweep(work, Path(job.out), options, Session(self.pool, halt, listen))
        if summary.cause:
            return "paused", summary.cause.message
        if summary.state != "done":
            return _UNFINISHED
        if summary.spent_elsewhere:
            return "done", f"Attempts spent outside this folder: {summary.spent_elsewhere:,}."
        return "done", None

    async def _attempt(self, job: Job, halt: anyio.Event) -> _JobEnd:
        work = WorkRequest.model_validate_json(self.queue.work(job))
        reply = await recovered_reply(work) or await self._on_a_worker(job, work, halt)
        if reply is None:
            return _UNFINISHED
        self._record(job, {"event": "run-ended", **reply.model_dump()}, reply.model_dump_json())
        return "done" if reply.outcome else "failed", reply.fault.message if reply.fault else None

    async def _on_a_worker(self, job: Job, work: WorkRequest, halt: anyio.Event) -> WorkReply | None:
        assert work.contract is not None
        server = server_key(work.contract.model.url if work.contract.model else None)
        while not halt.is_set() and not self.pool.draining:
            if self.pool.has_capacity(server) and (idle := self.pool.idle()):
                self.pool.take(idle[0], server)
                try:
                    return await idle[0].execute(work, halt, lambda event: self._record(job, event))
                finally:
                    self.pool.give_back(idle[0])
            await self.pool.changed()
        return None

    def _move(self, job: Job, state: JobState, message: str | None = None) -> None:
        self.queue.move(job, state, message)
        self._announce()

    def _record(self, job: Job, event: Mapping[str, Any], progress: str | None = None) -> None:
        # A full disk is reported by the attempts that meet it; the log must not abandon them.
        with contextlib.suppress(sqlite3.OperationalError):
            self.queue.record(job, event, progress)
        self._wake_followers()

    def _announce(self) -> None:
        self._wake_followers()
        self.pool.notify()

    def _wake_followers(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()
