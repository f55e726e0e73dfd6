"""Profiles and limits: what a sandboxed process may read, write, reach and use."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from runner.formats.base import Positive, Record, Stored

Role = Literal["candidate", "verify", "setup"]

ROOT_NAMES = ("{system}", "{tools}", "{environment}", "{inputs}", "{workspace}", "{scratch}")


def _root(value: str) -> str:
    if value not in ROOT_NAMES and not value.startswith(("/", "~")):
        raise ValueError(f"{value!r} is neither an absolute path nor one of {', '.join(ROOT_NAMES)}")
    return value


Root = Annotated[str, AfterValidator(_root)]


class Profile(Stored):
    """What a process may do. Whatever is not listed is denied."""

    name: str
    role: Role
    """Chooses the fixed expectations that the probes hold the profile to."""
    read: list[Root]
    write: list[Root]
    network: Literal["none", "gateway", "host"]


class Limits(Record):
    """Ceilings over a whole process tree. Passing one is a rejection that names it."""

    memory_mb: Positive = 8192
    processes: Positive = 512
    disk_mb: Positive = 4096
    """Growth of the workspace and the scratch folder together."""
    files: Positive = 200_000
    """Growth in the number of their files and folders."""
    output_mb: Positive = 64
    """Standard output and standard error together."""
    patch_mb: Positive = 16
