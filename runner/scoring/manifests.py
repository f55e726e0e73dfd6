"""Lets a patch edit a protected file as the real commit did, or where the edit has no say in how tests run."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping

from runner.ecosystems.manifests import FOLLOWED_SECTIONS, go_directives, is_harmless
from runner.ecosystems.project import Project, parse_ini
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
    return {key: _digest(_text(new[key])) if key in new else _REMOVED for key in _changed_keys(old, new)}


def beyond(path: str, edit: Mapping[str, str], real: Mapping[str, str]) -> list[str]:
    """The keys of an edit that the `real` commit's does not excuse.

    A value may be the commit's own. In a section that the commit changed, such as the dependencies, it may
    be anything.
    """
    free = {_followed_section(path, key) for key in real} - {None}
    return [
        key
        for key, value in edit.items()
        if real.get(key) != value and _followed_section(path, key) not in free
    ]


def harmless_keys(
    path: str, before: Blob | None, after: Blob | None, project: Project, is_used: Callable[[str], bool]
) -> set[str] | None:
    """The keys of a manifest's edit that have no say in how tests run. None for one that is new, gone or unsound.

    The last two arguments are those of `is_harmless`.
    """
    name = posixpath.basename(path)
    is_go = name.startswith("go.")
    old, new = (_go_values(blob) if is_go else _values(path, blob) for blob in (before, after))
    if old is None or new is None:
        return None
    changed = _changed_keys(old, new)
    free = {
        key for key in changed if is_harmless(f"{name}:{key}", old.get(key), new.get(key), project, is_used)
    }
    if is_go:  # Tasks store an edit to such a file whole.
        return {WHOLE_FILE} if free == set(changed) else set()
    return free


def _followed_section(path: str, key: str) -> str | None:
    for pattern in FOLLOWED_SECTIONS:
        if found := re.fullmatch(pattern, f"{posixpath.basename(path)}:{key}"):
            return next(filter(None, found.groups()), "dependencies")
    return None


def _changed_keys(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    keys = sorted({*old, *new})
    return [key for key in keys if key not in old or key not in new or _text(old[key]) != _text(new[key])]


def _values(path: str, blob: Blob | None) -> dict[str, object] | None:
    """The values by dotted key, or None unless the file is there and is sound TOML, JSON or INI."""
    if blob is None or blob.mode == LINK or len(blob.data) > MAX_TEXT_BYTES:
        return None
    try:
        text = decode(blob.data, path)
        if path.endswith((".cfg", ".ini")):
            # pytest ends a line at a form feed too, so one could hide a section in a value.
            return dict(_leaves(parse_ini("\n".join(text.splitlines())))) or None
        if path.endswith((".toml", ".json")):
            return dict(_leaves((parse_toml if path.endswith(".toml") else parse_json)(text, path)))
    except BadInput:
        pass
    return None


def _go_values(blob: Blob | None) -> dict[str, object] | None:
    if blob is None or blob.mode == LINK:
        return None
    return {name: sorted(lines) for name, lines in go_directives(blob.data.decode("latin-1")).items()}


def _leaves(value: object, prefix: str = "") -> Iterator[tuple[str, object]]:
    """A dot within a name is escaped, so that no two keys are spelled alike."""
    if isinstance(value, dict) and (value or not prefix):
        for name, child in value.items():
            yield from _leaves(child, prefix + printable(name).replace("%", "%25").replace(".", "%2E") + ".")
    else:
        yield prefix.removesuffix("."), value


def _text(value: object) -> bytes:
    return json.dumps(value, default=str).encode()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
