"""What a person may say about a task, and the commands that follow once detection has filled the gaps."""

import posixpath
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from runner.ecosystems.detection import detect, language_of, project_folder
from runner.ecosystems.project import Project
from runner.errors import BadInput, Refused
from runner.formats.defaults import REPEAT, TEST_TIMEOUT_SECONDS
from runner.scoring.scope import compile_patterns


@dataclass(frozen=True)
class FreezeOptions:
    base: str | None = None
    prompt: str | None = None
    """The text itself. The commit message when absent."""
    setup: str | None = None
    """Detected when absent; empty for none."""
    test: str | None = None
    allow: Sequence[str] = ()
    protect: Sequence[str] = ()
    test_paths: Sequence[str] = ()
    """Added to the default patterns for test files."""
    tools: Sequence[str] = ()
    subdir: str = ""
    local_ports: bool = False
    test_timeout_seconds: int = TEST_TIMEOUT_SECONDS
    repeat: int = REPEAT
    accept_leak: bool = False
    name: str | None = None
    bundled: bool = False

    def check(self) -> None:
        compile_patterns([*self.allow, *self.protect, *self.test_paths])
        for name, command in (("set-up", self.setup), ("test", self.test)):
            try:
                shlex.split(command or "", comments=True)
            except ValueError as error:
                raise BadInput(f"The {name} command is not valid shell: {error}.") from None
        if self.test is not None and not self.test.strip():
            raise BadInput("The test command is empty.")
        if self.prompt is not None and not self.prompt.strip():
            raise BadInput("The prompt is empty.")
        if self.folder.startswith("/") or ".." in self.folder.split("/"):
            raise BadInput(f"--subdir must be a folder inside the repository, not {self.subdir}.")

    @property
    def folder(self) -> str:
        folder = posixpath.normpath(self.subdir)
        return "" if folder == "." else folder


@dataclass(frozen=True)
class Commands:
    subdir: str
    setups: tuple[str, ...]
    """To try in turn."""
    test: str
    detected: str = ""
    """What was not given but found, in words."""

    def __str__(self) -> str:
        place = f" in {self.subdir}/" if self.subdir else ""
        return f"Detected {self.detected}{place}.\n  set-up: {self.setups[0] or 'none'}\n  test: {self.test}"


def choose_commands(
    options: FreezeOptions, tree: Project, tests: Sequence[str], fix: Sequence[str]
) -> Commands:
    """`tree` is the fix commit's. Given commands run at its root unless a folder is named."""
    subdir = options.folder
    if options.setup is not None and options.test is not None:
        return Commands(subdir, (options.setup,), options.test)
    language = language_of(tree.within(subdir), tests, fix)
    if language and not subdir and options.setup is None and options.test is None:
        subdir = project_folder(tree, language, tests)
    found = detect(tree.within(subdir), language) if language else None
    if options.test and not (found and (found.declared or "pytest" in options.test)):
        return Commands(subdir, ("",), options.test)
    if found is None:
        raise Refused(
            "not-detected",
            "No pytest, unittest, node --test, tape, tap, mocha, jest or vitest suite was found. "
            "Give the commands with --setup and --test.",
        )
    setups = (found.setup, *([found.fallback_setup] if found.fallback_setup else []))
    sources = f", from {' and '.join(found.sources)}" if found.sources else ""
    return Commands(
        subdir,
        setups if options.setup is None else (options.setup,),
        options.test or found.test,
        found.framework + sources,
    )
