"""The daemon's routes. Every answer is JSON, errors included."""

import json
import os
import re
from collections.abc import AsyncIterator

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from runner.daemon.service import Conflict, Service
from runner.errors import BadInput, Stop
from runner.formats.job import Job, JobRequest
from runner.formats.loading import decode, dump_json, parse_json, validate

MAX_BODY_BYTES = 64 << 10
_BODY_SECONDS = 10
_CODES = {
    400: "bad-input",
    404: "not-found",
    405: "method-not-allowed",
    408: "too-slow",
    409: "conflict",
    413: "too-large",
    500: "internal-error",
    503: "unavailable",
}


def build_api(service: Service) -> Starlette:
    def job_of(request: Request) -> Job:
        number = _number(request.path_params["job"], "job")
        if (job := service.queue.job(number)) is None:
            raise HTTPException(404, f"There is no job {number}.")
        return job

    async def status(request: Request) -> Response:
        pool = service.pool
        daemon = {"pid": os.getpid(), "workers": len(pool.workers), "draining": pool.draining}
        return _json({"format": 1, **daemon, "jobs": [job.model_dump() for job in service.queue.jobs()]})

    async def submit(request: Request) -> Response:
        source = "The request's body"
        submission = validate(JobRequest, parse_json(decode(await _body(request), source), source), source)
        try:
            job, created = await service.submit(submission)
        except OSError as error:
            raise BadInput(f"{str(error.filename)[:300]}: {error.strerror}.") from None
        return _json({**job.model_dump(), "created": created}, 201 if created else 200)

    async def show(request: Request) -> Response:
        return _json(job_of(request))

    async def cancel(request: Request) -> Response:
        await service.cancel(job_of(request))
        return _json(job_of(request))

    async def events(request: Request) -> Response:
        query = request.query_params
        job = job_of(request).id if request.path_params else None
        after, follow = _number(query.get("after", "0"), "after"), query.get("follow", "false")
        if unknown := sorted(query.keys() - {"after", "follow"}):
            raise BadInput(f"unknown parameter `{unknown[0][:80]}` (the parameters here are after, follow).")
        if follow not in ("true", "false"):
            raise BadInput("`follow` must be true or false.")

        async def lines() -> AsyncIterator[str]:
            async for page in service.events(job, after, follow == "true"):
                yield "".join(f"{json.dumps(event)}\n" for event in page)

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    routes = [
        Route("/v1/status", status),
        Route("/v1/events", events),
        Route("/v1/jobs", submit, methods=["POST"]),
        Route("/v1/jobs/{job}", show),
        Route("/v1/jobs/{job}/events", events),
        Route("/v1/jobs/{job}/cancel", cancel, methods=["POST"]),
    ]
    handlers = dict.fromkeys((HTTPException, BadInput, Stop, Exception), _refusal)
    return Starlette(routes=routes, exception_handlers=handlers)


async def _body(request: Request) -> bytes:
    too_large = HTTPException(413, f"A request's body may be at most {MAX_BODY_BYTES:,} bytes.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = b""
    with anyio.move_on_after(_BODY_SECONDS):
        try:
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_BODY_BYTES:
                    raise too_large
        except ClientDisconnect:
            raise BadInput("The request's body was cut short.") from None
        return body
    raise HTTPException(408, f"The request's body did not arrive within {_BODY_SECONDS} s.")


def _number(text: str, name: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise BadInput(f"`{name}` must be a whole number, not {text[:40]!r}.")
    return int(text)


def _json(value: object, status: int = 200) -> Response:
    return Response(dump_json(value), status, media_type="application/json")


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    else:
        kinds = ((Conflict, 409), (BadInput, 400), (Stop, 503))
        status, message = next((code for kind, code in kinds if isinstance(error, kind)), 500), str(error)
    return _json({"error": {"code": _CODES[status], "message": message}}, status)
