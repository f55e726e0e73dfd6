"""Changes to protected paths that configure nothing: a test's sample, or a manifest's version and the like.

It decides from what every task stores, and from the base tree, which a patch cannot change.
"""

import functools
import posixpath
import re
from collections.abc import Callable, Iterable

from pathspec import GitIgnoreSpec

from runner.ecosystems import ecosystem_of, scripts_called
from runner.ecosystems.manifests import MANIFESTS, is_found_by_runner, linked_folders
from runner.ecosystems.patterns import PROTECTED_PATTERNS, STOCK_PATTERNS, is_settings_of
from runner.ecosystems.project import Project, folders_above
from runner.formats.task import TaskSpec
from runner.formats.text import fold
from runner.git.plumbing import Blob
from runner.scoring.manifests import harmless_keys
from runner.workspaces.bases import Base, project_of

_SAMPLE_FOLDER = re.compile(r"(?:.*[_-])?(?:fixtures?|samples?|golden|test[_-]?(?:data|cases|projects))_*")
_DATA_FOLDERS = ("data", "examples", "resources", "assets", "templates", "projects", "inputs", "repos")
_HELPER_FOLDERS = ("helper", "helpers", "support", "util", "utils", "common")


class InertChanges:
    def __init__(self, task: TaskSpec, base: Base, is_test: Callable[[str], bool]) -> None:
        self._task = task
        self._base = base
        self._is_test = is_test
        tests = task.tests
        self._commands = "\n".join([tests.command, tests.selecting_command, tests.rebuild, tests.type_check])
        # What remains was chosen, by `freeze` or by a user, whose pattern may repeat a stock one.
        self._chosen = list(task.scope.protect)
        for pattern in STOCK_PATTERNS:
            if pattern in self._chosen:
                self._chosen.remove(pattern)

    def is_sample(self, path: str) -> bool:
        """Whether a file is a test's input, which no runner loads whatever it is called."""
        folder = posixpath.dirname(path)
        if _matcher(self._chosen)(path) or folder in (self._task.subdir, *self._task.scope.import_roots):
            return False
        if is_found_by_runner(path, self._task.tests.runner, self._settings_above(path)):
            return False
        return self._lies_among_samples(path) and not self._is_loaded(path)

    def harmless_keys(self, path: str, after: Blob | None) -> set[str] | None:
        """The keys of an edit that have no say in how tests run, or None if the file is closed to every edit."""
        # A manifest that the test command names is protected for the settings that it holds, like any other.
        named = f"/{path}" if _is_named(path, self._task.subdir, self._commands) else None
        is_closed = _matcher(pattern for pattern in self._chosen if pattern != named)
        if posixpath.basename(path) not in MANIFESTS or is_closed(path):
            return None
        project = self._tree.within(posixpath.dirname(path))
        return harmless_keys(path, self._base.read(path), after, project, self._is_started)

    @functools.cached_property
    def _tree(self) -> Project:
        return project_of(self._base, {})

    def _lies_among_samples(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        # The tests may run in a folder with such a name, which then says nothing.
        shared = posixpath.commonpath([folder, self._task.subdir])
        names = folder.removeprefix(shared).lower().split("/")
        if self._is_test(f"{folder}/_"):
            # A project inside a folder of samples may have tests of its own.
            if any(_SAMPLE_FOLDER.fullmatch(each) or each in _DATA_FOLDERS for each in names[:-1]):
                return True
            return names[-1] not in _HELPER_FOLDERS and not self._governs_tests(path)
        if any(map(_SAMPLE_FOLDER.fullmatch, names)):
            return not self._governs_tests(path)
        parent = posixpath.dirname(folder)
        siblings = self._base.folders.get(f"{parent}/", ())
        peers = (f"{parent}/{each}/{name}" for each in siblings)
        is_data = any(peer in self._base and self._is_test(peer) for peer in peers)
        return is_data and not self._governs_tests(path)

    def _governs_tests(self, path: str) -> bool:
        """Whether the base has tests of a file's language at or below its folder, for which it would be settings."""
        folder = f"{posixpath.dirname(path)}/"
        # Python reads a `.pth` file only among its installed packages.
        if folder not in self._base.folders or path.endswith(".pth"):
            return False
        reads_it = functools.cache(lambda language: is_settings_of(language, path))
        for test in filter(self._is_test, self._base.files(folder)):
            if (language := ecosystem_of(test)) and reads_it(language):
                runners = language.test_runners
                if not runners or any(runner.holds_tests(test, self._tree.read(test)) for runner in runners):
                    return True
        return False

    def _is_loaded(self, path: str) -> bool:
        """Whether the test command or the settings above a file name it, or take its folder for a package."""
        folder = posixpath.dirname(path)
        if _is_named(path, self._task.subdir, self._commands):
            return True
        for above in folders_above(folder):
            project, inside = self._tree.within(above), posixpath.relpath(folder, above or ".")
            if _is_named(path, above, self._settings_in(above)):
                return True
            if any(_is_folder(pattern, inside) for pattern in linked_folders(project)):
                return True
        return False

    def _settings_in(self, folder: str) -> str:
        names = self._base.folders.get(f"{folder}/" if folder else "", ())
        paths = (posixpath.join(folder, name) for name in names if _is_settings(name))
        return "\n".join(map(self._tree.text, paths))

    def _settings_above(self, path: str) -> str:
        return "\n".join([self._commands, *map(self._settings_in, folders_above(posixpath.dirname(path)))])

    def _is_started(self, name: str) -> bool:
        """Whether the test command, the runner's options or a test starts a program or a script."""
        word = re.escape(name)
        called = scripts_called(self._tree.within(self._task.subdir), self._commands.split())
        if re.search(rf"(?<!\w){word}(?![\w-])", f"{self._commands}\n{called}"):
            return True
        if re.search(rf"--{word}\b", self._settings_in(self._task.subdir)):
            return True
        in_code = re.compile(rf"""(["']|\b(?:import|from|run) ){word}\b""")
        tests = (path for path in self._tree.paths if self._is_test(path) and ecosystem_of(path))
        return any(in_code.search(self._tree.text(path)) for path in tests)


def _matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    spec = GitIgnoreSpec.from_lines(map(fold, patterns), backend="simple")
    return lambda path: spec.match_file(fold(path))


_is_settings = _matcher(PROTECTED_PATTERNS)


def _is_named(path: str, folder: str, text: str) -> bool:
    """Whether a text holds a file's path as seen from a folder. An import may leave out a script's ending."""
    name = posixpath.relpath(path, folder or ".").removesuffix(".js").removesuffix(".ts")
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w/-])", text))


def _is_folder(pattern: str, folder: str) -> bool:
    """Whether a workspace's pattern, in which only `**` crosses a slash, stands for a folder."""
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*\*", ".+").replace(r"\*", "[^/]*"), folder))
