"""The options of `freeze`, and the commands that follow from them and from detection."""

import posixpath
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from runner.ecosystems import ECOSYSTEMS
from runner.ecosystems.detection import choose_ecosystem, project_folder, read_command
from runner.ecosystems.project import Project
from runner.errors import BadInput, Refused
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
    test_timeout_seconds: int = 600
    repeat: int = 3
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
    programs: frozenset[str]
    runner: str | None
    only_installs: bool
    """Whether set-up does nothing else."""
    detected: str = ""
    """What was not given but found, in words."""

    def __str__(self) -> str:
        place = f" in {self.subdir}/" if self.subdir else ""
        return f"Detected {self.detected}{place}.\n  set-up: {self.setups[0] or 'none'}\n  test: {self.test}"


def choose_commands(
    options: FreezeOptions, tree: Project, tests: Sequence[str], fix: Sequence[str]
) -> Commands:
    """The given and detected commands for the fix commit's `tree`. Given ones run at its root by default."""
    subdir, setup, test = options.folder, read_command(options.setup or ""), read_command(options.test or "")
    given = Commands(
        subdir,
        (options.setup or "",),
        options.test or "",
        setup.programs | test.programs,
        test.runner,
        setup.only_installs,
    )
    if options.setup is not None and options.test is not None:
        return given
    ecosystem = choose_ecosystem(tree.within(subdir), tests, fix)
    if ecosystem and not subdir and options.setup is None and options.test is None:
        subdir = project_folder(tree, ecosystem, tests)
    found = ecosystem.detect(tree.within(subdir)) if ecosystem else None
    if options.test and not (found and (found.declared or test.runner == found.runner)):
        return given
    if found is None:
        *others, last = (name for each in ECOSYSTEMS for name in each.frameworks)
        raise Refused(
            "not-detected",
            f"No {', '.join(others)} or {last} suite was found. Give the commands with --setup and --test.",
        )
    setups = (found.setup, *([found.fallback_setup] if found.fallback_setup else []))
    sources = f", from {' and '.join(found.sources)}" if found.sources else ""
    return Commands(
        subdir,
        setups if options.setup is None else given.setups,
        options.test or found.test,
        given.programs | (found.programs if found.setup or not options.test else frozenset()),
        test.runner if options.test else found.runner,
        options.setup is None or setup.only_installs,
        found.framework + sources,
    )
