"""A report for a pull request."""

import re
from collections.abc import Sequence

from runner.formats.text import one_line
from runner.reports.model import Report
from runner.reports.redact import shareable_command
from runner.reports.tables import Table, blocks, report_title

MARK = "<!-- replay report -->"

_SYNTAX = re.compile(r"[\\`*_\[\]<>|~&$]|^[#+=-](?!$)|#$")
# GitHub finds mentions, references, addresses and emoji after it has removed the backslashes.
_LIVE = re.compile(r"@|#(?=\d)|:(?=//|[\w+\\-]{1,80}:)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)


def escape(text: str) -> str:
    escaped = _SYNTAX.sub(r"\\\g<0>", one_line(text).strip())
    return _LIVE.sub(r"\g<0>&#8288;", re.sub(r"^(\d+)([.)] )", r"\1\\\2", escaped))


def render_markdown(report: Report) -> str:
    parts = [MARK, f"## {escape(report_title(report))}"]
    for block in blocks(report):
        if isinstance(block, Table):
            rule = "|" + " --- |" * len(block.headers)
            header = f"| {' | '.join(block.headers)} |"
            parts.append("\n".join([header, rule, *map(_row, block.rows)]))
        elif block.role == "decision":
            parts.append(escape(block.text))
        elif block.role == "command":
            parts.append(f"    {shareable_command(block.text)}")
        else:
            parts.append(("### " if block.role == "heading" else "- ") + escape(block.text))
    return re.sub(r"(?m)^(- .*\n)\n(?=- )", r"\1", "\n\n".join(parts)) + "\n"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"
