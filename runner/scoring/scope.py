"""Which paths a patch may touch, and which of its changes count when the tests run."""

import re
import unicodedata
from collections.abc import Iterable

from pathspec import GitIgnoreSpec

from runner.ecosystems import shadows
from runner.errors import BadInput
from runner.formats.task import Scope
from runner.formats.text import fold
from runner.git.plumbing import Changes
from runner.scoring.manifests import beyond, edit_between
from runner.workspaces.bases import Base


class ScopeRules:
    def __init__(self, scope: Scope, base: Base) -> None:
        self._scope = scope
        self._base = base
        self._allow = compile_patterns(unicodedata.normalize("NFC", pattern) for pattern in scope.allow)
        self._protect = compile_patterns(map(fold, scope.protect))
        self._tests = compile_patterns(scope.tests)

    def is_test(self, path: str) -> bool:
        return self._tests.match_file(path)

    def is_allowed(self, path: str) -> bool:
        return not self._scope.allow or self._allow.match_file(unicodedata.normalize("NFC", path))

    def is_protected(self, path: str) -> bool:
        return path not in self._scope.exempt and (
            self._protect.match_file(fold(path)) or shadows(path, self._scope, self._base)
        )

    def violations(self, changes: Changes) -> dict[str, str]:
        """What is wrong with each offending path."""
        faults = dict.fromkeys(self._collisions(changes), "differs from another path only in case or accents")
        faults |= {path: "is not allowed" for path in changes if not self.is_allowed(path)}
        faults |= {path: "is protected" for path in changes if self.is_protected(path)}
        for path in changes.keys() & self._scope.edits.keys():
            if keys := self._beyond_the_commit(path, changes):
                where = f", at {keys[0]}" if keys[0] else ""
                faults[path] = f"is protected, and this edit is not the real commit's{where}"
            elif faults.get(path) == "is protected":
                del faults[path]
                faults |= {} if self.is_allowed(path) else {path: "is not allowed"}
        return dict(sorted(faults.items()))

    def counted(self, changes: Changes) -> Changes:
        """The changes that the tests see: test files and protected paths stay as the task has them."""
        colliding = self._collisions(changes)
        return {
            path: blob
            for path, blob in changes.items()
            if not (self._is_fixed(path) or path in colliding or self._displaces(path))
            and not (path in self._scope.edits and self._beyond_the_commit(path, changes))
        }

    def _beyond_the_commit(self, path: str, changes: Changes) -> list[str]:
        return beyond(path, edit_between(path, self._base.read(path), changes[path]), self._scope.edits[path])

    def _is_fixed(self, path: str) -> bool:
        return self.is_test(path) or self.is_protected(path)

    def _displaces(self, path: str) -> bool:
        """Whether a file or a link would take the place of a folder that holds tests or protected paths."""
        return f"{path}/" in self._base.folders and any(map(self._is_fixed, self._base.files(f"{path}/")))

    def _collisions(self, changes: Changes) -> set[str]:
        """New paths that would be one file with another on a disk that ignores case and normalisation."""
        added = [path for path, blob in changes.items() if blob is not None and path not in self._base]
        spellings: dict[str, dict[str, set[str]]] = {}
        steps = {path: list(_steps(path)) for path in added}
        for folder, name in {step for path in added for step in steps[path]}:
            if folder not in spellings:
                spellings[folder] = {}
                for known in self._base.folders.get(folder, ()):
                    spellings[folder].setdefault(fold(known), set()).add(known)
            spellings[folder].setdefault(fold(name), set()).add(name)

        def remains(path: str) -> bool:
            files = self._base.files(f"{path}/") if f"{path}/" in self._base.folders else [path]
            return path not in self._base or any(changes.get(file, True) is not None for file in files)

        return {
            path
            for path in added
            for folder, name in steps[path]
            if folder + name not in self._base
            and any(remains(folder + other) for other in spellings[folder][fold(name)] - {name})
        }


def _steps(path: str) -> Iterable[tuple[str, str]]:
    folder = ""
    for name in path.split("/"):
        yield folder, name
        folder += f"{name}/"


def literal_pattern(path: str) -> str:
    """The pattern for one path and no other."""
    return "/" + re.sub(r"[\\*?\[\] ]", r"\\\g<0>", path)


def compile_patterns(patterns: Iterable[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(patterns, backend="simple")
    except ValueError as error:
        raise BadInput(f"{error}. Patterns are in gitignore syntax.") from None
