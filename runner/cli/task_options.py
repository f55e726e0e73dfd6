"""The options that `freeze`, `mine` and `import` share."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from runner.freezing.options import FreezeOptions

Repository = Annotated[
    str, typer.Argument(metavar="REPO", help="A Git repository, or a project's folder in one.")
]
Setup = Annotated[
    str | None, typer.Option(metavar="CMD", help="Installs what the tests need. [default: detected]")
]
Test = Annotated[
    str | None, typer.Option(metavar="CMD", help="Writes JUnit XML or TAP to {report}. [default: detected]")
]
Allow = Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only these may change.")]
Protect = Annotated[list[str] | None, typer.Option(metavar="GLOB", help="These may not change.")]
TestPath = Annotated[
    list[str] | None, typer.Option("--test-path", metavar="GLOB", help="These are tests too; !GLOB are not.")
]
Tool = Annotated[
    list[str] | None, typer.Option("--tool", metavar="NAME", help="A program that the tests need.")
]
Subdir = Annotated[str, typer.Option(metavar="DIR", help="The project's folder in the repository.")]
LocalPorts = Annotated[bool, typer.Option("--local-ports", help="The tests listen on loopback.")]
TestTimeout = Annotated[int, typer.Option(metavar="N", min=1, help="For one run of the tests.")]
Repeat = Annotated[int, typer.Option(metavar="N", min=1, help="Runs before and after the fix.")]
AcceptLeak = Annotated[
    bool, typer.Option("--accept-leak", help="Keep the task though a copy of its fix cannot be hidden.")
]


def freeze_options(parameters: Mapping[str, Any]) -> "FreezeOptions":
    """From those parameters of a command that are named like its fields, and were given."""
    from runner.freezing.options import FreezeOptions

    names = {field.name for field in dataclasses.fields(FreezeOptions)} & parameters.keys()
    return FreezeOptions(**{name: parameters[name] for name in names if parameters[name] not in (None, [])})
