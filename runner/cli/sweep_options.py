"""Options that `sweep` and the daemon's commands share."""

from typing import Annotated

import typer

PerServer = Annotated[int, typer.Option(metavar="N", min=1, help="Attempts at once on one model server.")]
MaxAgents = Annotated[int, typer.Option(metavar="N", min=1, help="Refuse a plan with more agents.")]
MaxTasks = Annotated[int, typer.Option(metavar="N", min=1, help="Refuse a plan with more tasks.")]
PauseAfter = Annotated[
    int, typer.Option(metavar="N", min=1, help="Pause after this many stops in a row with one code.")
]
AnyJob = Annotated[
    int | None, typer.Argument(metavar="[JOB]", help="The number that `submit` printed. [default: all]")
]
