"""What all the formats have in common."""

import hashlib
import json
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

PROTOCOL = 3
"""The scoring rules. Any change to how a verdict is reached takes a new number."""

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Positive = Annotated[int, Field(gt=0, strict=True)]


class Record(BaseModel):
    """A value that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", defer_build=True, protected_namespaces=())


class Stored(Record):
    """A record that is a file of its own."""

    format: Literal[1] = 1


def digest_of(value: object) -> str:
    """SHA-256 of canonical JSON.

    A record's keys that hold their default are left out, so that a later release can add a key without
    changing the digest of a stored file. For the same reason a released default never changes.
    """
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json", exclude_defaults=True)
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
