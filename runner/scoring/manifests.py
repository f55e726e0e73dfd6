"""Lets a patch edit a protected file as the real commit did, and no further where tests are concerned."""

import hashlib
import json
import posixpath
import re
from collections.abc import Iterator, Mapping

from runner.ecosystems import ECOSYSTEMS
from runner.ecosystems.project import parse_ini
from runner.errors import BadInput
from runner.formats.loading import MAX_TEXT_BYTES, decode, parse_json, parse_toml, printable
from runner.git.plumbing import LINK, Blob

WHOLE_FILE = ""
"""The only key of a file whose format is not known."""
_REMOVED = "removed"


def edit_between(path: str, before: Blob | None, after: Blob | None) -> dict[str, str]:
    """By dotted key, the digest of each value that differs."""
    old, new = _values(path, before) if before else {}, _values(path, after)
    if old is None or new is None or (before is None and not new):
        return {WHOLE_FILE: _digest(b"%o %s" % (after.mode, after.data)) if after else _REMOVED}
    return {key: new.get(key, _REMOVED) for key in sorted({*old, *new}) if old.get(key) != new.get(key)}


def beyond(path: str, edit: Mapping[str, str], real: Mapping[str, str]) -> list[str]:
    """The keys of an edit that the `real` commit's does not excuse.

    A value may be the commit's own. In a harmless section that the commit changed, such as the dependencies, it may
    be anything.
    """
    free = {_harmless_section(path, key) for key in real} - {None}
    return [
        key
        for key, value in edit.items()
        if real.get(key) != value and _harmless_section(path, key) not in free
    ]


def _harmless_section(path: str, key: str) -> str | None:
    for each in ECOSYSTEMS:
        if found := re.fullmatch(each.roles.harmless_keys, f"{posixpath.basename(path)}:{key}"):
            return next(filter(None, found.groups()), "dependencies")
    return None


def _values(path: str, blob: Blob | None) -> dict[str, str] | None:
    """None unless the file is there, and is sound TOML, JSON or INI."""
    if blob is None or blob.mode == LINK or len(blob.data) > MAX_TEXT_BYTES:
        return None
    try:
        text = decode(blob.data, path)
        if path.endswith((".cfg", ".ini")):
            return dict(_leaves(parse_ini(text))) or None
        if path.endswith((".toml", ".json")):
            return dict(_leaves((parse_toml if path.endswith(".toml") else parse_json)(text, path)))
    except BadInput:
        pass
    return None


def _leaves(value: object, prefix: str = "") -> Iterator[tuple[str, str]]:
    """A dot within a name is escaped, so that no two keys are spelled alike."""
    if isinstance(value, dict) and (value or not prefix):
        for name, child in value.items():
            yield from _leaves(child, prefix + printable(name).replace("%", "%25").replace(".", "%2E") + ".")
    else:
        yield prefix.removesuffix("."), _digest(json.dumps(value, default=str).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
