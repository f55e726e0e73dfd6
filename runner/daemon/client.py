"""The daemon's address, and calls to its routes."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from runner.errors import BadInput, Stop
from runner.host.folders import socket_dir

_MAX_ADDRESS_BYTES = 103
"""macOS's limit. Linux allows four more."""


def call(method: str, route: str, body: object = None) -> dict[str, Any]:
    with _request(method, route, body) as response:
        answer: dict[str, Any] = json.loads(response.read())
        return answer


def events(job: int | None, *, follow: bool) -> Iterator[dict[str, Any]]:
    route = "/v1/events" if job is None else f"/v1/jobs/{job}/events"
    with _request("GET", f"{route}?follow={json.dumps(follow)}") as response:
        yield from map(json.loads, response.iter_lines())


def daemon_gone() -> Stop:
    return Stop("interrupted", "The daemon ended.", "Start `replay serve` again; its queue is kept.")


@contextlib.contextmanager
def _request(method: str, route: str, body: object = None) -> Iterator[httpx.Response]:
    path, content = socket_path(), None if body is None else json.dumps(body)
    try:
        with (
            short_address(path) as address,
            httpx.Client(transport=httpx.HTTPTransport(uds=address, verify=False), timeout=None) as client,
            client.stream(method, f"http://replay{route}", content=content) as response,
        ):
            if response.is_error:
                message = json.loads(response.read())["error"]["message"]
                if response.is_client_error:
                    raise BadInput(message)
                raise Stop("internal-error", f"The daemon failed: {message}", "See its log.")
            yield response
    except httpx.ConnectError:
        raise BadInput(f"No daemon is listening on {path}. Start one with `replay serve`.") from None
    except httpx.TransportError:
        raise daemon_gone() from None


def socket_path() -> Path:
    return socket_dir() / "daemon.sock"


@contextlib.contextmanager
def short_address(path: Path) -> Iterator[str]:
    """A name for `path` that fits a socket's address: if need be, through a link in a private folder."""
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
        return
    # Not TMPDIR, which may be as deep as the home.
    with tempfile.TemporaryDirectory(prefix="replay-", dir="/tmp") as folder:
        (link := Path(folder, "run")).symlink_to(path.parent)
        yield str(link / path.name)
