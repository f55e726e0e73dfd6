"""Which of a tree's source files load which, in any language."""

import posixpath
from collections.abc import Callable, Iterable

from runner.ecosystems import ECOSYSTEMS, roles_of
from runner.ecosystems.project import Project


class Imports:
    def __init__(self, tree: Project) -> None:
        self.tree = tree
        self._found: dict[str, frozenset[str]] = {}

    def of(self, path: str) -> frozenset[str]:
        if path not in self._found:
            self._found[path] = frozenset(roles_of(path).imports(path, self.tree)) - {path}
        return self._found[path]

    def reached(self, starts: Iterable[str], follow: Callable[[str], bool] = lambda path: True) -> set[str]:
        """`starts`, and all that they load by way of files that `follow` accepts."""
        found = set(starts)
        pending = list(found)
        while pending:
            new = set(filter(follow, self.of(pending.pop()) - found))
            found |= new
            pending += new
        return found

    def entry_points(self) -> set[str]:
        """The files that any project in the tree offers to its users."""
        found: set[str] = set()
        outside_tests = [path for path in self.tree.paths if "test" not in path and "fixture" not in path]
        for each in ECOSYSTEMS:
            markers = each.detector.markers if each.detector else ()
            manifests = (path for path in outside_tests if posixpath.basename(path) in markers)
            for folder in set(map(posixpath.dirname, manifests)):
                offered = each.roles.entry_points(self.tree.within(folder))
                found.update(posixpath.join(folder, path) for path in offered)
        return found
