"""The seam between the runner and a language: `Ecosystem`, at the end, and the parts that it may have."""

import posixpath
import shutil
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from runner.ecosystems.planting import Planter
from runner.ecosystems.project import Project
from runner.ecosystems.roles import Roles
from runner.ecosystems.syntax import Grammar
from runner.ecosystems.user_settings import IndexSettings
from runner.formats.environment import Environment
from runner.formats.task import EnvironmentSpec, Scope, TaskSpec, TestOutcome
from runner.git.plumbing import Changes


class Failure(NamedTuple):
    """Why an environment is not good enough."""

    stage: Literal["runtime", "setup", "tests"]
    output: str
    severe: bool = True
    """False when the tests show the fix and few fail, so that only a plain cause is worth another set-up."""


@dataclass(frozen=True)
class Setup:
    """One way to build an environment. An ecosystem subclasses it to answer failures by their cause."""

    command: str
    runtimes: tuple[str, ...] = ()
    """Such as `python@3.8`."""
    as_of: str = ""
    fallback: "Setup | None" = None

    def after_failure(self, failure: Failure) -> "Setup | None":
        """The set-up to try next, if any."""
        return None if failure.stage == "tests" else self.fallback

    def with_build_tools(self) -> "Setup | None":
        """A set-up that also keeps the tools with which the project generates files, if this one discards them."""
        return None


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
    after_failure: bool = False
    """Whether these tests, as the `second` of others, are tried when those fail and not when those show nothing."""


class OtherSuite(NamedTuple):
    """Tests of a project's workspace that its own test command does not run."""

    folder: str
    """Where its commands run, from the repository's root."""
    test: str
    runner: str | None
    selecting: str = ""
    title: str = ""
    """What to call it in a sentence, if its folder does not say."""


class Rebuild(NamedTuple):
    """A command that works offline, and the patterns of the files whose change calls for it."""

    command: str
    when: tuple[str, ...]


class Precompile(NamedTuple):
    """How to compile an environment's dependencies, and nothing of the project, for all its runs."""

    command: str
    keep: Callable[["Layout", str], None]
    """Moves the results from the workspace to the environment, given the command's standard output."""


class Results(NamedTuple):
    """What a runner said in a format of its own."""

    rows: list[tuple[str, TestOutcome]]
    broke_off: bool
    """Whether a crash kept some tests from running, while others went on."""
    should_fail: Collection[str] = ()
    """The tests that pass by failing."""


class InlineTests(NamedTuple):
    """For a language whose tests may lie inside its source files."""

    find: Callable[[bytes], list[bytes]]
    graft: Callable[[bytes, bytes], bytes]
    """Gives the code of its first argument, with the tests of its second."""


class Doctests(NamedTuple):
    """For a language in which the examples in documentation can be run as tests.

    The first two are given a project, the words of its test command, and its test files.
    """

    are_run: Callable[[Project, Sequence[str], Collection[str]], bool]
    """Whether the examples in source files are run."""
    documents: Callable[[Project, Sequence[str], Collection[str]], Iterable[str]]
    """The other files whose examples are run."""
    restore: Callable[[bytes, bytes], bytes]
    """Gives the code of its second argument, with the examples of its first."""
    owners: Callable[[bytes], frozenset[str] | None] = lambda code: None
    """The dotted names of the things in a file that have examples, with "" for the file. None if that is unknown."""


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


class ToolPackage(NamedTuple):
    """The package of a linter, formatter or type checker."""

    name: str
    version: str = ""
    """Empty for the one that the project locks or declares, or else that of the commit's date."""
    plugins: str = ""
    """A pattern for the project's other packages that it loads."""
    extras: tuple[str, ...] = ()
    """Further requirements."""


class CheckInstaller(NamedTuple):
    """For a language whose linters are packages. They get an environment of their own."""

    runtime: str
    environments: Callable[[Project, EnvironmentSpec, ToolPackage], Iterable[EnvironmentSpec]]
    """The set-ups to try, given the tests' environment. There is none if that has the package already."""
    scripts: Callable[[Environment, str], dict[str, str]] = lambda environment, package: {}
    """By name, the shell commands that start a package's programs, where a tree does not find them itself."""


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
    planter: Planter
    rewrites: Callable[[Project], Mapping[str, bytes]] | None = None
    """New contents for the test files of a tree, where its report would show a test as passed that has not."""
    only: Callable[[Collection[str]], Mapping[str, str]] | None = None
    """Variables with which it runs these tests, by id, and few others."""
    read: Callable[[str], Results] | None = None
    """Reads its own output, if it can write neither JUnit XML nor TAP."""
    as_junit: Callable[[str], str] = str
    """Makes one JUnit document of its report."""
    messages: Callable[[str], Mapping[str, str]] = lambda output: {}
    """What each test said in that output, by its id or by what follows the id's first `::`. For a reader only."""
    declared_to_fail: Callable[[Project], Collection[str]] = lambda tree: ()
    """The last names of the tests that a tree's own text plainly marks as passing by failing."""
    swebench_log: SwebenchLog | None = None
    holds_tests: Callable[[str, bytes], bool] = lambda path, data: False
    """Whether a test file can be run, unlike a helper or data."""
    argument: Callable[[str, Container[str]], str] = lambda path, paths: path
    """What names a test file in `{tests}`, given the project's paths."""
    owns: Callable[[str, str], bool] = lambda path, test: False
    """Whether a test's id shows that it is in this file."""
    plain_id: Callable[[str], str] = str
    """A test's id without the part that depends on which other files run."""
    shares_process: bool = True
    """Whether the tests of several files run in one process, where each may leave state for the next."""
    compiles_together: bool = False
    """Whether taking one test file out of the tree may keep the others from compiling."""
    checks_types: bool = False
    """Whether a project may have it run the tests of its types."""
    builds_modules: bool = False
    """Whether its report says nothing of a module that does not compile, while it lists the tests of others."""
    transform_cache: str = ""
    """A pattern for the folders under `$TMPDIR` in which it keeps transformed source, by its content."""
    isolating: Mapping[str, str] | None = None
    """Variables with which it writes the running test's name to `$REPLAY_RUNNING`, and skips `$REPLAY_LEAVE_OUT`."""


@dataclass
class Layout:
    """One workspace. `Runtimes.activate` adds to `programs` and the fields after it."""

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
    copies: dict[Path, Path] = field(default_factory=dict)
    """The same, for files that a tool writes into: each is copied."""
    links: dict[str, Path] = field(default_factory=dict)
    """Links that the tree gets, where it has nothing of that name."""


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


class Detector:
    """Finds a project's folder, and the commands that set it up and test it."""

    markers: tuple[str, ...]
    """Files that mark a project's folder, the most certain first."""
    frameworks: tuple[str, ...]
    """The test frameworks that `detect` finds."""

    def detect(self, project: Project) -> Detected | None:
        raise NotImplementedError

    def is_project(self, folder: str, paths: Container[str]) -> bool:
        return any(posixpath.join(folder, name) in paths for name in self.markers)

    def other_suites(self, project: Project, task: TaskSpec) -> Iterable[OtherSuite]:
        """What else must run, beside the tests of a task in this project, before the whole suite has."""
        return ()


class Runtimes:
    """A language's runtimes. Each method is called for every task, and decides whether it has a part."""

    programs: tuple[str, ...]
    """The programs that `provide` can find or install at a version."""
    companions: Mapping[str, str] = {}
    """By program, another that comes with it when the user names it as a tool."""
    optional_tools: Mapping[str, str] = {}
    """Programs that `doctor` looks for, with what to say when one is missing."""

    def is_started_by(self, program: str) -> bool:
        return program in self.programs

    def require(
        self, spec: EnvironmentSpec, project: Project, programs: Collection[str], alone: bool
    ) -> None:
        """Add its runtime to `spec` if a program needs it.

        `alone` says that no program belongs to another language. The project's files are then reason enough.
        """
        raise NotImplementedError

    def provide(self, name: str, version: str) -> Path:
        """The program of one of `programs`, from this machine or newly installed. Raises Refused otherwise."""
        raise NotImplementedError

    def activate(self, layout: Layout) -> None:
        """Make a workspace use its own tree first, and then the shared dependencies."""

    def reporting(self, command: str, spec: EnvironmentSpec) -> tuple[str, str] | None:
        """A typed test command changed so that it writes a report, and its runner's name."""
        return None


class Installer:
    """A language's packages. Each method is called for every build, and decides whether it has a part."""

    dependency_files: tuple[str, ...]
    """Regular expressions for the files that decide what set-up installs."""
    commands: tuple[str, ...]
    """Regular expressions for commands that do nothing but install packages."""
    recorded_locks: tuple[str, ...] = ()
    """The names of lock files that a build writes, and a rebuild installs from."""
    variable_prefixes: tuple[str, ...] = ()
    """Variables that start with one of these and `_` are passed to set-up."""

    def install_settings(self, project: Project, path: str) -> str | None:
        """The part of a dependency file that installing reads. None stands for the whole file."""
        return None

    def index_settings(self, project: Project) -> IndexSettings:
        """The user's configuration of its package indexes, with the logins that this project needs."""
        return IndexSettings()

    def before_setup(self, build: Build) -> None:
        """Make what set-up installs into, and set its variables."""

    def after_setup(self, build: Build) -> None:
        """Record what set-up installed outside the tree."""

    def collect(self, build: Build, path: str) -> bool:
        """Store or discard a file or folder that set-up added to the tree. False leaves it to the runner."""
        return False

    def precompile(self, project: Project, spec: EnvironmentSpec) -> Precompile | None:
        return None

    def tree_files(self, environment: Environment) -> Changes:
        """The files that each tree needs in order to find the shared dependencies."""
        return {}

    def rebuild(self, project: Project, environment: Environment) -> Rebuild | None:
        """How to compile again what set-up compiled."""
        return None

    def regenerate(self, project: Project, environment: Environment) -> str:
        """A command that runs the project's own install hooks again, which may fail offline. Empty if it has none."""
        return ""


class ModuleSearch(Protocol):
    """For a language that finds modules along a search path, where one copy can hide another."""

    locate_command: tuple[str, ...]
    """Prints, one to a line, where each module that is named after it would be loaded from."""

    def import_roots(self, environment: Environment, subdir: str, paths: Container[str]) -> list[str]:
        """The folders from which a tree imports its own code."""

    def own_modules(self, paths: Iterable[str], layout: Layout) -> list[str]:
        """The modules among these source files that are also installed, and so might not load from the tree."""

    def shadows(self, path: str, scope: Scope, base: Container[str]) -> bool:
        """Whether a new file would be loaded in place of something that the tests rely on."""


@dataclass(frozen=True)
class Patterns:
    """Paths in gitignore syntax."""

    tests: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    """Protected in every task, whatever its language."""
    build_files: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By program, the files that are protected when the test command names that program."""
    caches: tuple[str, ...] = ()
    """What running the tests leaves in a tree."""


class CompiledChange(NamedTuple):
    """How a change to a source file shows in a library that is published without its source."""

    members: str
    """A pattern for the names, in an archive, of the files that are compiled from it."""
    marks: frozenset[bytes]
    """What those hold only with the change."""


@dataclass(frozen=True)
class InstalledCopies:
    """Where a machine may hold a copy of a project's source. The leak scan looks there."""

    libraries: tuple[str, ...] | None = None
    """Where an installation prefix keeps its libraries. With None, the whole system is searched."""
    package_folders: tuple[str, ...] = ()
    """The names of folders that hold installed packages."""
    other_suffixes: tuple[str, ...] = ()
    """Of files that are not source, and can hold a copy of it."""
    compiled: Callable[[Path], list[Path]] = lambda path: []
    """The files that were compiled from a source file."""
    compiled_change: Callable[[str, bytes, bytes], CompiledChange | None] = lambda path, before, after: None


class PublishedNames(NamedTuple):
    """For a language whose tools print other names for its tests than its reports hold."""

    ids: Callable[[EnvironmentSpec, Iterable[str], Iterable[str]], dict[str, str]]
    """The printed id of each of these tests, given the project's paths."""
    descriptions: Callable[[str], Iterable[tuple[str, str]]]
    """The name and the description of each test in a file's text that is printed by a description."""


@dataclass(frozen=True, eq=False)
class Ecosystem:
    """What the runner knows of one language. Every part after the suffixes may be left out."""

    name: str
    suffixes: tuple[str, ...]
    """Of its source files."""
    compiled: bool = False
    """Whether a source file that a test command names is code under test, and not a script."""
    patterns: Patterns = field(default_factory=Patterns)
    grammars: Mapping[str, Grammar] = field(default_factory=dict)
    """By suffix."""
    roles: Roles = field(default_factory=Roles)
    """Tells what its files do, where their names mislead."""
    detector: Detector | None = None
    runtimes: Runtimes | None = None
    installer: Installer | None = None
    test_runners: tuple[TestRunner, ...] = ()
    installed_copies: InstalledCopies = field(default_factory=InstalledCopies)
    inline_tests: InlineTests | None = None
    doctests: Doctests | None = None
    without_clashes: Callable[[Project, Project, Collection[str]], dict[str, bytes]] | None = None
    """For a language whose tests share names with the code: a patch's files, rid of new names that the tests have.

    It is given the base, the tree with the patch and the tests, and the paths of the patch's source files.
    """
    type_checker: TypeChecker | None = None
    check_installer: CheckInstaller | None = None
    module_search: ModuleSearch | None = None
    published_names: PublishedNames | None = None

    @property
    def all_suffixes(self) -> tuple[str, ...]:
        return (*self.suffixes, *self.installed_copies.other_suffixes)
