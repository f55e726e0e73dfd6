"""The gateway: admits, forwards and meters each request, and decides whose fault a failure is."""

import hmac
import itertools
import math
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import anyio
from anyio.abc import ByteStream
from anyio.to_thread import run_sync

from runner.errors import Stop
from runner.evidence.spending import Account
from runner.formats.loading import dump_json
from runner.formats.model import Budgets, ModelPin, Usage
from runner.gateway import context
from runner.gateway.connection import Connection, Gone, Head
from runner.gateway.faults import Judge
from runner.gateway.mediator import Denied, Mediator, Substitute, SubstituteUpstream
from runner.gateway.meter import Meter
from runner.gateway.parameters import lost_parameters
from runner.gateway.policy import Admitted, Refusal, admit, route
from runner.gateway.recording import RECORDING, Recorder
from runner.gateway.records import EXCHANGES, ExchangeLog
from runner.gateway.retrying import Retrier
from runner.gateway.spool import MAX_ANSWER_BYTES
from runner.gateway.trajectory import Trajectory
from runner.gateway.upstream import MAX_HELD_BYTES, Exchange, Upstream
from runner.gateway.wires.messages import COUNT_TOKENS
from runner.host.files import write_atomic
from runner.providers.access import api_key
from runner.providers.client import client_for

MAX_IN_FLIGHT = 8
MAX_COUNTS = 2000
HOLD_SECONDS = 30
"""How long a stream that has begun to say something is held back, so that a cut can still be retried."""

_SILENT_SECONDS = 0.5
_PARSED_IN_THREAD_BYTES = 1 << 20


class Gateway:
    def __init__(
        self,
        pin: ModelPin,
        budgets: Budgets,
        upstream: Upstream,
        log: ExchangeLog,
        trajectory: Trajectory,
        recorder: Recorder,
        mediator: Mediator,
        account: Account | None,
    ) -> None:
        self.token = secrets.token_hex(24)
        self.halted = anyio.Event()
        """Set when the agent should be killed: there is a stop, or a budget is passed."""
        self.stop: Stop | None = None
        self.notes: list[str] = []
        self.last_refusal: str | None = None
        self._pin = pin
        self._upstream = upstream
        self._log = log
        self._trajectory = trajectory
        self._recorder = recorder
        self._mediator = mediator
        self._has_server = not isinstance(mediator, Substitute)
        self._numbers = itertools.count(1)
        self._payer = account
        self._meter = Meter(budgets, pin.prices)
        self._retrier = Retrier(pin)
        self._counts = 0
        self._slots = anyio.Semaphore(MAX_IN_FLIGHT, fast_acquire=True)
        self._judge = Judge(pin, budgets, upstream, log)
        self._context = context.ContextWatch(pin, upstream)
        self._in_flight: dict[anyio.CancelScope, Exchange] = {}
        self._opening = True
        """Whether the model has yet to say anything, and so cannot have shaped a request."""
        self._failed: Exchange | None = None
        self._dropped: set[str] = set()
        self._judged = False
        self._judging = anyio.Lock()

    @property
    def usage(self) -> Usage:
        return self._meter.usage

    @property
    def exceeded(self) -> list[str]:
        return [f"{name}: {explanation}." for name, explanation in self._meter.passed.items()]

    @property
    def denied(self) -> int:
        """How many requests the mediator kept from the server."""
        return self._meter.denied

    def progress(self) -> dict[str, object]:
        """What the agent has used so far, and what the model last did and said."""
        return {
            "usage": self.usage.model_dump(exclude={"retry_seconds"}, exclude_defaults=True),
            "last_call": self._trajectory.last_call,
            "last_message": self._trajectory.last_message,
            "waiting": bool(self._in_flight),
            "credit_seconds": round(self.retry_seconds()),
        }

    def retry_seconds(self) -> float:
        """The time so far that failed requests and the waits after them have taken from the agent."""
        return self._retrier.lost_seconds()

    async def handle(self, stream: ByteStream) -> None:
        """Serve one connection and close it. Nothing that a client does makes this raise."""
        try:
            await self._serve(Connection(stream))
        except Gone:
            pass
        finally:
            if self.stop or self._meter.passed:
                self.halted.set()
            await anyio.aclose_forcefully(stream)

    async def _serve(self, connection: Connection) -> None:
        head, body = None, b""
        try:
            head = await connection.head()
            self._authorize(head)
            wire = route(head.method, head.path, self._pin)
            async with self._slots:
                body = await connection.body(head)
                large = len(body) > _PARSED_IN_THREAD_BYTES
                request = (
                    await run_sync(admit, wire, body, self._pin) if large else admit(wire, body, self._pin)
                )
                await (self._count if wire is COUNT_TOKENS else self._forward)(request, head, connection)
        except Refusal as refusal:
            self.usage.refused += 1
            self.last_refusal = refusal.reason
            self._log.refused(head, body, refusal)
            await connection.fail(refusal.status, refusal.reason)

    def _authorize(self, head: Head) -> None:
        offered = (
            head.headers.get("authorization", "").rpartition(" ")[2],
            head.headers.get("x-api-key", ""),
        )
        if not any(hmac.compare_digest(token.encode(), self.token.encode()) for token in offered):
            raise Refusal(401, "The request lacks this run's token. Send $REPLAY_MODEL_TOKEN as the API key.")

    def _require_open(self) -> None:
        if self.stop:
            raise Refusal(403, f"The run has stopped ({self.stop.code}). {self.stop.message}")
        # The agent sees an error inside a stream before that stream has ended.
        seen = (each for each in self._in_flight.values() if not each.withheld)
        erring = (each for each in seen if each.failure and not context.was_too_long(each))
        if failed := self._failed or next(erring, None):
            raise Refusal(403, f"Nothing is forwarded after a failed request: {failed.failure}.")
        if not self._meter.may_open():
            raise Refusal(403, f"A budget is spent. {' '.join(self.exceeded)}")

    async def _count(self, request: Admitted, head: Head, connection: Connection) -> None:
        self._require_open()
        self._counts += 1
        if self._counts > MAX_COUNTS:
            raise Refusal(403, f"A run may count tokens at most {MAX_COUNTS:,} times.")
        exchange = await self._begin(request)
        try:
            status, body = await self._upstream.count_tokens(exchange, head.headers)
        finally:
            self._recorder.exchange(request, exchange)
        self._log.counted(request.wire.path, status)
        if self._mediator.holds_answers and exchange.accepted:
            body = await self._release(exchange, body)
        await connection.respond(status, "application/json", body)

    async def _begin(self, asked: Admitted) -> Exchange:
        number = next(self._numbers)
        try:
            return Exchange(await self._mediator.before(number, asked), number)
        except Denied as denied:
            self._meter.denied += 1
            self._recorder.request(number, asked, denied=denied.reason)
            raise

    async def _release(self, exchange: Exchange, held: bytes) -> bytes:
        """What the agent gets of an answer that was held for the mediator."""
        try:
            if exchange.whole.overflowed:
                raise Denied(f"The answer is longer than the {MAX_ANSWER_BYTES:,} bytes that can be held.")
            given = await self._mediator.after(exchange, held)
        except Denied as denied:
            self._recorder.denied(exchange.number, denied.reason)
            raise
        if given != held:
            self._recorder.rewritten(exchange.number, given)
        return given

    async def _forward(self, asked: Admitted, head: Head, connection: Connection) -> None:
        self._require_open()
        exchange, held = await self._begin(asked), None
        with anyio.CancelScope() as scope:
            self._in_flight[scope] = exchange
            try:
                await self._check_context(exchange)
                await self._ask_to_spend()
                self._require_open()
                self._meter.open(exchange)
                self._report_usage()
                try:
                    for tries in itertools.count(1):
                        exchange.withheld = tries <= self._pin.retries
                        held = await self._relay(exchange, head, connection)
                        if (wait := self._retry_wait(exchange, tries)) is None:
                            break
                        await self._retrier.wait(exchange, wait)
                        self._log.retried(exchange, wait)
                        again = Exchange(exchange.request, exchange.number, overflowed=exchange.overflowed)
                        self._in_flight[scope] = again
                        self._meter.retry(exchange, again)
                        self._report_usage()
                        exchange = again
                finally:
                    self._account(exchange)
                    self._recorder.exchange(asked, exchange)
            finally:
                del self._in_flight[scope]
                self._watch_for_failure(exchange)
        await self.judge_failure()
        await self._finish(exchange, held, connection)

    async def _ask_to_spend(self) -> None:
        try:
            if self._payer:
                await self._payer.admit()
        except Stop as stop:
            self._set_stop(stop)

    def _report_usage(self) -> None:
        if self._payer:
            self._payer.record(self._meter.so_far())

    def _retry_wait(self, exchange: Exchange, tries: int) -> float | None:
        if not (exchange.withheld and self._has_server) or self.stop or self._meter.passed:
            return None
        return self._retrier.wait_after(exchange, tries)

    async def _check_context(self, exchange: Exchange) -> None:
        exchange.waiting_since = time.monotonic()
        exchange.overflowed = self._has_server and await self._context.overflows(exchange.request)
        exchange.waiting_since = None
        if exchange.overflowed and self._opening:
            self._set_stop(context.too_small(exchange.request, self._pin))

    async def _finish(self, exchange: Exchange, held: bytes | None, connection: Connection) -> None:
        reply = exchange.reply
        if self._meter.passed:
            await connection.fail(403, f"A budget is spent. {' '.join(self.exceeded)}")
            return
        if self._mediator.holds_answers and exchange.accepted and held is not None:
            if exchange.whole.overflowed or (reply.complete and not exchange.failure):
                held = await self._release(exchange, held)
            elif reply.pieces or reply.calls:
                held = None  # No part of a failed answer may pass unjudged.
        if exchange.streamed and held is not None and (reply.complete or reply.error):
            if held:
                await connection.write(exchange.content_type, held)
            await connection.end()
        elif held is not None and exchange.status and (exchange.failure is None or exchange.status >= 400):
            await connection.respond(exchange.status, exchange.content_type, held)
        else:
            await connection.fail(502, f"The model server failed: {(self._failed or exchange).failure}.")

    async def _relay(self, exchange: Exchange, head: Head, connection: Connection) -> bytes | None:
        """Pass a stream on as it comes, unless it is withheld. Returns what the agent has yet to be sent."""
        held, until, reply = bytearray(), math.inf, exchange.reply
        async with aclosing(self._upstream.forward(exchange, head.headers)) as pieces:
            async for piece in pieces:
                if not exchange.streamed:
                    return piece
                self._meter.check()
                if self._meter.passed.keys() & {"max_tokens", "max_cost"}:
                    break
                # A tool call over the budget is kept back, but the stream is read on for its usage.
                if self._meter.passed:
                    continue
                held += piece
                if self._mediator.holds_answers:
                    if exchange.whole.overflowed:
                        break
                    continue
                if begun := bool(reply.pieces or reply.calls):
                    until = min(until, time.monotonic() + HOLD_SECONDS)
                if not exchange.failure and (
                    time.monotonic() > until or len(held) > MAX_HELD_BYTES or reply.complete
                ):
                    exchange.withheld = False
                if held and not exchange.withheld:
                    self._opening = self._opening and not begun
                    await connection.write(exchange.content_type, bytes(held))
                    held.clear()
        return bytes(held) if exchange.streamed else None

    def _account(self, exchange: Exchange) -> None:
        reply, limit = exchange.reply, self._pin.context_length
        if context.was_too_long(exchange):
            exchange.overflowed = True
            if self._opening:
                self._set_stop(context.too_small(exchange.request, self._pin))
        if limit and (reply.input_tokens or 0) + (reply.output_tokens or 0) > limit:
            exchange.overflowed = True
        self._opening = self._opening and not reply.complete
        self._meter.close(exchange)
        self._report_usage()
        self._context.remember(exchange)
        self._note_changes(exchange.request)
        self._log.forwarded(exchange)
        self._trajectory.add(exchange)

    def _watch_for_failure(self, exchange: Exchange) -> None:
        # An agent's time can run out on a hung server before the gateway would call that a stall.
        since = exchange.waiting_since
        left_waiting = since and not exchange.reply.complete and time.monotonic() - since > _SILENT_SECONDS
        # The agent can go on after these, with a shorter conversation or without the route.
        harmless = context.was_too_long(exchange) or (
            exchange.request.wire.control and exchange.status == 404
        )
        if self._failed or harmless or not (exchange.failure or left_waiting):
            return
        self._failed = exchange
        # Otherwise an agent could keep the server too busy for the control request, and so gain a stop.
        for scope in self._in_flight:
            scope.cancel()

    async def judge_failure(self) -> None:
        """Stop if the first failure was the server's fault. If it was not, say so in a note."""
        if self._failed is None or not self._has_server:
            return
        async with self._judging:
            if self._judged or self.stop or self._meter.passed:
                return
            if stop := await self._judge.stop_for(self._failed):
                self._set_stop(stop)
            elif self._failed.failure:
                self._note(
                    f"A model request failed: {self._failed.failure}. The runner's control request succeeded, "
                    "so this is no stop; nothing more was forwarded."
                )
            self._judged = True

    def _set_stop(self, stop: Stop) -> None:
        # An agent that has passed a budget is rejected already, and must not gain by a stop.
        if not self.stop and not self._meter.passed:
            self.stop = stop

    def _note_changes(self, request: Admitted) -> None:
        wire = request.wire
        if len(self._dropped) < 20:
            self._dropped.update(request.dropped)
        if lost := lost_parameters(wire, self._pin):
            self._note(f"{wire.path} cannot carry the contract's {', '.join(lost)}, so it was not applied.")

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def summarize(self) -> None:
        usage = self.usage
        usage.retry_seconds = round(self.retry_seconds(), 3)
        for amount, note in (
            (
                usage.retries,
                "Requests sent again after the provider failed: {}; exchanges.jsonl has the errors.",
            ),
            (usage.refused, "Requests that the gateway refused: {}; exchanges.jsonl has the reasons."),
            (ascii(sorted(self._dropped))[1:-1], "The gateway took these keys out of requests: {}."),
            (usage.context_overflows, "Requests that overflowed the model's context: {}."),
            (self._meter.unreported, "Answers with no token counts: {}; the usage lacks them."),
            (self._log.shortened, "exchanges.jsonl reached its size limit, and leaves some things out."),
            (self._recorder.incomplete, "The recording is incomplete, so this run cannot be rerun: {}."),
        ):
            if amount:
                self.notes.append(note.format(amount))


@asynccontextmanager
async def open_gateway(
    model: ModelPin,
    budgets: Budgets,
    folder: Path,
    *,
    agent: str,
    agent_version: str,
    prompt: str,
    mediator: Mediator | None = None,
    account: Account | None = None,
) -> AsyncIterator[Gateway]:
    """A gateway for one attempt, which keeps its records in `folder`. Read its findings after the block.

    `account` is asked before each request goes to the server, and told the usage as each opens and closes.
    """
    upstream: Upstream
    if isinstance(mediator, Substitute):
        upstream = SubstituteUpstream(mediator, model)
    else:
        key = api_key(model)
        upstream = Upstream(client_for(model, model.stall_seconds), model, key)
    trajectory = Trajectory(agent, agent_version, model.name, prompt)
    log, recorder = ExchangeLog(folder / EXCHANGES), Recorder(folder / RECORDING)
    gateway = Gateway(model, budgets, upstream, log, trajectory, recorder, mediator or Mediator(), account)
    try:
        yield gateway
        # The agent may have ended before its last request's failure was judged.
        await gateway.judge_failure()
    finally:
        with anyio.CancelScope(shield=True):
            await upstream.aclose()
            gateway.summarize()
            recorder.close()
            document = await run_sync(dump_json, trajectory.document(gateway.usage))
            await run_sync(write_atomic, folder / "trajectory.json", document)
