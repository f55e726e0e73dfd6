"""A report as one HTML file that needs no network.

Tables and charts are rendered here, escaped by Jinja. A run's details are JSON that the page's script turns
into text nodes when the run is opened. The content security policy admits that script and nothing else.
"""

import base64
import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources

import jinja2
from markupsafe import Markup

from runner.evidence.activity import STAGE_SUMMARIES
from runner.evidence.sources import Sources
from runner.formats.text import counted, dollars, one_line
from runner.host.waiting import check_cancelled
from runner.reports import tables, wording
from runner.reports.details import run_details, task_details
from runner.reports.measures import COST, TOKENS, price_of
from runner.reports.model import AgentRow, Group, Report, RunRow, TaskRow
from runner.reports.redact import shareable_command

MARK = "<!doctype html><!-- replay report -->"

_PAGE_BUDGET = 12 << 20
_RUN_BUDGETS = (4 << 10, 512 << 10)
_SHARED = ("prompt", "identities", "probes", "diff")
"""Parts that many runs have in common, and which are stored once."""


@dataclass(frozen=True)
class Point:
    row: AgentRow
    across: float
    """From 0 to 1."""
    cost: str


@dataclass(frozen=True)
class Plot:
    unit: str
    ticks: dict[float, str]
    points: list[Point]


def _cost_plot(group: Group) -> Plot | None:
    """Each agent's acceptance against its dollars, or its tokens if one has no prices. None if nothing was used."""
    rows = [row for row in group.agents if row.rate is not None]
    priced = all(COST.name in row.means for row in rows) and any(row.means[COST.name] for row in rows)
    costs = [row.means.get((COST if priced else TOKENS).name, 0) for row in rows]
    if not any(costs):
        return None
    power = 10.0 ** math.floor(math.log10(max(costs)))
    end = next(step * power for step in (1, 2, 4, 6, 8, 10, 20) if step * power >= max(costs))
    words = dollars if priced else wording.amount
    return Plot(
        unit="dollars" if priced else "tokens",
        ticks={share: words(share * end) for share in (0, 0.5, 1)},
        points=[
            Point(row, cost / end, words(cost) if priced else f"{cost:,.0f} tokens")
            for row, cost in zip(rows, costs, strict=True)
        ],
    )


def page_parts(report: Report, sources: Sources, *, hidden_output: bool = False) -> Iterator[str]:
    """The page piece by piece, so that only one run's details are in memory at a time."""
    rows = [row for group in report.groups for row in group.runs]
    tasks = {task.digest: task for group in report.groups for task in group.task_rows}
    style, script = _asset("page.css"), _asset("page.js")
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    days = sorted({row.started_at[:10] for row in rows})
    yield MARK
    yield from environment.from_string(_asset("page.html")).generate(
        report=report,
        tables=tables,
        words=wording,
        price_of=price_of,
        command=shareable_command(tables.next_command(report.decision) or ""),
        counted=counted,
        cells=_cells,
        cost_plot=_cost_plot,
        task_index={digest: number for number, digest in enumerate(tasks)},
        period=" to ".join(dict.fromkeys(days[:1] + days[-1:])),
        index={row.run_id: number for number, row in enumerate(rows)},
        hidden_output=hidden_output,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'",
        style=Markup(style),
        script=Markup(script),
        data=map(Markup, _data(rows, tasks, sources, hidden_output)),
    )


def _data(
    rows: Sequence[RunRow], tasks: Mapping[str, TaskRow], sources: Sources, hidden_output: bool
) -> Iterator[str]:
    """The pieces of one JSON document, whose `items` holds each run, task and shared part once, named by its place."""
    budget = min(max(_PAGE_BUDGET // max(1, len(rows)), _RUN_BUDGETS[0]), _RUN_BUDGETS[1])
    places: dict[bytes, int] = {}
    unwritten: list[str] = []

    def place(value: object) -> int:
        text = _json(value)
        if (key := hashlib.sha256(text.encode()).digest()) not in places:
            unwritten.append(f",{text}" if places else text)
            places[key] = len(places)
        return places[key]

    def written() -> str:
        check_cancelled()
        text = "".join(unwritten)
        unwritten.clear()
        return text

    yield '{"items":['
    run_places, task_places, by_task = [], [], defaultdict(list)
    for row in rows:
        by_task[row.task_digest].append(run := sources.runs[row.run_id])
        details = run_details(run, row, budget, hidden_output=hidden_output)
        run_places.append(place(details | {part: place(details[part]) for part in _SHARED}))
        yield written()
    for digest, task in tasks.items():
        task_places.append(place(task_details(task, by_task[digest], budget, hidden_output=hidden_output)))
        yield written()
    yield f'],"runs":{_json(run_places)},"tasks":{_json(task_places)},"stages":{_json(STAGE_SUMMARIES)}}}'


def _cells(group: Group) -> dict[tuple[str, str], list[RunRow]]:
    cells = defaultdict(list)
    for run in group.runs:
        cells[run.task, run.agent].append(run)
    return cells


def _shown(value: object) -> object:
    return one_line(value) if type(value) is str else value


def _json(value: object) -> str:
    """JSON with no `<`, so that nothing in it can end its script element or open a comment."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).replace("<", "\\u003c")


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
