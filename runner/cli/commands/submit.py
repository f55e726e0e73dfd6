from typing import Annotated

import typer

from runner.cli.frame import Json, command
from runner.cli.options import Explore, MovedTask


@command("submit")
def submit(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A contract or a plan.")],
    out: Annotated[
        str | None,
        typer.Option(
            metavar="DIR", help="The sweep's or run's folder. [a run's default: in the state folder]"
        ),
    ] = None,
    templates: Annotated[
        str | None, typer.Option(metavar="DIR", help="A plan's templates. [default: the daemon's]")
    ] = None,
    attempt: Annotated[int, typer.Option(metavar="N", help="Which of a contract's attempts to spend.")] = 1,
    explore: Explore = False,
    task: MovedTask = None,
    key: Annotated[
        str | None,
        typer.Option("--idempotency-key", "--key", metavar="KEY", help="Using it again queues nothing new."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Queue a contract or a plan with the daemon."""
    from runner.cli.views.jobs import show_job
    from runner.cli.views.output import print_progress
    from runner.daemon.client import call
    from runner.formats.loading import parse_toml, read_text, user_path

    source = user_path(file)
    kind = "plan" if parse_toml(read_text(source), source).keys() & {"tasks", "agents"} else "contract"
    places = {kind: file, "out": out, "templates": templates, "task": task}
    paths = {name: str(user_path(path)) for name, path in places.items() if path}
    job = call("POST", "/v1/jobs", {**paths, "attempt": attempt, "explore": explore, "idempotency_key": key})
    if not job["created"]:
        print_progress("The key is known, so nothing new was queued.")
    show_job(job, as_json)
