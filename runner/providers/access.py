"""The address and the key of a model server."""

import ipaddress
import os
import re
from urllib.parse import urlsplit

from runner.errors import Stop
from runner.formats.model import ModelPin


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def api_key(pin: ModelPin) -> str | None:
    if pin.api_key_env is None:
        return None
    key = os.environ.get(pin.api_key_env, "").strip()
    if not re.fullmatch(r"[!-~]+", key):
        fault = "holds a character that no key has" if key else "is not set"
        raise Stop(
            "model-unavailable",
            f"The contract takes the provider's key from ${pin.api_key_env}, which {fault}.",
            "Set it in the environment of `replay`.",
        )
    return key


def redact(data: bytes, key: str | None) -> bytes:
    """`data` without the key, which some servers quote back."""
    # A placeholder such as `none` is no secret, and replacing it would corrupt replies.
    if key is None or len(key) < 8:
        return data
    for form in {key, key.replace("/", "\\/")}:
        data = data.replace(form.encode(), b"[key]")
    return data
