"""Tests whose ids are made from a source file's name, as one for each module, and what a patch that moves it owes.

A test that has moved with its file must pass under its new id. Only the test of a helper that was folded into its
users may be gone.
"""

import functools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from runner.ecosystems import ecosystem_of, inline_tests_of
from runner.ecosystems.imports import Imports
from runner.ecosystems.project import Project
from runner.git.plumbing import Changes
from runner.workspaces.bases import Base, project_of

_WORD = re.compile(r"[^\W_]+")
_INDEX_NAMES = ("__init__", "index", "mod")
_NUMBERED_FILE = re.compile(r"(.*\[\w*(?:path|file|mod|source)\w*?)(\d+)\]")
"""pytest numbers the parameters that it cannot print, such as paths."""


def destinations(base: Base, patch: Changes) -> dict[str, str]:
    """For each file that a patch removes, the file that gains at least half of its lines, if there is one."""
    removed = {path: old.data for path, blob in patch.items() if blob is None and (old := base.read(path))}
    if not removed:
        return {}
    gained_by = defaultdict(list)
    for path, blob in sorted(patch.items()):
        if blob:
            old = base.read(path)
            for line in _lines(blob.data) - _lines(old.data if old else b""):
                gained_by[line].append(path)
    found = {}
    for path, data in removed.items():
        lines = _lines(data)
        counts = Counter(other for line in sorted(lines) for other in gained_by[line])
        for other, count in counts.most_common(1):
            if 2 * count >= len(lines):
                found[path] = other
    return found


@dataclass
class MovedFiles:
    base: Base
    patch: Changes

    def excused(self, absent: set[str], may_go: Collection[str], passed: set[str], new: set[str]) -> set[str]:
        """The absent tests for which the patch is not to blame.

        Those that `may_go` do not show the fix. The `new` tests are those that passed and are not required.
        """
        removed = [path for path, blob in self.patch.items() if blob is None]
        excused: set[str] = set()
        helpers = 0
        for path in removed:
            named = {test for test in absent - excused if _is_named_after(test, path)}
            if named and path in self._destinations:
                excused |= _renamed(named, new, [path, self._destinations[path]])
            if self._was_helper(path):
                helpers += 1
                peers = self._peers(path)
                alike = {
                    _bare(test, peers) for test in passed if any(_is_named_after(test, p) for p in peers)
                }
                excused |= {test for test in named if test in may_go and _bare(test, peers) in alike}
        return excused | _last_numbers(absent.intersection(may_go), passed, helpers)

    @functools.cached_property
    def _destinations(self) -> dict[str, str]:
        return destinations(self.base, self.patch)

    @functools.cached_property
    def _tree(self) -> Project:
        return project_of(self.base, {})

    def _peers(self, path: str) -> list[str]:
        """The base's source files in the same folder, with this one."""
        folder = posixpath.dirname(path)
        return [each for each in self._tree.paths if posixpath.dirname(each) == folder and ecosystem_of(each)]

    def _was_helper(self, path: str) -> bool:
        """Whether a file served others that the patch changes. One in a list of plug-ins is a feature of its own."""
        if path not in self._tree.paths or (
            (inline := inline_tests_of(path)) and inline.find(self._tree.read(path))
        ):
            return False
        imports = Imports(self._tree)
        users = [each for each in self.patch if each in self._tree.paths and path in imports.of(each)]
        if path in self._destinations and posixpath.basename(path).startswith("_"):
            return bool(users)
        others = {each for each in self._peers(path) if _stem(each) not in _INDEX_NAMES} - {path}
        lists_all = any(others - {user} and others - {user} <= imports.of(user) for user in users)
        return bool(users) and not lists_all


def _renamed(absent: set[str], new: set[str], paths: list[str]) -> set[str]:
    """The absent tests that pass under an id which differs only by the words of these paths."""
    successors = Counter(_bare(test, paths) for test in new)
    found = set()
    for test in sorted(absent):
        if successors[key := _bare(test, paths)] > 0:
            successors[key] -= 1
            found.add(test)
    return found


def _last_numbers(absent: set[str], passed: set[str], count: int) -> set[str]:
    """The absent tests among so many numbers after one that passed."""
    found = set()
    for numbered in filter(None, map(_NUMBERED_FILE.fullmatch, absent)):
        start, number = numbered[1], int(numbered[2])
        if any(f"{start}{number - step}]" in passed for step in range(1, count + 1)):
            found.add(numbered[0])
    return found


def _is_named_after(test: str, path: str) -> bool:
    """Whether a test's own name, after that of its file or class, holds the name of this file."""
    name = _stem(path)
    if name in _INDEX_NAMES:
        name = posixpath.basename(posixpath.dirname(path))
    return bool(name) and set(_WORD.findall(name)) <= set(_WORD.findall(test.split("::", 1)[-1]))


def _bare(test: str, paths: Iterable[str]) -> tuple[str, ...]:
    """The words of an id that none of these paths has."""
    known = set(_WORD.findall(" ".join(paths)))
    return tuple(word for word in _WORD.findall(test) if word not in known)


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _lines(data: bytes) -> set[bytes]:
    return {line.strip() for line in data.splitlines()} - {b""}
