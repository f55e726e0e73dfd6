"""Shows reports and reviews in the terminal."""

from collections.abc import Sequence

from runner.cli.views.output import print_result, print_table
from runner.evidence.reviews import Review
from runner.formats.text import one_line
from runner.reports.model import Report
from runner.reports.tables import Table, blocks
from runner.reports.wording import amount

_STYLES = {
    "decision": "bold",
    "command": "cyan",
    "heading": "bold",
    "finding": "",
    "warning": "yellow",
    "note": "dim",
}


def show_report(report: Report) -> None:
    spaced = True
    for block in blocks(report):
        if not spaced and (isinstance(block, Table) or block.role == "heading"):
            print_result()
        if isinstance(block, Table):
            print_table(block.headers, [list(map(one_line, row)) for row in block.rows])
            print_result()
        else:
            print_result(one_line(block.text), _STYLES[block.role])
        spaced = isinstance(block, Table)


def show_reviews(reviews: Sequence[Review]) -> None:
    rows = [
        (each.at[:10], each.reviewer or "", amount(each.minutes), each.failure_type or "", each.note or "")
        for each in reviews
    ]
    if rows:
        print_table(("reviewed", "by", "minutes", "failure type", "note"), rows)
