from typing import Annotated

import typer

from runner.cli.frame import Json, command


@command("cancel")
def cancel(
    job: Annotated[int, typer.Argument(metavar="JOB", help="The number that `submit` printed.")],
    as_json: Json = False,
) -> None:
    """End a job. Its running attempts are sealed as interrupted."""
    from runner.cli.views.jobs import show_job
    from runner.daemon.client import call

    show_job(call("POST", f"/v1/jobs/{job}/cancel"), as_json)
