"""The commands that show and share results."""

from typing import Annotated

from runner.cli.frame import FAULT, OK, STOPPED
from runner.cli.options import Json, argument, option
from runner.cli.views.output import print_json, print_progress, print_result
from runner.cli.views.reports import show_report, show_reviews
from runner.cli.views.runs import show_live_run, show_run
from runner.cli.views.sweeps import show_sweep
from runner.cli.views.tasks import show_contract, show_task
from runner.evidence.reviews import read_reviews, reviews_path
from runner.formats.contract import Contract
from runner.formats.loading import user_path
from runner.formats.report_options import ReportOptions
from runner.reports.describing import SweepStatus, describe
from runner.reports.inspecting import LiveRun
from runner.reports.packing import pack
from runner.reports.reviewing import review
from runner.reports.writing import report
from runner.tasks.folder import Task


async def show_command(
    path: Annotated[str, argument("PATH", "A task, contract, run or sweep, or an archive.")],
    as_json: Json = False,
) -> None:
    place, found = await describe(path)
    if isinstance(found, Task):
        show_task(found, as_json)
    elif isinstance(found, Contract):
        show_contract(found, place, as_json)
    elif isinstance(found, SweepStatus):
        show_sweep(found, place, as_json)
    elif as_json:
        print_json(found)
    elif isinstance(found, LiveRun):
        show_live_run(found, place)
    else:
        show_run(found, place)
        show_reviews(read_reviews(place, found.run_id))


async def report_command(
    paths: Annotated[list[str], argument("PATH...", "Runs, sweeps and calibrations: folders or archives.")],
    options: ReportOptions,
    as_json: Json = False,
) -> int:
    built = await report([user_path(path) for path in paths], options)
    if as_json:
        print_json(built)
    else:
        show_report(built)
    for file in options.files:
        print_progress(f"Wrote {file}")
    status = built.regression and built.regression.status
    return FAULT if built.left_out or status == "failed" else STOPPED if status == "undecided" else OK


async def review_command(
    run: Annotated[str, argument("RUN", "A sealed run, or its archive.")],
    minutes: Annotated[float | None, option("N", "The time that the review took.")] = None,
    failure_type: Annotated[
        str | None, option("WORD", "What went wrong, such as incomplete or unfair-test.")
    ] = None,
    note: Annotated[str | None, option("TEXT", "What the reviewer found.")] = None,
    reviewer: Annotated[str | None, option("NAME", "Who reviewed it.")] = None,
    as_json: Json = False,
) -> None:
    stored = await review(place := user_path(run), minutes, failure_type, note, reviewer)
    if as_json:
        print_json(stored)
    else:
        show_reviews(stored.reviews)
        print_result(f"Kept in {reviews_path(place)}")


async def pack_command(
    path: Annotated[str, argument("PATH", "A task, a run or a sweep.")],
    out: Annotated[str, option("FILE", "The new archive, a .tar.gz.")],
    as_json: Json = False,
) -> None:
    packed = await pack(path, file := user_path(out))
    if reviews_path(file).exists():
        print_progress(f"The run's reviews lie beside the archive, in {reviews_path(file)}")
    for warning in packed.warnings:
        print_progress(f"warning: {warning}", "yellow")
    if as_json:
        print_json(packed)
    else:
        print_result(f"{packed.sha256}  {file}")
