"""Arguments and options that several commands take."""

from typing import Annotated, Any

import typer

from runner.formats.options import SHARED_LOOPBACK


def argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text)


def option(metavar: str, text: str, *names: str, **bounds: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **bounds)


def flag(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text)


Repository = Annotated[str, argument("REPO", "A Git repository, or a project's folder in one.")]
TaskArgument = Annotated[str, argument("TASK", "A task folder, or a bundled task's name.")]
ContractArgument = Annotated[str, argument("CONTRACT", "A file that `replay lock` wrote.")]
RunOut = Annotated[
    str | None, option("RUN", "A new folder for the run. [default: in the state folder]", "--out")
]
MovedTask = Annotated[str | None, option("TASK", "Where the task is, if it has moved.", "--task")]
Explore = Annotated[bool, flag("Spend no attempt; the run is reported apart.", "--explore")]
SharedLoopback = Annotated[bool, flag(SHARED_LOOPBACK.help, "--accept-shared-loopback")]
AnyJob = Annotated[int | None, argument("[JOB]", "The number that `submit` printed. [default: all]")]
Json = Annotated[bool, flag("Print one JSON document on stdout.", "--json")]
NewFolder = Annotated[str, option("DIR", "The new folder to write.")]
