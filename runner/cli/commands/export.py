from typing import Annotated

import typer

from runner.cli.frame import FAULT, OK, Json, command
from runner.errors import BadInput


@command("export")
def export(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Tasks, runs and sweeps: folders or archives.")
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="The new folder to write.")],
    as_json: Json = False,
) -> int:
    """Write tasks as SWE-bench instances, and runs as predictions and per-instance reports."""
    from runner.cli.views.output import print_json, print_progress, print_result
    from runner.evidence.sources import gather
    from runner.formats.loading import user_path
    from runner.formats.text import counted
    from runner.host.files import require_new
    from runner.reports.saving import refuse_sealed
    from runner.swebench.export import INSTANCES, export

    folder = user_path(out)
    require_new(folder)
    refuse_sealed(folder)
    with gather([user_path(path) for path in paths]) as sources:
        if not (sources.tasks or sources.runs or sources.left_out):
            raise BadInput("There is no task or run to export.")
        done = export(sources, folder)
    if done.instances:
        print_progress(f"warning: {INSTANCES} holds hidden tests and reference fixes.", "yellow")
    if as_json:
        print_json({"out": str(folder), **done.model_dump()})
    else:
        for line in done.skipped:
            print_result(f"Skipped {line}", "yellow")
        counts = {"instance": done.instances, "prediction": done.predictions, "report": done.reports}
        print_result(f"Wrote {', '.join(counted(count, noun) for noun, count in counts.items())} to {folder}")
    return FAULT if done.skipped else OK
