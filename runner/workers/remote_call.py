"""The coordinator's side of one request to a Dask worker. Everything here blocks, so it runs in a thread."""

import contextlib
import secrets
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from anyio import from_thread

from runner.attempt.recovery import seal_lost
from runner.errors import STAGES, BadInput, Stage, Stop
from runner.evidence.archives import pack, unpack
from runner.evidence.journal import scratch_journal
from runner.evidence.ledger import Entry, Ledger
from runner.evidence.runs import audit_run, read_result
from runner.evidence.seal import audit_seal
from runner.evidence.spending import Account, forget_usage, note_usage
from runner.formats.loading import load_json
from runner.formats.model import Usage
from runner.formats.result import LedgerRecord
from runner.formats.sweep import STATUS_FILE, TaskCalibration
from runner.host.files import partial_name, require_new
from runner.workers import cluster_worker
from runner.workers.requests import WorkReply, WorkRequest, refusal_of

_FIRST_POLL_SECONDS, _POLL_SECONDS = 0.01, 0.25


class WorkerLost(Exception):
    """The worker has left the cluster, or has restarted."""


class RemoteCall:
    def __init__(
        self,
        client: Any,
        address: str,
        work: WorkRequest,
        interrupted: Callable[[], bool],
        account: Account | None,
    ) -> None:
        self.worker_lost = False
        self._client, self._address, self._work, self._interrupted = client, address, work, interrupted
        self._account = account
        self._asked = self._granted = self._agent_started = False
        self._record: LedgerRecord | None = None
        self._stage: Stage = "contract"

    def run(self) -> WorkReply:
        try:
            if self._work.kind == "prepare":
                self._ship_task()
            reply, archive = self._perform()
            if archive is not None or self._granted:
                reply = self._receive(reply, archive)
        except Exception as error:  # Dask raises whatever the worker, the scheduler or the network did.
            self.worker_lost = isinstance(error, WorkerLost)
            return self._lost(str(error).rstrip(".") or type(error).__name__)
        if self._record and reply.outcome:
            Ledger().finish(self._work.run_id, reply.outcome)
        return reply

    def _lost(self, cause: str) -> WorkReply:
        message = f"{self._address} gave no result: {cause}."
        if not self._granted:
            return WorkReply.failure("worker-lost", message)
        stop = Stop("worker-lost", message, "See that worker's log. A spent attempt stays spent.")
        request = self._work.request()
        return WorkReply.of(
            seal_lost(request, stop, self._stage, started=self._agent_started, claim=self._record)
        )

    def _ship_task(self) -> None:
        digest = self._work.task_digest
        if self._call(cluster_worker.holds_task, digest):
            return
        with scratch_journal() as journal:
            pack(self._work.task, journal.work / "task.tgz")
            data = (journal.work / "task.tgz").read_bytes()
        [sent] = self._client.scatter([data], workers=[self._address], hash=False, direct=False)
        self._call(cluster_worker.receive_task, digest, sent)

    def _perform(self) -> tuple[WorkReply, bytes | None]:
        name = _new_name(self._work.kind)
        with contextlib.closing(cluster_worker.Channel(name, self._client)) as channel:
            try:
                reply, archive = self._call(
                    cluster_worker.perform, self._work.model_dump_json(), name, name=name, channel=channel
                )
            finally:
                if self._interrupted():
                    channel.halt.clear()
        return WorkReply.model_validate_json(reply), archive

    def _call(
        self,
        function: Any,
        *arguments: object,
        name: str | None = None,
        channel: cluster_worker.Channel | None = None,
    ) -> Any:
        """Call a function on the worker, and notice if it leaves: a task pinned to it would wait for ever."""
        key = name or _new_name(function.__name__)
        future = self._client.submit(function, *arguments, key=key, workers=[self._address], retries=0)
        ended, pause = threading.Event(), _FIRST_POLL_SECONDS
        future.add_done_callback(lambda _: ended.set())
        try:
            while True:
                ended.wait(pause)
                pause = min(pause * 1.5, _POLL_SECONDS)
                self._read_messages(channel)
                if future.done():
                    with contextlib.suppress(TimeoutError):  # The result was lost with its worker.
                        return future.result(timeout=_POLL_SECONDS)
                ended.clear()
                if self._address not in self._client.nthreads():
                    self._read_messages(channel)  # Its last report of what it had spent.
                    raise WorkerLost("it left the cluster")
                if self._interrupted():
                    if not (channel and self._granted):
                        raise InterruptedError("the sweep was interrupted")
                    channel.halt.set()
        finally:
            future.release()

    def _read_messages(self, channel: cluster_worker.Channel | None) -> None:
        if channel:
            for message in channel.up.get(batch=True):
                self._on_message(message, channel)

    def _on_message(self, message: dict[str, Any], channel: Any) -> None:
        if event := message.get("event"):
            # A rerun starts from the first stage again, before its claim gives it away.
            self._stage = max(self._stage, event.get("stage", self._stage), key=STAGES.index)
            self._agent_started |= event["event"] == "agent-started"
        elif "usage" in message:
            self._record_usage(Usage.model_validate(message["usage"]))
        elif "admit" in message:
            channel.down.put({"refusal": from_thread.run(refusal_of, self._account)})
        elif self._asked:
            # A worker came back at the same address, and Dask gave it the lost task.
            channel.down.put(
                {"refusal": ["attempt-consumed", "It was begun before.", "It is not run again."]}
            )
            raise WorkerLost("it restarted")
        else:
            self._asked = True
            channel.down.put(self._claim(message["claim"]))

    def _record_usage(self, usage: Usage) -> None:
        assert self._work.out is not None
        note_usage(self._work.out, usage)
        if self._account:
            from_thread.run_sync(self._account.record, usage)

    def _claim(self, fields: dict[str, Any] | None) -> dict[str, Any]:
        try:
            if fields:
                self._record = Ledger().claim(Entry.model_validate(fields | {"out": str(self._work.out)}))
        except Stop as stop:
            return {"refusal": list(stop.args)}
        self._granted = True
        return {"record": self._record and self._record.model_dump()}

    def _receive(self, reply: WorkReply, archive: bytes | None) -> WorkReply:
        """Unpack and verify the returned folder, and only then move it into place."""
        work = self._work
        if archive is None or work.out is None:
            raise BadInput(reply.fault.message if reply.fault else "it sent no run")
        if work.kind == "attempt" and not self._asked and reply.fault:
            return WorkReply(fault=reply.fault)
        with scratch_journal() as journal:
            journal.remove_later([partial := partial_name(work.out)])
            (journal.work / "out.tgz").write_bytes(archive)
            unpack(journal.work / "out.tgz", partial)
            reply = verified(partial, work, self._record, granted=self._granted)
            require_new(work.out)
            partial.rename(work.out)
        forget_usage(work.out)
        return reply


def verified(folder: Path, work: WorkRequest, claim: LedgerRecord | None, *, granted: bool) -> WorkReply:
    """How the request ended, by the folder that came back. Raises BadInput if that fails verification."""
    if findings := (audit_run if work.kind == "attempt" else audit_seal)(folder):
        raise BadInput(f"its archive fails the audit ({findings[0].path} is {findings[0].problem})")
    if work.contract is None:
        if load_json(TaskCalibration, folder / STATUS_FILE).task_digest != work.task_digest:
            raise BadInput("it calibrated another task")
        return WorkReply()
    result = read_result(folder)
    ordered = (work.run_id, work.contract.digest, work.attempt)
    if (result.run_id, result.contract_digest, result.attempt) != ordered:
        raise BadInput("it sent another run")
    if not result.stop and (not granted or result.ledger != claim):
        raise BadInput("it sent a verdict for an attempt that it had not claimed")
    return WorkReply.of(result)


def _new_name(kind: str) -> str:
    return f"replay-{kind}-{secrets.token_hex(8)}"
