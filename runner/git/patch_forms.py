"""Undoes what editors, shells and other diff programs do to a patch."""

import codecs
import os
import re
from collections.abc import Container

from runner.formats.loading import marked_encoding

_HUNK_LINE = re.compile(rb"^(?:@@ -\d|diff --git ).*\n", re.MULTILINE)
_NAME = re.compile(rb'^(?:---|\+\+\+) "?([^\t\r\n"]+)', re.MULTILINE)
_MAX_STRIP = 8


def normalised_forms(patch: bytes, base_paths: Container[str]) -> list[tuple[bytes, int]]:
    """The ways to read a patch, each with the number of leading folders to strip, likeliest first."""
    if encoding := marked_encoding(patch):
        patch = patch.decode(encoding, errors="replace").encode()
    patch = patch.removeprefix(codecs.BOM_UTF8)
    converted = (headers := _HUNK_LINE.findall(patch)) and all(line.endswith(b"\r\n") for line in headers)
    if not patch.endswith(b"\n"):
        patch += b"\r\n" if converted else b"\n"
    # No diff program ends its own headers with CRLF, so an editor changed every line. The patched files
    # may have had CRLF all along, so the second reading restores the headers alone.
    texts = [patch.replace(b"\r\n", b"\n"), _restore_headers(patch)] if converted else [patch]
    return [(text, _strip_level(text, base_paths)) for text in texts]


def _restore_headers(patch: bytes) -> bytes:
    return re.sub(rb"(?m)^((?:---|\+\+\+) .*|[^-+ \r\n].*)\r$", rb"\1", patch)


def _strip_level(patch: bytes, base_paths: Container[str]) -> int:
    names = [os.fsdecode(name).rstrip().split("/") for name in _NAME.findall(patch) if name != b"/dev/null"]
    if not names or re.search(rb'(?m)^diff --git "?a/.* "?b/', patch):
        return 1

    def fit(strip: int) -> tuple[int, int]:
        rests = [parts[strip:] for parts in names if parts[strip:]]
        files = sum("/".join(rest) in base_paths for rest in rests)
        return files, sum(len(rest) > 1 and rest[0] in base_paths for rest in rests)

    usual = 1 if all(parts[0] in ("a", "b") and len(parts) > 1 for parts in names) else 0
    return max((usual, *range(_MAX_STRIP)), key=fit)
