from typing import Annotated

import typer

from runner.cli.frame import Json, command
from runner.cli.sweep_options import AnyJob


@command("logs")
def logs(
    job: AnyJob = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
    as_json: Json = False,
) -> None:
    """Show the events of the daemon's jobs, or of one of them."""
    from runner.cli.views.output import plain, print_json, print_progress, print_result
    from runner.cli.views.sweeps import event_line
    from runner.daemon.client import daemon_gone, events
    from runner.formats.job import LIVE

    kept, last = [], ""
    for event in events(job, follow=follow):
        last = event["event"]
        if as_json:
            kept.append(event)
        if (line := event_line(event)) and (follow or not as_json):
            (print_progress if as_json else print_result)(plain(f"{event['timestamp'][:19]}Z ") + line)
    if follow and job is not None and (not last.startswith("job-") or last.removeprefix("job-") in LIVE):
        raise daemon_gone()
    if as_json:
        print_json({"format": 1, "events": kept})
