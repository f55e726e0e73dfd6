"""The seam between the runner and a language."""

import posixpath
import shutil
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from runner.ecosystems.planting import Watch
from runner.ecosystems.project import Project
from runner.ecosystems.roles import Roles
from runner.ecosystems.syntax import Grammar
from runner.formats.environment import Environment
from runner.formats.task import EnvironmentSpec, Outcome, Scope
from runner.git.plumbing import Changes


class Failure(NamedTuple):
    """Why an environment is not good enough."""

    stage: Literal["runtime", "setup", "tests"]
    output: str
    severe: bool = True
    """False when the tests show the fix and few fail, so that only a plain cause is worth mending."""


@dataclass(frozen=True)
class Setup:
    """One way to build an environment. An ecosystem subclasses it to mend failures by their cause."""

    command: str
    runtimes: tuple[str, ...] = ()
    """Such as `python@3.8`."""
    as_of: str = ""
    fallback: "Setup | None" = None

    def mended(self, failure: Failure) -> "Setup | None":
        """What to try next, if anything."""
        return None if failure.stage == "tests" else self.fallback


@dataclass(frozen=True)
class Detected:
    """The commands for one project, and what they were drawn from."""

    framework: str
    setup: Setup
    """It only installs packages, so commits with equal dependency files can share its result."""
    test: str
    programs: frozenset[str]
    """What the commands start."""
    runner: str | None = None
    """The name of the `TestRunner` that `test` starts."""
    sources: tuple[str, ...] = ()
    selecting: str = ""
    """Like `test`, for only the test files that take the place of `{tests}`."""
    declared: bool = True
    """Whether the project itself says that it has something to install."""
    folder: str | None = None
    """Where the tests run, if not in the project's own folder: a workspace may run those of all its members."""
    second: "Detected | None" = None
    """Other tests in the same environment, to try if these do not show the fix."""
    mends: str = "no-fail-to-pass"
    """As a `second`, the refusal after which it is tried."""


class Rebuild(NamedTuple):
    """A command that works offline, and the patterns of the files whose change calls for it."""

    command: str
    when: tuple[str, ...]


class Results(NamedTuple):
    """What a runner said in a format of its own."""

    rows: list[tuple[str, Outcome]]
    broke_off: bool
    """Whether a crash kept some tests from running, while others went on."""


class InlineTests(NamedTuple):
    """For a language whose tests may lie inside its source files."""

    find: Callable[[bytes], list[bytes]]
    graft: Callable[[bytes, bytes], bytes]
    """Gives the code of its first argument, with the tests of its second."""


class TypeChecker(NamedTuple):
    """For a language whose tests run though their types are wrong. Paths are relative to the project's folder."""

    takes: Callable[[str], bool]
    command: Callable[[Project, Iterable[str]], str]
    """Checks these files, and others. Empty if the project has no settings for them."""
    errors: Callable[[str], Iterable[tuple[str, str]]]
    """The path and the message of each error in that command's output."""
    planted: str
    """Source to append to a file, which gives one error that names `{name}`."""
    settings: tuple[str, ...]
    """The patterns of the files that could turn the check off."""


class SwebenchLog(NamedTuple):
    """How SWE-bench reads a test runner's output: its parser, a shell line to run first, and a filter."""

    parser: str
    prelude: str
    filter: str


@dataclass(frozen=True)
class TestRunner:
    """A test runner: how to plant a failing test in its files, and how to run only some of them.

    Paths for choosing tests are relative to the project's folder.
    """

    name: str
    command: str
    """A pattern by which it is known in a command that the user typed."""
    can_host: Callable[[str, bytes], bool] = lambda path, data: False
    planted: Callable[[str, bytes], str] = lambda path, data: ""
    """The source to append to a test file, with `{name}`, and the unequal strings `{left}` and `{right}`."""
    planted_count: int = 0
    """How many failures the planted source gives at the least."""
    plant_at: Callable[[bytes], int] = len
    """Where in a file to put it."""
    watches: Mapping[str, Watch] = field(default_factory=dict)
    """What else can be watched from within a test file, by the names in `planting.py`."""
    rewrites: Callable[[Project], Mapping[str, bytes]] | None = None
    """New contents for the test files of a tree, where its report would show a test as passed that has not."""
    hides_errors: bool = False
    """Whether an error between tests may show only in the exit status, or only while no test fails."""
    only: Callable[[Collection[str]], Mapping[str, str]] | None = None
    """Variables with which it runs these tests, by id, and few others."""
    read: Callable[[str], Results] | None = None
    """Reads its own output, if it can write neither JUnit XML nor TAP."""
    messages: Callable[[str], Mapping[str, str]] = lambda output: {}
    """What each test said in that output, by its id or by what follows the id's first `::`. For a reader only."""
    swebench_log: SwebenchLog | None = None
    holds_tests: Callable[[str, bytes], bool] = lambda path, data: False
    """Whether a test file can be run, unlike a helper or data."""
    argument: Callable[[str, Container[str]], str] = lambda path, paths: path
    """What names a test file in `{tests}`, given the project's paths."""
    owns: Callable[[str, str], bool] = lambda path, test: False
    """Whether a test's id shows that it is in this file."""
    plain_id: Callable[[str], str] = str
    """A test's id without the part that depends on which other files run."""
    compiles_together: bool = False
    """Whether taking one test file out of the tree may keep the others from compiling."""
    isolating: Mapping[str, str] | None = None
    """Variables with which it writes the running test's name to `$REPLAY_RUNNING`, and skips `$REPLAY_LEAVE_OUT`."""


@dataclass
class Layout:
    """One workspace. `Ecosystem.activate` adds to `programs`, `path`, `variables` and `mirrors`."""

    environment: Environment
    tree: Path
    inputs: Path
    scratch: Path
    subdir: str
    import_roots: Sequence[str]
    programs: dict[str, Path]
    """Linked into a folder on `PATH`, by name."""
    path: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    mirrors: dict[Path, Path] = field(default_factory=dict)
    """Writable folders in `scratch`, each of which starts with a link to every file of a shared one."""


@dataclass
class Build:
    """One run of a set-up command."""

    layout: Layout
    project: Project
    """The project's folder, as set-up finds it."""
    variables: dict[str, str]
    downloads: Path
    """A cache that all builds share."""
    pinned: EnvironmentSpec | None
    """For a rebuild, the versions to install."""
    original: Mapping[str, bytes]
    """The base's own content of each dependency file that set-up sees in the commit's version."""
    readable: list[Path]
    """What set-up may read beyond its tools."""
    packages: list[str] = field(default_factory=list)
    """The versions that were installed."""

    def move(self, path: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self.layout.tree / path, target)

    def keep(self, path: str, *, from_sources: bool = True) -> None:
        """Store a file that set-up generated, so that every tree gets it."""
        environment = self.layout.environment
        self.move(path, environment.generated / path)
        environment.manifest.generated.append(path)
        environment.manifest.from_sources |= from_sources


class Ecosystem:
    """What the runner knows of one language. The defaults know and do nothing.

    A task may use several ecosystems, so every method is called on all of them. Each decides from its
    arguments whether it has a part.
    """

    suffixes: tuple[str, ...] = ()
    """Of its source files."""
    related_suffixes: tuple[str, ...] = ()
    """Of other files that can hold a copy of its source."""
    grammars: Mapping[str, Grammar] = {}
    """By suffix."""
    compiled: bool = False
    """Whether a source file that a test command names is code under test, and not a script."""
    markers: tuple[str, ...] = ()
    """Files that mark a project's folder, the most certain first. With none, no project is detected."""
    frameworks: tuple[str, ...] = ()
    """The test frameworks that `detect` finds."""
    test_runners: tuple[TestRunner, ...] = ()
    roles: Roles = Roles()
    """Tells what its files do, where their names mislead."""
    inline_tests: InlineTests | None = None
    type_checker: TypeChecker | None = None
    test_patterns: tuple[str, ...] = ()
    """Its test files, beyond `patterns.TEST_PATTERNS`."""
    build_files: Mapping[str, tuple[str, ...]] = {}
    """By program, the files that are protected when the test command names that program."""
    dependency_files: tuple[str, ...] = ()
    """Regular expressions for the files that decide what set-up installs."""
    recorded_locks: tuple[str, ...] = ()
    """The names of lock files that a build writes, and a rebuild installs from."""
    install_commands: tuple[str, ...] = ()
    """Regular expressions for commands that do nothing but install packages."""
    installer_prefixes: tuple[str, ...] = ()
    """Variables that start with one of these and `_` are passed to set-up."""
    caches: tuple[str, ...] = ()
    """What running its tests leaves in a tree, in gitignore syntax."""
    package_folders: tuple[str, ...] = ()
    """The names of folders that hold installed packages."""
    libraries: tuple[str, ...] | None = None
    """Where an installation prefix keeps its libraries. With None, the leak scan searches the whole system."""
    tools: Mapping[str, str] = {}
    """Programs that `doctor` looks for, with what to say when one is missing."""
    runtimes: tuple[str, ...] = ()
    """The programs that `provide` can find or install at a version."""
    brings: Mapping[str, str] = {}
    """By program, another that comes with it when the user names it as a tool."""
    locate_command: tuple[str, ...] = ()
    """Prints, one to a line, where each module that is named after it would be loaded from."""

    def detect(self, project: Project) -> Detected | None:
        return None

    def is_project(self, folder: str, paths: Container[str]) -> bool:
        return any(posixpath.join(folder, name) in paths for name in self.markers)

    def is_started_by(self, program: str) -> bool:
        return False

    def require(
        self, spec: EnvironmentSpec, project: Project, programs: Collection[str], alone: bool
    ) -> None:
        """Add its runtime to `spec`, if `programs` need it or if it is `alone` and the project has its files.

        It is `alone` when no program belongs to another ecosystem.
        """

    def provide(self, name: str, version: str) -> Path:
        """The program of one of `runtimes`, from this machine or newly installed. Raises Refused otherwise."""
        raise NotImplementedError

    def reporting(self, command: str, spec: EnvironmentSpec) -> tuple[str, str] | None:
        """For a typed test command that gave no report: one that makes it write one, and the runner's name."""
        return None

    def rebuild(self, project: Project, environment: Environment) -> Rebuild | None:
        """How to compile again what set-up compiled."""
        return None

    def install_settings(self, project: Project, path: str) -> str | None:
        """The part of a dependency file that installing reads. None stands for the whole file."""
        return None

    def index_settings(self) -> dict[str, str]:
        """The user's configuration of its package index, as variables."""
        return {}

    def before_setup(self, build: Build) -> None:
        """Make what set-up installs into, and set its variables."""

    def after_setup(self, build: Build) -> None:
        """Record what set-up installed outside the tree."""

    def collect(self, build: Build, path: str) -> bool:
        """Store or discard a file or folder that set-up added to the tree. False leaves it to the runner."""
        return False

    def import_roots(self, environment: Environment, subdir: str, paths: Container[str]) -> list[str]:
        """The folders from which a tree imports its own code."""
        return []

    def tree_files(self, environment: Environment) -> Changes:
        """What each tree needs in order to find the shared dependencies."""
        return {}

    def activate(self, layout: Layout) -> None:
        """Make a workspace use its own tree first, and then the shared dependencies."""

    def own_modules(self, paths: Iterable[str], layout: Layout) -> list[str]:
        """The modules among these source files that are also installed, and so might not load from the tree."""
        return []

    def shadows(self, path: str, scope: Scope, base: Container[str]) -> bool:
        """Whether a new file would be loaded in place of something that the tests rely on."""
        return False

    def compiled_copies(self, path: Path) -> list[Path]:
        return []

    def descriptions(self, path: str, text: str) -> Iterable[tuple[str, str]]:
        """Each test of a file that its runner prints by a description: its name, and that description."""
        return ()

    def published_ids(
        self, spec: EnvironmentSpec, tests: Iterable[str], paths: Iterable[str]
    ) -> dict[str, str]:
        """Test ids as its own tools print them, where that differs from the report."""
        return {}
