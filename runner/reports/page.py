"""A report as one HTML file that needs no network.

Tables and charts are rendered here, escaped by Jinja. A run's details are JSON that the page's script turns
into text nodes when the run is opened. The content security policy admits that script and nothing else.
"""

import base64
import hashlib
import json
from collections import defaultdict
from importlib import resources

import jinja2
from markupsafe import Markup

from runner.evidence.sources import Sources
from runner.formats.lenient import Json
from runner.formats.text import counted, one_line
from runner.host.waiting import check_cancelled
from runner.reports import tables
from runner.reports.details import run_details
from runner.reports.model import Group, Report, RunRow

MARK = "<!doctype html><!-- replay report -->"

_PAGE_BUDGET = 12 << 20
_RUN_BUDGETS = (4 << 10, 512 << 10)
_SHARED = ("prompt", "identities", "probes", "diff")
"""Parts that many runs have in common, and which are stored once."""


def render_page(report: Report, sources: Sources, *, hidden_output: bool = False) -> str:
    rows = [row for group in report.groups for row in group.runs]
    budget = min(max(_PAGE_BUDGET // max(1, len(rows)), _RUN_BUDGETS[0]), _RUN_BUDGETS[1])
    shared: dict[str, int] = {}
    runs: list[Json] = []
    for row in rows:
        check_cancelled()
        details = run_details(sources.runs[row.run_id], row, budget, hidden_output=hidden_output)
        runs.append(
            details | {part: shared.setdefault(_json(details[part]), len(shared)) for part in _SHARED}
        )
    style, script = _asset("page.css"), _asset("page.js")
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    days = sorted({row.started_at[:10] for row in rows})
    return MARK + environment.from_string(_asset("page.html")).render(
        report=report,
        words=tables,
        counted=counted,
        cells=_cells,
        period=" to ".join(dict.fromkeys(days[:1] + days[-1:])),
        index={row.run_id: number for number, row in enumerate(rows)},
        hidden_output=hidden_output,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'",
        style=Markup(style),
        script=Markup(script),
        data=Markup(f'{{"runs":{_json(runs)},"shared":[{",".join(shared)}]}}'),
    )


def _cells(group: Group) -> dict[tuple[str, str], list[RunRow]]:
    cells = defaultdict(list)
    for run in group.runs:
        cells[run.task, run.agent].append(run)
    return cells


def _shown(value: object) -> object:
    return one_line(value) if type(value) is str else value


def _json(value: object) -> str:
    """With no `<`, nothing in it can end its script element or open a comment."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).replace("<", "\\u003c")


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
