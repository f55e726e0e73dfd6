"""Checks each hunk of a patch against its header. Git drops, without a word, the lines that a header does not count."""

import re

_HEADER = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_NEXT_PART = re.compile(rb"@@ -\d|diff |Index: |From [0-9a-f]{40}|commit [0-9a-f]{40}")
_MAIL_SIGNATURE = re.compile(rb"-- ?\n[^-+ @\\\n]")


class MiscountedHunk(ValueError):
    """It cannot be told where a hunk ends."""


def recounted(patch: bytes) -> bytes:
    """The patch, with each header that counts too few lines corrected.

    A header that counts too many is refused, since the patch may have lost its end.
    """
    lines = patch.split(b"\n")[:-1]
    index = 0
    while index < len(lines):
        header, start = _HEADER.match(lines[index]), index
        index += 1
        if not header:
            continue
        declared = int(header[2] or 1), int(header[4] or 1)
        place = f"The hunk at line {index} ({header[0].decode()})"
        counted_end, end = _counted_end(lines, index, declared), _written_end(lines, index)
        if counted_end is not None and counted_end >= end:
            end = counted_end
        else:
            old, new = _count(lines[index:end])
            if old < declared[0] or new < declared[1]:
                raise MiscountedHunk(
                    f"{place} has {old} old and {new} new lines, fewer than it counts. The patch may be cut short."
                )
            ranges = b"@@ -%s,%d +%s,%d @@" % (header[1], old, header[3], new)
            lines[start] = ranges + lines[start][header.end() :]
        for index in range(end, len(lines)):
            if _starts_another_part(lines, index):
                break
            if lines[index].startswith((b"+", b"-")):
                raise MiscountedHunk(
                    f"{place} ends at line {end}, so the change at line {index + 1} is in no hunk."
                )
        index = end
    return b"".join(line + b"\n" for line in lines)


def _counted_end(lines: list[bytes], index: int, declared: tuple[int, int]) -> int | None:
    """Where Git would take the hunk to end. None if the lines do not add up to the header's counts."""
    old, new = declared
    while old > 0 or new > 0:
        if index == len(lines) or not _is_body(lines[index]):
            return None
        less_old, less_new = _count(lines[index : index + 1])
        old, new, index = old - less_old, new - less_new, index + 1
    if old or new:
        return None
    return index + (index < len(lines) and lines[index].startswith(b"\\"))


def _written_end(lines: list[bytes], start: int) -> int:
    """Where the lines that look like a hunk's end, less the empty ones at their end."""
    end = start
    while end < len(lines) and _is_body(lines[end]) and not _starts_another_part(lines, end):
        end += 1
    while end > start and not lines[end - 1].strip():
        end -= 1
    return end


def _starts_another_part(lines: list[bytes], index: int) -> bool:
    line, following = lines[index], b"".join(lines[index + 1 : index + 2])
    names_files = line.startswith(b"--- ") and following.startswith(b"+++ ")
    return names_files or bool(_NEXT_PART.match(line) or _MAIL_SIGNATURE.match(line + b"\n" + following))


def _is_body(line: bytes) -> bool:
    return line[:1] in (b" ", b"+", b"-", b"\\", b"") or line == b"\r"


def _count(body: list[bytes]) -> tuple[int, int]:
    marks = [line[:1] for line in body if not line.startswith(b"\\")]
    return len(marks) - marks.count(b"+"), len(marks) - marks.count(b"-")
