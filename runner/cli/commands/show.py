from typing import Annotated

import typer

from runner.cli.frame import Json, command, run_cancellable


@command("show")
def show(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A task, a contract or a run.")],
    as_json: Json = False,
) -> None:
    """Describe a task, a contract or a run."""
    from runner.cli.attempts import show_result
    from runner.cli.describe import show_contract, show_task
    from runner.cli.output import print_json
    from runner.evidence.runs import RESULT, read_result
    from runner.formats.contract import Contract
    from runner.formats.loading import load_toml, user_path
    from runner.formats.task import TASK_FILE
    from runner.tasks.bundled import open_task

    place = user_path(path)
    if place.name in (RESULT, TASK_FILE):
        path = str(place := place.parent)
    if place.is_file():
        show_contract(load_toml(Contract, place), place, as_json)
    elif not (place / RESULT).is_file():
        show_task(run_cancellable(lambda: open_task(path)), as_json)
    elif as_json:
        print_json(read_result(place))
    else:
        show_result(read_result(place), place)
