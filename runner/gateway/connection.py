"""One HTTP/1.1 connection from the sandbox."""

import contextlib
import json
from dataclasses import dataclass

import anyio
import h11
from anyio.abc import ByteStream

from runner.gateway.policy import MAX_REQUEST_BYTES, Refusal

_BROKEN = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream, OSError)
_LINGER_SECONDS = 2


class Gone(Exception):
    """The client left before its request was whole."""


@dataclass(frozen=True)
class Head:
    method: str
    path: str
    headers: dict[str, str]


class Connection:
    """Serves one request. Sending to a client that has left is no error, so metering can go on."""

    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._state = h11.Connection(h11.SERVER)
        self._method = ""
        self._broken = False

    async def head(self) -> Head:
        request = await self._next()
        if not isinstance(request, h11.Request):
            raise Gone
        self._method = request.method.decode()
        headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        return Head(self._method, request.target.decode("latin-1").partition("?")[0], headers)

    async def body(self, head: Head) -> bytes:
        too_large = Refusal(413, f"The request is larger than the limit of {MAX_REQUEST_BYTES:,} bytes.")
        if int(head.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise too_large
        if head.headers.get("content-encoding", "identity") != "identity":
            raise Refusal(415, "The request must not be compressed.")
        if self._state.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := await self._next(), h11.Data):
            body += event.data
            if len(body) > MAX_REQUEST_BYTES:
                raise too_large
        return bytes(body)

    async def write(self, content_type: str, data: bytes) -> None:
        """Send a piece of a stream. The first one takes the response's head with it."""
        if self._state.our_state is h11.SEND_RESPONSE:
            await self._send(_response(200, content_type), h11.Data(data))
        else:
            await self._send(h11.Data(data))

    async def end(self) -> None:
        await self._send(h11.EndOfMessage())

    async def respond(self, status: int, content_type: str, body: bytes) -> None:
        response = _response(status, content_type, ("content-length", str(len(body))))
        await self._send(response, h11.Data(b"" if self._method == "HEAD" else body), h11.EndOfMessage())

    async def fail(self, status: int, reason: str) -> None:
        """Answer with an error that clients of all four formats can show; or cut a stream that has begun."""
        if self._state.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        error = {"type": "error", "error": {"type": "gateway_error", "message": f"replay gateway: {reason}"}}
        await self.respond(status, "application/json", json.dumps(error).encode())
        if self._state.their_state is not h11.MUST_CLOSE and self._state.their_state is not h11.DONE:
            await self._linger()

    async def _linger(self) -> None:
        """Read the rest of the request. Closing on unread data would reset the connection and lose the answer."""
        with anyio.move_on_after(_LINGER_SECONDS), contextlib.suppress(*_BROKEN):
            while True:
                await self._stream.receive()

    async def _next(self) -> object:
        try:
            while (event := self._state.next_event()) is h11.NEED_DATA:
                self._state.receive_data(await self._stream.receive())
        except h11.RemoteProtocolError:
            raise Refusal(400, "The request is not valid HTTP/1.1.") from None
        except _BROKEN:
            raise Gone from None
        return event

    async def _send(self, *events: h11.Event) -> None:
        if self._broken:
            return
        try:
            await self._stream.send(b"".join(self._state.send(event) or b"" for event in events))
        except (*_BROKEN, h11.LocalProtocolError):
            self._broken = True


def _response(status: int, content_type: str, *more: tuple[str, str]) -> h11.Response:
    headers = [("content-type", content_type), ("connection", "close"), ("x-should-retry", "false"), *more]
    return h11.Response(status_code=status, headers=headers)
