from typing import Annotated

import typer

from runner.cli.frame import FAULT, OK, Json, command
from runner.errors import BadInput


@command("report")
def report(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Runs, sweeps and calibrations: folders or archives."),
    ],
    html: Annotated[str | None, typer.Option(metavar="FILE", help="One page that works offline.")] = None,
    markdown: Annotated[str | None, typer.Option(metavar="FILE", help="For a pull request.")] = None,
    csv: Annotated[str | None, typer.Option(metavar="FILE", help="One row for each run.")] = None,
    hidden_output: Annotated[
        bool, typer.Option("--hidden-output", help="Put the output of hidden tests in the page.")
    ] = False,
    as_json: Json = False,
) -> int:
    """Audit runs, and compare the agents that made them."""
    from runner.cli.views.output import print_json, print_progress
    from runner.cli.views.reports import show_report
    from runner.evidence.ledger import Ledger
    from runner.evidence.sources import gather
    from runner.formats.loading import user_path
    from runner.reports import markdown as markdown_format
    from runner.reports import page, spreadsheet
    from runner.reports.build import build_report
    from runner.reports.saving import check_target, save

    if hidden_output and not html:
        raise BadInput("--hidden-output belongs to --html; no other format holds any output.")
    asked = {page.MARK: html, markdown_format.MARK: markdown, spreadsheet.MARK: csv}
    targets = {mark: user_path(name) for mark, name in asked.items() if name}
    if len(set(targets.values())) < len(targets):
        raise BadInput("Give each format a file of its own.")
    for mark, target in targets.items():
        check_target(target, mark)
    with gather([user_path(path) for path in paths]) as sources:
        if not (sources.runs or sources.sweeps or sources.left_out):
            raise BadInput(
                "There is no run to report on. A calibration's own runs are controls, and do not count."
            )
        built = build_report(sources, Ledger())
        renderers = {
            page.MARK: lambda: page.render_page(built, sources, hidden_output=hidden_output),
            markdown_format.MARK: lambda: markdown_format.render_markdown(built),
            spreadsheet.MARK: lambda: spreadsheet.render_csv(built),
        }
        for mark, target in targets.items():
            save(target, renderers[mark]())
    if as_json:
        print_json(built)
    else:
        show_report(built)
    for target in targets.values():
        print_progress(f"Wrote {target}")
    return FAULT if built.left_out else OK
