import os
from typing import Annotated

import typer

from runner.cli.frame import FAULT, OK, Json, command, run_cancellable
from runner.cli.options import SharedLoopback


@command("calibrate")
def calibrate(
    out: Annotated[str, typer.Option(metavar="DIR", help="The new folder to write.")],
    tasks: Annotated[
        list[str] | None, typer.Argument(metavar="[TASK]...", help="[default: the bundled tasks]")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="[default: the cores, at most 4]")
    ] = None,
    accept_shared_loopback: SharedLoopback = False,
    as_json: Json = False,
) -> int:
    """Check the scorer with patches whose verdicts are known."""
    from runner.checks.calibrate import calibrate, calibration_sha256
    from runner.cli.views.output import print_json, print_result, print_table, status, working
    from runner.formats.calibration import CALIBRATION, Calibration
    from runner.formats.loading import user_path
    from runner.formats.result import GATES
    from runner.freezing.bundled import bundled_names, open_task
    from runner.host.files import require_new
    from runner.host.folders import data_dir

    folder = user_path(out)
    require_new(folder)
    names = tasks or [str(data_dir("fixtures") / name) for name in bundled_names()]
    with working() as progress:

        async def work() -> Calibration:
            return await calibrate(
                [await open_task(name) for name in names],
                folder,
                jobs=jobs or min(4, os.cpu_count() or 1),
                accept_shared_loopback=accept_shared_loopback,
                progress=progress,
            )

        found = run_cancellable(work)
    if as_json:
        print_json(found)
    else:
        rows = [(c.task, c.candidate, *map(status, c.gates.values()), status(c.outcome)) for c in found.cases]
        print_table(("task", "candidate", *GATES, "outcome"), rows)
        print_result()
        for line in found.not_run:
            print_result(f"Not run: {line}.", "yellow")
        for line in found.surprises:
            print_result(f"Surprise: {line}.", "red")
        ran = len(found.cases) - len(found.not_run)
        print_result(f"{ran - len(found.surprises)} of {ran} cases ended as declared.", "bold")
        print_result(found.note)
        print_result(f"Failure samples ({len(found.samples)}): {folder / 'failures'}")
        print_result(f"{calibration_sha256(found)}  {folder / CALIBRATION}")
    return FAULT if found.surprises else OK
