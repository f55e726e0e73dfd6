"""Parts of a suite: which test files a run needs, and how to run no others."""

import functools
import itertools
import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from runner.ecosystems import TEST_RUNNERS, ecosystem_of, loaded_by_runner, roles_of
from runner.ecosystems.base import TestRunner
from runner.ecosystems.imports import Imports
from runner.ecosystems.project import Project
from runner.formats.task import Tests
from runner.git.plumbing import Changes
from runner.scoring.scope import ScopeRules
from runner.scoring.selection import MAX_CHOSEN, choosing_variables, files_of, narrowed

_LEAST_FOLLOWING = 20
_LISTING = r"readdir|opendir|\bglob(?!al)|require\.context"
_SNAPSHOT = re.compile(r"(^|/)__snapshots__/([^/]+)\.snap$")
_TITLE = re.compile(r"""\(\s*["'`]([^"'`\n]{3,200})["'`]\s*,""")


@dataclass(frozen=True)
class Part:
    files: Collection[str] = ()
    """With none, every file."""
    tests: Collection[str] = ()
    """The tests that are wanted. Where the runner can choose tests, it runs few others."""


@dataclass(frozen=True)
class Launching:
    tests: Tests
    removed: Changes
    env: dict[str, str]


@dataclass
class SuiteFiles:
    """The test files of a tree, as one suite has them."""

    tree: Project
    tests: Tests
    rules: ScopeRules
    subdir: str

    @property
    def runner(self) -> TestRunner | None:
        return TEST_RUNNERS.get(self.tests.runner or self.tests.planted or "")

    def is_module(self, path: str, data: bytes) -> bool:
        """Whether a file is one of tests, unlike a helper or data."""
        if not (self.runner and self.rules.is_test(path)) or self.rules.is_protected(path):
            return False
        return self.runner.holds_tests(posixpath.relpath(path, self.subdir or "."), data) or (
            self.runner.planter.can_host(path, data)
            and roles_of(path).defines_tests(path, data.decode(errors="replace"))
        )

    def launching(self, part: Part) -> Launching:
        """A command that takes no files is kept to these by taking the other test files out of the tree."""
        env = choosing_variables(self.tests, part.tests)
        if not part.files:
            return Launching(self.tests, {}, env)
        hosts = [path for path in self.tests.planted_in if path in part.files]
        tests = self.tests.model_copy(update={"planted_in": hosts})
        if tests.selecting_command:
            return Launching(narrowed(tests, part.files, self.subdir, self.tree.paths), {}, env)
        if self.runner and self.runner.compiles_together:
            return Launching(tests, {}, env)
        named = [path for path in self._modules if posixpath.basename(path) in self.tests.command]
        kept = self._imports.reached([*part.files, *named], self.rules.is_test)
        return Launching(tests, dict.fromkeys(sorted(self._modules - kept)), env)

    def holding(self, tests: Collection[str]) -> Part | None:
        """A part that should hold these tests. It is a guess where their ids do not show their files."""
        if self.runner is None:
            return None
        files = files_of(self.tests, tests, self._modules, self.subdir) or self._by_titles(tests)
        return Part(files, tests) if files or self.runner.only else None

    def following(self, new: Collection[str], order: Sequence[str], old: Collection[str]) -> Part | None:
        """The old tests that ran next after a new one in the same process, and so may have relied on it.

        `order` has the ids of one run. At most a quarter of a large suite is taken, so that this stays cheap.
        """
        if self.runner is None or not self.runner.shares_process:
            return None
        distances: dict[str, int] = {}
        last_new: dict[str, int] = {}
        for position, test in enumerate(order):
            program = test.partition("::")[0] if self.runner.compiles_together else ""
            if test in new:
                last_new[program] = position
            elif test in old and program in last_new:
                distances[test] = position - last_new[program]
        limit = min(MAX_CHOSEN, max(_LEAST_FOLLOWING, len(old) // 4))
        nearest = sorted(distances, key=distances.__getitem__)[:limit]
        return self.holding(nearest) if nearest else None

    def hosting(self, hidden: Changes, patch: Changes) -> Part | None:
        """The hidden test files, and enough of those with planted tests to load all of the patch's code."""
        laid = Project(
            {*self.tree.paths, *patch},
            lambda path: blob.data if (blob := patch.get(path)) else self.tree.read(path),
        )
        imports, hosts = Imports(laid), self.tests.planted_in
        sources = (path for path, blob in patch.items() if blob and ecosystem_of(path))
        code = {path for path in sources if not roles_of(path).has_only_types(path)}
        changed = self._modules.intersection(hidden)
        for count in range(1, len(hosts) + 1):
            if code <= imports.reached(hosts[:count]):
                return Part({*hosts[:count], *changed})
        return None

    def differing(self, hidden: Changes, required: Collection[str]) -> Part | None:
        """The files, and those of the `required` tests, that do not run just the same with `hidden` laid over them.

        None if that may be any of them.
        """
        if self.runner is None:
            return None
        names: dict[str, set[str] | None] = {}
        helpers = []
        for path, blob in hidden.items():
            if path not in self.tree.paths:
                is_data = not (ecosystem_of(path) or self.rules.is_protected(path))
                if blob and not (is_data or self.is_module(path, blob.data)):
                    helpers.append(path)
            elif self.is_module(path, old := self.tree.read(path)):
                names[path] = roles_of(path).changed_tests(old, blob.data) if blob else None
            else:
                helpers.append(path)
        users = self._users([path for path in names if names[path] != set()])
        if not all(self.is_module(path, self.tree.read(path)) for path in users):
            return None
        for path in helpers:
            if (served := self._served_by(path, hidden)) is None:
                return None
            users |= served
        wanted: dict[str, list[str]] = {}
        for path, changed in (names | dict.fromkeys(users)).items():
            inside = posixpath.relpath(path, self.subdir or ".")
            owned = [test for test in required if self.runner.owns(inside, test)]
            tests = [test for test in owned if changed is None or changed & set(re.findall(r"\w+", test))]
            if path in self._modules and (tests or (changed != set() and not owned)):
                wanted[path] = tests
        # Without a wanted test in each file, choosing tests would leave that file unrun.
        return Part(wanted.keys(), [*itertools.chain(*wanted.values())] if all(wanted.values()) else ())

    @functools.cached_property
    def _imports(self) -> Imports:
        return Imports(self.tree)

    @functools.cached_property
    def _sources(self) -> list[str]:
        return [path for path in self.tree.paths if ecosystem_of(path) and self.rules.is_test(path)]

    @functools.cached_property
    def _modules(self) -> set[str]:
        """Those that the task runs."""
        paths = (
            [path for path in self.tests.selected if path in self.tree.paths]
            if self.tests.selected
            else [path for path in self._sources if path.startswith(posixpath.join(self.subdir, ""))]
        )
        return {path for path in paths if self.is_module(path, self.tree.read(path))}

    def _users(self, paths: Collection[str]) -> set[str]:
        """The test files that load any of these."""
        found, pending = set[str](), list(paths)
        while pending:
            stem = _stem(path := pending.pop()).encode()
            naming = (each for each in self._sources if each not in found and stem in self.tree.read(each))
            new = [each for each in naming if path in self._imports.of(each)]
            found.update(new)
            pending += new
        return found

    def _served_by(self, helper: str, hidden: Changes) -> set[str] | None:
        """The test files that a changed helper or snapshot can affect, or None if that may be any.

        They are known only where each file has a process of its own, and tests import the helper. Any file that
        names it counts, as does one that lists any folder, or names the helper's without going on to a file in it.
        """
        assert self.runner
        checks_types = self.runner.checks_types or self.tests.type_check
        if roles_of(helper).has_only_types(helper) and not (checks_types or self._users([helper])):
            return set()
        if self.runner.shares_process:
            return None
        if (owner := _SNAPSHOT.sub(r"\1\2", helper)) in self._modules:
            return {owner}
        texts = (blob.data for path, blob in hidden.items() if blob and path != helper)
        if helper not in self.tree.paths and not any(_stem(helper).encode() in text for text in texts):
            return None
        found, pending = {helper}, [helper]
        while pending:
            path = pending.pop()
            if self._is_for_runner(path) or (path in self.tree.paths and not self._users([path])):
                return None
            folder = re.escape(posixpath.basename(posixpath.dirname(path)))
            names_folder = rf"""["'`/]{folder}/?(?:["'`*]|\$\{{)"""
            mention = re.compile(f"{re.escape(_stem(path))}|{names_folder}|{_LISTING}".encode())
            new = {each for each in self._sources if mention.search(self.tree.read(each))} - found
            found |= new
            pending += [each for each in new if not self.is_module(each, self.tree.read(each))]
        return found & self._modules

    def _is_for_runner(self, path: str) -> bool:
        """Whether the runner may load a file without any test's asking."""
        loaded = loaded_by_runner(self.tree.within(self.subdir), self.tests.command.split())
        is_loaded = posixpath.relpath(path, self.subdir or ".") in loaded
        return is_loaded or self.rules.is_protected(path) or "__mocks__" in path

    def _by_titles(self, tests: Collection[str]) -> set[str]:
        """For each test, the files with the longest title or path that its id holds."""
        titles: dict[str, set[str]] = {}
        for path in self._modules:
            for title in (posixpath.relpath(path, self.subdir or "."), *_TITLE.findall(self.tree.text(path))):
                titles.setdefault(title, set()).add(path)
        best = [max((title for title in titles if title in test), key=len, default="") for test in tests]
        return {path for title in best for path in titles[title]} if all(best) else set()


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]
