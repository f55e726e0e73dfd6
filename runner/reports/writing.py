"""Writes a report's files. An earlier report may be replaced, and nothing else."""

import datetime
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from runner.errors import BadInput
from runner.evidence.ledger import Ledger
from runner.evidence.seal import refuse_sealed
from runner.evidence.sources import Sources, gather
from runner.host.files import require_new, write_atomic
from runner.host.waiting import in_thread
from runner.reports import markdown, page, regression, spreadsheet
from runner.reports.build import build_report
from runner.reports.model import Report
from runner.reports.tasks import parse_day


async def report(
    paths: Sequence[Path],
    html: Path | None,
    markdown_file: Path | None,
    csv: Path | None,
    hidden_output: bool,
    *,
    baseline: Path | None = None,
    min_rate: str | float | None = None,
    split_date: str | datetime.date | None = None,
) -> Report:
    """Audit the runs below `paths`, work out their figures, and write each format that has a file."""
    minimum = None if min_rate is None else regression.parse_rate(min_rate)
    day = None if split_date is None else parse_day(split_date)
    if hidden_output and not html:
        raise BadInput("--hidden-output belongs to --html; no other format holds any output.")
    asked = {page.MARK: html, markdown.MARK: markdown_file, spreadsheet.MARK: csv}
    targets = {mark: path for mark, path in asked.items() if path}
    if len(set(targets.values())) < len(targets):
        raise BadInput("Give each format a file of its own.")
    for mark, target in targets.items():
        _check_target(target, mark)
    async with in_thread(gather(paths)) as sources:
        if not (sources.runs or sources.sweeps or sources.left_out):
            raise BadInput(
                "There is no run to report on. A calibration's own runs are controls, and do not count."
            )
        built = await run_sync(build_report, sources, Ledger(), day)
        if baseline or minimum is not None:
            await run_sync(_hold_to, built, sources, baseline, minimum)
        renderers: dict[str, Callable[[], Iterable[str]]] = {
            page.MARK: lambda: page.page_parts(built, sources, hidden_output=hidden_output),
            markdown.MARK: lambda: [markdown.render_markdown(built)],
            spreadsheet.MARK: lambda: [spreadsheet.render_csv(built)],
        }
        for mark, target in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            await run_sync(write_atomic, target, map(str.encode, await run_sync(renderers[mark])))
    return built


def _hold_to(built: Report, sources: Sources, baseline: Path | None, minimum: float | None) -> None:
    before = None
    if baseline:
        with gather([baseline]) as old:
            if old.runs.keys() & sources.runs.keys() and old.runs.keys() != sources.runs.keys():
                raise BadInput(
                    f"Some runs are both in the report and in the baseline {baseline}. Name two sweeps."
                )
            before = regression.sides(build_report(old, Ledger()), old)
        built.left_out = [*built.left_out, *old.left_out]
        built.missing = [each for each in built.missing if each.run_id not in old.runs]
    built.regression = regression.judge(regression.sides(built, sources), before, minimum)


def _check_target(path: Path, mark: str) -> None:
    """Refuse a file that exists, unless it starts with `mark` and so is an earlier report."""
    refuse_sealed(path)
    if not path.is_file():
        require_new(path)
        return
    with path.open("rb") as file:
        head = file.read(len(mark))
    if head and head != mark.encode():
        raise BadInput(f"{path} exists and is not an earlier report. Name another file.")
