from typing import Annotated

import typer

from runner.cli.frame import FAULT, OK, Json, command, run_cancellable
from runner.cli.options import TaskArgument


@command("prepare")
def prepare(
    task: TaskArgument,
    out: Annotated[str, typer.Option(metavar="DIR", help="The new folder to write.")],
    as_json: Json = False,
) -> int:
    """Write a task's fixture repository, building its environment if need be."""
    from runner.cli.views.output import print_json, print_progress, print_result, working
    from runner.formats.loading import user_path
    from runner.freezing.bundled import open_task
    from runner.freezing.prepare import prepare

    opened, folder = run_cancellable(lambda: open_task(task)), user_path(out)
    with working() as progress:
        manifest = run_cancellable(lambda: prepare(opened, folder, progress))
    if as_json:
        print_json(manifest)
    else:
        print_result(
            f"The fixture of {manifest.task}, with tree {manifest.tree}, is in {folder / manifest.repository}"
        )
    for leak in manifest.unmasked_leaks:
        print_progress(f"On this machine {leak}. Remove it, or freeze the task again here.", "red")
    return FAULT if manifest.unmasked_leaks else OK
