"""Reads the findings in what a check printed, and tells the new ones from those that were there before."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from runner.formats.lenient import count, mapping, mappings, parsed, string
from runner.formats.loading import printable
from runner.formats.quality import CheckFinding

MAX_LISTED = 1000
"""So many findings of one check are stored in a result."""
_MAX_MESSAGE = 300
_MIN_SIMILARITY = 0.6
_MAX_COMPARED = 200
"""So many old findings of one kind are compared with each new one, which keeps a huge patch quick."""


class SourceFinding(NamedTuple):
    path: str
    line: int
    kind: str
    message: str
    source: str = ""
    """The line that it is about."""
    context: str = ""
    """The lines before and after that one."""

    def record(self) -> CheckFinding:
        path, kind, message = map(printable, (self.path, self.kind, self.message[:_MAX_MESSAGE]))
        return CheckFinding(path=path, line=self.line, kind=kind, message=message)

    def with_source(self, lines: Sequence[str]) -> "SourceFinding":
        """The finding with the text by which it is known again once its line has moved."""
        if not 0 < self.line <= len(lines):
            return self
        around = lines[max(0, self.line - 2) : self.line + 1]
        return self._replace(source=lines[self.line - 1].strip(), context="\n".join(map(str.strip, around)))


Reader = Callable[[str], Iterator[SourceFinding]]


def by_pattern(pattern: str) -> Reader:
    """A reader of lines with the groups `path`, `line`, `message` and perhaps `kind`."""

    def read(output: str) -> Iterator[SourceFinding]:
        for match in re.finditer(f"^{pattern}$", output, re.MULTILINE):
            message = match["message"].strip()
            kind = match.groupdict().get("kind") or _first_words(message)
            yield SourceFinding(match["path"], int(match["line"] or 0), kind, message)

    return read


def _first_words(message: str) -> str:
    """A stand-in for the name of a rule: how its message starts, less names, numbers and quotations."""
    words = re.sub(r"""(["'`]).*?\1""", "", message).split()
    return " ".join([word for word in words if word.isalpha()][:3])


def read_diff(output: str) -> Iterator[SourceFinding]:
    """One finding for each line that a formatter changed, from `git diff --unified=0 --no-prefix`."""
    path = ""
    for match in re.finditer(r"(?m)^(?:diff --git (.+) \1|@@ -(\d+)(?:,(\d+))? .*)$", output):
        if match[1]:
            path = match[1]
            continue
        start, length = int(match[2]), int(match[3] or 1)
        for line in range(start, start + max(length, 1)):
            yield SourceFinding(path, max(line, 1), "format", "The formatter would change this.")


def read_eslint(output: str) -> Iterator[SourceFinding]:
    for report in re.findall(r"(?m)^\[\{.*\}\]$", output):
        for file in mappings(parsed(f'{{"files": {report}}}').get("files")):
            for each in mappings(file.get("messages")):
                kind, line = string(each.get("ruleId")) or "syntax", count(each.get("line")) or 0
                yield SourceFinding(string(file.get("filePath")), line, kind, string(each.get("message")))


def read_cargo(output: str) -> Iterator[SourceFinding]:
    for line in output.split("\n"):
        said = mapping(parsed(line).get("message"))
        kind = string(mapping(said.get("code")).get("code")) or "syntax"
        for span in [each for each in mappings(said.get("spans")) if each.get("is_primary")][:1]:
            path, start = string(span.get("file_name")), count(span.get("line_start")) or 0
            yield SourceFinding(path, start, kind, string(said.get("message")))


def new_findings(before: Sequence[SourceFinding], after: Sequence[SourceFinding]) -> list[SourceFinding]:
    """The findings in `after` that none in `before` accounts for. Each old one accounts for one at most."""
    keys: list[Callable[[SourceFinding], object]] = [
        lambda each: each._replace(line=0),
        lambda each: each._replace(line=0, context=""),
        lambda each: (each.kind, each.message, each.source),
    ]
    for key in keys:
        before, after = _unpaired(before, after, key, lambda old, new: True)
    _, after = _unpaired(before, after, lambda each: each.kind, _is_edited)
    return sorted(after)


def _unpaired(
    before: Sequence[SourceFinding],
    after: Sequence[SourceFinding],
    key: Callable[[SourceFinding], object],
    fits: Callable[[SourceFinding, SourceFinding], bool],
) -> tuple[list[SourceFinding], list[SourceFinding]]:
    """What is left of each list once findings that have the same key, and fit, are paired."""
    old = defaultdict(list)
    for each in before:
        old[key(each)].append(each)
    left = []
    for new in after:
        candidates = old[key(new)]
        if partner := next((each for each in candidates[:_MAX_COMPARED] if fits(each, new)), None):
            candidates.remove(partner)
        else:
            left.append(new)
    return [each for group in old.values() for each in group], left


def _is_edited(old: SourceFinding, new: SourceFinding) -> bool:
    """Whether it is the same finding, though the patch has changed either its line or what is said of it."""
    if old.source and old.source == new.source:
        return True
    if re.sub(r"\d+", "", old.message) != re.sub(r"\d+", "", new.message):
        return False
    return SequenceMatcher(None, old.source[:300], new.source[:300], False).ratio() >= _MIN_SIMILARITY
