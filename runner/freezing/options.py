"""The options of `freeze`, and the commands that follow from them and from detection."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from runner.ecosystems import ECOSYSTEMS
from runner.ecosystems.base import Detected, Setup
from runner.ecosystems.detection import TypedCommand, choose_ecosystem, project_folder, read_command
from runner.ecosystems.project import Project
from runner.errors import Refused
from runner.formats.task_options import FreezeOptions
from runner.scoring.selection import TESTS

MACHINE_FAULTS = ("index-unreachable", "tool-missing")
"""Refusals that say nothing about the commit, which is therefore tried again."""


@dataclass(frozen=True)
class Preset:
    """What the runner's own callers know of a task beforehand. No user sets these."""

    name: str | None = None
    bundled: bool = False
    test_files: Sequence[str] | None = None
    """Require only the tests of these files and of the changed ones, where the runner can choose files."""
    published_prompt: bool = False
    """The prompt is not ours to change, so one that quotes the fix is recorded as a leak and not refused."""


NO_PRESET = Preset()


@dataclass(frozen=True)
class Commands:
    subdir: str
    setup: Setup
    test: str
    selecting: str
    programs: frozenset[str]
    runner: str | None
    typed_setup: TypedCommand | None
    detected: str = ""
    """What was not given but found, in words."""
    second: Detected | None = None
    """Other tests to try, if these do not show the fix."""
    doctests: bool = False

    def __str__(self) -> str:
        place = f" in {self.subdir}/" if self.subdir else ""
        runtimes = f" ({', '.join(self.setup.runtimes)})" if self.setup.runtimes else ""
        setup = f"set-up{runtimes}: {self.setup.command or 'none'}"
        return f"Detected {self.detected}{place}.\n  {setup}\n  test: {self.test}"


def choose_commands(
    options: FreezeOptions, tree: Project, tests: Sequence[str], fix: Sequence[str]
) -> Commands:
    """The given and detected commands for the fix commit's `tree`. Given ones run at its root by default."""
    subdir, setup, test = options.folder, read_command(options.setup or ""), read_command(options.test or "")
    typed = options.test or ""
    called = (each.roles.scripts_called(tree.within(subdir), typed.split()) for each in ECOSYSTEMS)
    test = test._replace(runner=test.runner or read_command(" ".join(called)).runner)
    given = Commands(
        subdir,
        Setup(options.setup or "", as_of=options.as_of or ""),
        typed.replace(TESTS, "").strip() if TESTS in typed else typed,
        typed if TESTS in typed else "",
        setup.programs | test.programs,
        test.runner,
        setup,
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
    sources = f", from {' and '.join(found.sources)}" if found.sources else ""
    programs = given.programs | (found.programs if found.setup.command or not options.test else frozenset())
    chosen = dataclasses.replace(given, subdir=subdir, programs=programs, detected=found.framework + sources)
    if options.setup is None:
        chosen = dataclasses.replace(chosen, setup=found.setup, typed_setup=None)
    if options.test is None:
        chosen = dataclasses.replace(chosen, test=found.test, selecting=found.selecting, runner=found.runner)
        folder = subdir if found.folder is None else found.folder
        chosen = dataclasses.replace(chosen, subdir=folder, second=found.second)
    return chosen
