"""The options that `freeze`, `mine` and `import` share."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

from runner.cli.options import argument, flag, option
from runner.formats.loading import user_path
from runner.freezing.options import FreezeOptions
from runner.review.messages import read_prompts

Repository = Annotated[str, argument("REPO", "A Git repository, or a project's folder in one.")]
Revisions = Annotated[list[str] | None, option("REV", "A branch or a range to walk. [default: HEAD]")]
Commits = Annotated[list[str] | None, option("COMMIT", "Try only these commits.", "--commit")]
_MEND = "Add the names and texts that the tests need to the prompt."
Mend = Annotated[bool, flag(_MEND, "--mend/--no-mend")]


@dataclass(frozen=True)
class TaskFlags:
    setup: Annotated[str | None, option("CMD", "Installs what the tests need. [default: detected]")] = None
    test: Annotated[str | None, option("CMD", "Writes JUnit XML or TAP to {report}. [default: detected]")] = (
        None
    )
    tools: Annotated[list[str] | None, option("NAME", "A program that the tests need.", "--tool")] = None
    subdir: Annotated[str | None, option("DIR", "The project's folder in the repository.")] = None
    local_ports: Annotated[bool, flag("The tests listen on loopback.", "--local-ports")] = False
    test_timeout_seconds: Annotated[
        int | None,
        option("N", f"For one run of the tests. [default: {FreezeOptions.test_timeout_seconds}]", min=1),
    ] = None
    repeat: Annotated[
        int | None, option("N", f"Runs before and after the fix. [default: {FreezeOptions.repeat}]", min=1)
    ] = None
    accept_leak: Annotated[
        bool, flag("Keep the task though a copy of its fix cannot be hidden.", "--accept-leak")
    ] = False
    python: Annotated[
        str | None, option("VERSION", "Or an interpreter's path. [default: by the project and the date]")
    ] = None
    as_of: Annotated[
        str | None, option("DATE", "Install packages released by then. [default: the commit's date]")
    ] = None
    whole_suite: Annotated[bool, flag("Require the whole suite, however slow.", "--whole-suite")] = False
    review: Annotated[
        bool | None, flag("Look for what makes the task unfair. [default: review]", "--review/--no-review")
    ] = None
    review_seconds: Annotated[
        int | None, option("N", "For the review's tests. [default: a third of the time to freeze]", min=0)
    ] = None
    mend: Annotated[bool | None, flag(f"{_MEND} [default: mend]", "--mend/--no-mend")] = None

    def given(self) -> dict[str, Any]:
        """Those that were typed. Each default here is one that cannot be typed, so that a typed one is told apart."""
        values = {
            each.name: getattr(self, each.name)
            for each in fields(self)
            if getattr(self, each.name) != each.default
        }
        given = {name: value for name, value in values.items() if value != []}
        if "prompts" in given:
            given["prompts"] = read_prompts(user_path(given["prompts"]))
        return given

    def options(self) -> FreezeOptions:
        return FreezeOptions(**self.given())


@dataclass(frozen=True)
class CommitFlags(TaskFlags):
    allow: Annotated[list[str] | None, option("GLOB", "Only these may change.")] = None
    protect: Annotated[list[str] | None, option("GLOB", "These may not change.")] = None
    test_paths: Annotated[
        list[str] | None, option("GLOB", "These are tests too; !GLOB are not.", "--test-path")
    ] = None
    prompts: Annotated[str | None, option("FILE", "Prompts by commit, as JSON or TOML.")] = None
