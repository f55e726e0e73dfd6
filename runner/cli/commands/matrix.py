from typing import Annotated

import typer

from runner.cli.frame import FAULT, OK, Json, command, run_cancellable


@command("matrix")
def matrix(
    out: Annotated[str, typer.Option(metavar="DIR", help="The new folder to write.")],
    profile: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="A profile of your own, or a folder of them.")
    ] = None,
    as_json: Json = False,
) -> int:
    """Try every sandbox profile against every probe, with no model."""
    from runner.checks.matrix import load_profiles, run_matrix
    from runner.cli.views.output import plain, print_json, print_result, print_table, status, working
    from runner.formats.loading import user_path
    from runner.sandbox.probes.catalogue import PROBES

    profiles, folder = load_profiles([user_path(path) for path in profile or []]), user_path(out)
    with working() as progress:
        grid = run_cancellable(lambda: run_matrix(profiles, folder, progress))
    totals = grid.totals
    if as_json:
        print_json(grid)
    else:
        marks = {
            (cell.probe, cell.profile): status(cell.status)
            + plain(" (allowed)" * (cell.expected == "allowed"), "dim")
            for cell in grid.cells
        }
        names = [each.name for each in profiles]
        rows = [(probe.id, probe.what, *(marks[probe.id, name] for name in names)) for probe in PROBES]
        print_table(("probe", "tries to", *names), rows)
        print_result()
        for cell in (cell for cell in grid.cells if cell.status in ("fail", "inconclusive")):
            print_result(f"{cell.status}: {cell.probe} under {cell.profile}: {cell.detail}", "red")
        for line in grid.unproven:
            print_result(f"Unproven: {line}", "yellow")
        print_result(
            f"{totals.passed} passed, {totals.failed} failed, {totals.skipped} skipped and {totals.inconclusive} "
            f"inconclusive, of {totals.total}: {grid.backend} on {grid.os}, {grid.user} user.",
            "bold",
        )
        print_result(f"Sealed in {folder}")
    return FAULT if totals.failed or totals.inconclusive else OK
