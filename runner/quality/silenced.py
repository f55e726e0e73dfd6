"""Finds the comments and attributes with which a patch newly silences a check."""

import re
from collections.abc import Iterator

from runner.ecosystems import ecosystem_of
from runner.formats.quality import CheckFinding
from runner.git.plumbing import Blob, Changes
from runner.quality.findings import MAX_LISTED, SourceFinding, new_findings
from runner.workspaces.bases import Base

_SILENCER = re.compile(
    r"#\s*((?i:(?:ruff: ?|flake8: ?)?noqa)|(?:type|pyright|ruff): ?(?:ignore|disable)|mypy: ?(?:ignore|disable)"
    r"|pyright: ?\w+ ?= ?false|pylint: ?disable|fmt: ?(?:off|skip)|isort: ?(?:off|skip))"
    r"|(?://|/\*)[\s*]*(@ts-(?:ignore|expect-error|nocheck)|eslint-disable|(?:prettier|biome)-ignore|nolint|lint:ignore)"
    r"|#!?\[(?:cfg_attr\([^\]]{0,200}?)?((?:allow|expect)(?=\()|rustfmt::skip)"
)


def newly_silenced(base: Base, patch: Changes) -> list[CheckFinding]:
    """The silencers in source files that the base lacks. One that was moved, or whose line was edited, is not new."""
    paths = [path for path in patch if ecosystem_of(path)]
    before = [each for path in paths for each in _silencers(path, base.read(path))]
    after = [each for path in paths for each in _silencers(path, patch[path])]
    return [each.record() for each in new_findings(before, after)[:MAX_LISTED]]


def _silencers(path: str, blob: Blob | None) -> Iterator[SourceFinding]:
    lines = blob.data.decode(errors="replace").split("\n") if blob else []
    for number, line in enumerate(lines, 1):
        if match := _SILENCER.search(line):
            kind = match[1] or match[2] or match[3]
            yield SourceFinding(path, number, kind, line[match.start() :].strip()).with_source(lines)
