"""The HTTP client for a model server."""

import re
import ssl
from urllib.parse import urlsplit

import httpx

from runner.errors import BadInput
from runner.formats.model import ModelPin
from runner.providers.access import is_loopback

CONNECT_SECONDS = 15


def server_root(url: str) -> str:
    """The root of a server, from an address as people give it: perhaps with `/v1`, perhaps with no scheme."""
    url = url.strip()
    if any(mark in url for mark in "@?#"):
        # Not quoted, because these parts are where a secret would be.
        raise BadInput("The model's URL must have no user, password or query. For a key, use --api-key-env.")
    root = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
    try:
        parts = urlsplit(root)
        valid = parts.scheme in ("http", "https") and bool(httpx.URL(root).host) and parts.port != 0
    except (ValueError, httpx.InvalidURL):
        valid = False
    if not valid or re.search(r"\s", root):
        raise BadInput(f"{url!r} is not a model server's URL; expected one like http://127.0.0.1:11434.")
    return root


def client_for(pin: ModelPin, read_seconds: float) -> httpx.AsyncClient:
    """A client that neither retries nor follows redirects, and uses no proxy for this machine."""
    secure = pin.url.startswith("https:")
    return httpx.AsyncClient(
        base_url=pin.url,
        # Loading the trusted certificates is slow, and plain HTTP needs none.
        verify=httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        trust_env=not is_loopback(pin.url),
        timeout=httpx.Timeout(read_seconds, connect=CONNECT_SECONDS),
        # A kept connection that the server has just closed would look like a failure of the server's.
        limits=httpx.Limits(max_keepalive_connections=0),
        headers={"accept-encoding": "identity", "user-agent": "replay-runner"},
    )


def describe(error: httpx.HTTPError) -> str:
    if isinstance(error, httpx.TimeoutException):
        return "it did not answer in time"
    return str(error).rstrip(".") or type(error).__name__
