"""Makes a task's test commands from the way in which a package runs its tests."""

import re
import shlex
from collections.abc import Sequence

from runner.ecosystems.node.scripts import BUILDERS, Command, NodeTests
from runner.ecosystems.node.setups import JEST_REPORTER
from runner.ecosystems.node.workspaces import Package

_PATHS = re.compile(r"\*|/|\.[cm]?[jt]sx?$|^(tests?|specs?|src|lib|\.)$|^(\$\(|`)(find|ls|git ls-files) ")
_LOADING_OPTIONS = ("-r", "--require", "--import", "--loader", "--preload", "--file", "--compilers")
_SETTINGS_OPTIONS = ("-c", "--config", "--opts", "--env-file", "--projects", "--project")
_FOLDER_OPTIONS = ("-i", "--ignore", "--exclude", "--root", "--rootDir", "--dir")
_TAKE_A_PATH = _LOADING_OPTIONS + _SETTINGS_OPTIONS + _FOLDER_OPTIONS
_MOCHA_OPTIONS = {"--exit": 4, "--no-bail": 6}
"""With the first major version that has each."""


def test_commands(
    found: NodeTests, arguments: Command, tested: Package, packages: Sequence[Package]
) -> tuple[str, str]:
    """The command for a package's whole suite, and the one for chosen files."""
    versions = {**packages[0].needs, **tested.needs}
    major = re.search(r"\d+", versions.get(found.runner, ""))
    # A workspace installs a program for one member or for all, and PATH leads to either.
    folder = "" if packages[1:] else "node_modules/.bin/"
    # A script often lets a database step fail, as when what it makes is there already.
    steps = [
        f"{folder}{' '.join(step)} >&2" if step[0] in BUILDERS else f"({' '.join(step)} >&2 || true)"
        for step in found.builds
    ]

    def command(words: Command) -> str:
        own_reporter = "jest-junit" not in versions
        reporting = _reporting(found.runner, folder, words, int(major[0]) if major else 999, own_reporter)
        return " && ".join([*steps, " ".join([*found.variables, *reporting])])

    selecting = command(_without_paths(arguments))
    if found.runner == "jest":
        selecting += " --runTestsByPath"
    return command(arguments), f"{selecting} {{tests}}"


def _without_paths(arguments: Command) -> Command:
    """The arguments less those that say which files to run."""
    return [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if word.startswith("-") or before in _TAKE_A_PATH or not _PATHS.search(word.strip("'\""))
    ]


def _reporting(runner: str, folder: str, arguments: Command, major: int, own_reporter: bool) -> Command:
    """The runner's command, made to run every test once and to write a report."""
    if runner == "node --test":
        return [runner, "--test-reporter=tap", "--test-reporter-destination={report}", *arguments]
    if runner == "bun test":
        return [runner, "--reporter=junit --reporter-outfile={report}", *arguments]
    flags = [word for word in arguments if word.startswith("--experimental")]
    arguments = [word for word in arguments if word not in flags]
    program = [f"{folder}{runner}"]
    if flags:
        program.insert(0, f"NODE_OPTIONS={shlex.quote(' '.join(flags))}")
    if runner == "vitest":
        rest = arguments[1:] if arguments[:1] in (["run"], ["watch"]) else arguments
        return [*program, "run", *rest, "--coverage.enabled=false --reporter=junit --outputFile={report}"]
    if runner == "jest":
        names = "JEST_JUNIT_CLASSNAME={filepath} JEST_JUNIT_TITLE='{classname} {title}'"
        options = "--ci --bail=0 --coverage=false --reporters=default"
        reporter = f"--reporters={JEST_REPORTER if own_reporter else 'jest-junit'}"
        return ["JEST_JUNIT_OUTPUT_FILE={report}", names, *program, *arguments, options, reporter]
    if runner == "mocha":
        known = [option for option, since in _MOCHA_OPTIONS.items() if major >= since]
        return [*program, *arguments, *known, "--reporter xunit --reporter-options output={report}"]
    if runner == "tap":
        coverage = "--disable-coverage --allow-empty-coverage" if major >= 18 else "--no-coverage"
        return [*program, "--reporter=tap", coverage, *arguments]
    return [*program, *(["--tap", "--no-fail-fast"] if runner == "ava" else []), *arguments]
