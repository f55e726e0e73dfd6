"""The options of the commands that make tasks: `freeze`, `mine`, `import` and `edit`."""

import posixpath
import re
import shlex
from typing import Annotated, Self

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, StrictBool, model_validator

from runner.formats.addresses import token_in_command
from runner.formats.base import Positive, digest_of
from runner.formats.loading import read_text
from runner.formats.model import SharedModelOptions, price_in_dollars
from runner.formats.options import Count, Day, Flag, Jobs, Options, switch
from runner.formats.prices import Rates
from runner.formats.prompts import checked_prompts, read_prompts
from runner.formats.review import CONCERN_CODES
from runner.formats.task import TEST_SECONDS, CheckName

_QUOTED = re.compile(r"""(["']).*?\1""", re.DOTALL)
_DIGEST_BASE: dict[str, object] = {
    **dict.fromkeys(["base", "prompt", "setup", "test", "name", "python", "as_of", "test_files", "review_seconds"]),
    **dict.fromkeys(["local_ports", "accept_leak", "bundled", "whole_suite", "published_prompt"], False),
    **{key: [] for key in ("allow", "protect", "test_paths", "tools")},
    "subdir": "", "test_timeout_seconds": 600, "repeat": 3, "prompts": {}, "review": True, "mend": True,
}  # fmt: skip
"""What the digests in stored `mine.json` and `import.json` cover besides the given options. It never changes."""


def _not_empty(noun: str) -> AfterValidator:
    def check(value: str) -> str:
        if not value.strip():
            raise ValueError(f"the {noun} is empty")
        return value

    return AfterValidator(check)


def _no_nul(value: str) -> str:
    if "\0" in value:
        raise ValueError("must not hold a NUL")
    return value


def _shell(command: str) -> str:
    try:
        shlex.split(command, comments=True)
    except ValueError as error:
        raise ValueError(f"the command is not valid shell: {error}") from None
    if "\N{NO-BREAK SPACE}" in _QUOTED.sub("", command):
        raise ValueError(
            "the command has a no-break space, as pasted text may. Type a plain one, or quote it"
        )
    if token_in_command(command):
        raise ValueError(
            "the command has an address with a password or a token, and a task stores its commands. Put the "
            "address in your package manager's settings, or in a variable such as PIP_INDEX_URL"
        )
    return command


def _pattern(pattern: str) -> str:
    try:
        GitIgnoreSpec.from_lines([pattern], backend="simple")
    except ValueError:
        raise ValueError(f"must be a pattern in gitignore syntax, not {pattern[:40]!r}") from None
    return pattern


def _subdir(value: str) -> str:
    if posixpath.normpath(value).split("/")[0] in ("", ".."):
        raise ValueError(f"must be a folder inside the repository, not {value}")
    return value


def _title(value: str) -> str:
    if len(value.strip().splitlines()) != 1:
        raise ValueError("must be one line")
    return value


def _concern(code: str) -> str:
    if code not in CONCERN_CODES:
        raise ValueError(f"must be one of {', '.join(CONCERN_CODES)}, not {code[:40]!r}")
    return code


Word = Annotated[str, AfterValidator(_no_nul)]
"""Text that can be passed to a program."""
Shell = Annotated[Word, AfterValidator(_shell)]
Pattern = Annotated[Word, AfterValidator(_pattern)]
Prompt = Annotated[str, _not_empty("prompt")]
DetectChecks = Annotated[StrictBool, switch("Find the project's linters, formatters and type checkers.")]
Mend = Annotated[
    StrictBool, Flag("", "Add the names and texts that the tests need to the prompt.", has_opposite=True)
]


class TaskOptions(Options):
    """How a task's environment is built, and its tests are run and reviewed."""

    setup: Annotated[Shell | None, Flag("CMD", "Installs what the tests need.", default="detected")] = None
    """Empty for no set-up."""
    test: Annotated[
        Annotated[Shell, _not_empty("command")] | None,
        Flag("CMD", "Writes JUnit XML or TAP to {report}.", default="detected"),
    ] = None
    tools: Annotated[list[Word], Flag("NAME", "A program that the tests need.", "--tool")] = []
    services: Annotated[
        list[Word] | None,
        Flag(
            "NAME",
            "A server that the tests need: postgres, redis, mysql, its URL, or none.",
            "--service",
            "detected",
        ),
    ] = None
    subdir: Annotated[
        Word, AfterValidator(_subdir), Flag("DIR", "The project's folder in the repository.")
    ] = ""
    local_ports: Annotated[StrictBool, switch("The tests listen on loopback.")] = False
    test_timeout_seconds: Annotated[
        Positive | None,
        Flag("N", "For one run of the tests.", default=f"{TEST_SECONDS}, or less if the tests hang"),
    ] = None
    repeat: Annotated[Positive, Flag("N", "Runs before and after the fix.")] = 3
    accept_leak: Annotated[StrictBool, switch("Keep the task though a copy of its fix cannot be hidden.")] = (
        False
    )
    python: Annotated[
        Word | None, Flag("VERSION", "Or an interpreter's path.", default="by the project and the date")
    ] = None
    as_of: Annotated[
        Day | None, Flag("DATE", "Install packages released by then.", default="the commit's date")
    ] = None
    whole_suite: Annotated[StrictBool, switch("Require every test of the suite, however slow.")] = False
    narrow_suite: Annotated[
        StrictBool,
        switch("Judge patches by the required tests alone, without the rest. Each result says so."),
    ] = False
    review: Annotated[StrictBool, switch("Look for what makes the task unfair.")] = True
    review_seconds: Annotated[
        Count | None, Flag("N", "For the review's tests.", default="a third of the time to freeze")
    ] = None
    mend: Mend = True

    @property
    def folder(self) -> str:
        """The normal form of `subdir`, which is empty for the root."""
        folder = posixpath.normpath(self.subdir)
        return "" if folder == "." else folder

    @property
    def digest(self) -> str:
        """A digest of the options that can change whether a commit is refused."""
        names = {*CommitOptions.model_fields, "writer"} - set(CheckOptions.model_fields)
        chosen = self.model_dump(mode="json", include=names, exclude_defaults=True)
        return digest_of(_DIGEST_BASE | chosen)


class ImportOptions(TaskOptions):
    """A published statement stays as it is unless the user asks, so that scores compare with published ones."""

    mend: Mend = False


class ScopeOptions(Options):
    """Which files a patch may change, and which are tests."""

    allow: Annotated[list[Pattern], Flag("GLOB", "Only these may change.")] = []
    protect: Annotated[list[Pattern], Flag("GLOB", "These may not change.")] = []
    test_paths: Annotated[
        list[Pattern], Flag("GLOB", "These are tests too; !GLOB are not.", "--test-path")
    ] = []


class CheckOptions(Options):
    """Which linters, formatters, type checkers and builds a task runs on each patch."""

    checks: Annotated[
        dict[CheckName, Shell],
        Flag("NAME=COMMAND", "A further check of patches. NAME= leaves one out.", "--check", pairs=str.strip),
    ] = {}
    detect_checks: DetectChecks = True


class CommitOptions(TaskOptions, ScopeOptions, CheckOptions):
    """What `freeze`, `mine` and `compare` share."""

    prompts: Annotated[
        dict[str, str],
        AfterValidator(checked_prompts),
        Flag("FILE", "Prompts by commit, as JSON or TOML.", read=read_prompts),
    ] = {}


class WriterChoice(SharedModelOptions):
    """The model that writes prompts, and its server."""

    writer: Annotated[str | None, Flag("MODEL", "Writes each prompt as a user's report.")] = None
    prices: Annotated[
        Rates | None,
        Flag("KIND=D", "The writer's dollars per million tokens.", "--price", pairs=price_in_dollars),
    ] = None


class WriterOptions(WriterChoice):
    """For a command that has no other model."""

    @model_validator(mode="after")
    def _needs_writer(self) -> Self:
        fields = WriterChoice.model_fields
        given = [name for name, field in fields.items() if getattr(self, name) != field.default]
        if given and not self.writer:
            raise ValueError(f"{self.flag_name(given[0])} is only used with --writer")
        return self


class FreezeOptions(WriterOptions, CommitOptions):
    base: Annotated[Word | None, Flag("COMMIT", "Where the task starts.", default="the first parent")] = None
    prompt: Annotated[
        Prompt | None, Flag("FILE", "What the agent is told.", default="the commit message", read=read_text)
    ] = None
    jobs: Jobs = None


class WalkOptions(Options):
    """Which commits are tried."""

    revisions: Annotated[
        list[Word], Flag("REV", "A branch or a range to walk.", "--revision", default="HEAD")
    ] = []
    commits: Annotated[list[Word], Flag("COMMIT", "Try only these commits.", "--commit")] = []


class SelectionOptions(WalkOptions):
    limit: Annotated[Positive | None, Flag("N", "Stop at N tasks.")] = None
    """A few more are frozen if some are doubtful, and those give way."""


class MineOptions(WriterOptions, SelectionOptions, CommitOptions):
    retry: Annotated[StrictBool, switch("Try refused commits again.")] = False
    jobs: Jobs = None


class EditOptions(WriterOptions, CheckOptions):
    detect_checks: DetectChecks = False
    prompt: Annotated[Prompt | None, Flag("FILE", "The new prompt.", read=read_text)] = None
    title: Annotated[
        Annotated[str, AfterValidator(_title)] | None, Flag("TEXT", "What reports call the task.")
    ] = None
    dismiss: Annotated[
        list[Annotated[str, AfterValidator(_concern)]], Flag("CODE", "A concern that does not hold.")
    ] = []
    reason: Annotated[str | None, Flag("TEXT", "Why it does not.")] = None
    review: Annotated[StrictBool, switch("Run the review's tests again.")] = False
    review_seconds: Annotated[Count, Flag("N", "For those.")] = 120
    mend: Mend = True
    accept_leak: Annotated[StrictBool, switch("Take a prompt that spells out the fix.")] = False

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if bool(self.dismiss) != bool((self.reason or "").strip()):
            raise ValueError("--dismiss and --reason go together: say why the concern does not hold")
        if "review_seconds" in self.model_fields_set and not self.review:
            raise ValueError("--review-seconds goes with --review")
        if not self.model_dump(exclude_defaults=True, exclude={"accept_leak"}):
            raise ValueError(
                "Nothing to change. Give --prompt, --writer, --title, --dismiss, --review, --no-mend, --check "
                "or --detect-checks"
            )
        return self
