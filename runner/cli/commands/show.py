from pathlib import Path
from typing import Annotated

import typer

from runner.cli.frame import Json, command, run_cancellable


@command("show")
def show(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A task, contract, run or sweep, or an archive.")
    ],
    as_json: Json = False,
) -> None:
    """Describe a task, a contract, a run or a sweep."""
    from runner.cli.views.tasks import show_contract, show_task
    from runner.evidence.archives import opened
    from runner.evidence.runs import RESULT
    from runner.formats.contract import Contract
    from runner.formats.loading import load_toml, user_path
    from runner.formats.sweep import is_sweep
    from runner.formats.task import TASK_FILE
    from runner.freezing.bundled import open_task

    place = user_path(path)
    if place.name in (RESULT, TASK_FILE):
        path = str(place := place.parent)
    with opened(place) as content:
        if content.is_file():
            show_contract(load_toml(Contract, place), place, as_json)
        elif (content / RESULT).is_file():
            _show_run(content, place, as_json)
        elif is_sweep(content):
            _show_sweep(content, place, as_json)
        else:
            show_task(run_cancellable(lambda: open_task(path)), as_json)


def _show_run(folder: Path, place: Path, as_json: bool) -> None:
    from runner.cli.views.attempts import show_result
    from runner.cli.views.output import print_json
    from runner.cli.views.reports import show_reviews
    from runner.evidence.reviews import read_reviews
    from runner.evidence.runs import read_result

    result = read_result(folder)
    if as_json:
        print_json(result)
    else:
        show_result(result, place)
        show_reviews(read_reviews(place, result.run_id))


def _show_sweep(folder: Path, place: Path, as_json: bool) -> None:
    from runner.cli.views.output import print_json, print_result, print_table
    from runner.evidence.seal import SUMS
    from runner.formats.sweep import read_calibrations, read_sweep

    sweep = read_sweep(folder)
    calibrations = {digest: each.status for digest, each in read_calibrations(folder, sweep).items()}
    runs = [cell.run_path(folder, number) for cell in sweep.cells for number in range(1, sweep.attempts + 1)]
    sealed = sum((run / SUMS).exists() for run in runs)
    if as_json:
        figures = {"path": str(place), "planned": len(runs), "sealed": sealed, "calibration": calibrations}
        print_json(figures | sweep.model_dump(mode="json"))
        return
    print_table(("task", "calibration"), [(task.name, calibrations[task.digest]) for task in sweep.tasks])
    print_result()
    rows = [(agent.id, agent.options.agent, agent.options.model or "") for agent in sweep.agents]
    print_table(("id", "agent", "model"), rows)
    print_result()
    print_result(f"{sealed:,} of {len(runs):,} attempts are sealed. For the figures: replay report {place}")
