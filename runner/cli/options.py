"""Arguments and options that several commands take."""

from typing import Annotated

import typer

TaskArgument = Annotated[str, typer.Argument(metavar="TASK", help="A task folder, or a bundled task's name.")]
ContractArgument = Annotated[str, typer.Argument(metavar="CONTRACT", help="A file that `replay lock` wrote.")]
RunOut = Annotated[
    str | None,
    typer.Option("--out", metavar="RUN", help="A new folder for the run. [default: in the state folder]"),
]
MovedTask = Annotated[
    str | None, typer.Option("--task", metavar="TASK", help="Where the task is, if it has moved.")
]
Explore = Annotated[bool, typer.Option("--explore", help="Spend no attempt; the run is reported apart.")]
SharedLoopback = Annotated[
    bool,
    typer.Option(
        "--accept-shared-loopback", help="On macOS, let tests that need a port use this machine's loopback."
    ),
]
