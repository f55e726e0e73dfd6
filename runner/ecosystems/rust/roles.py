"""The part that each file plays in a Rust package."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from runner.ecosystems.project import Project
from runner.ecosystems.roles import Roles
from runner.ecosystems.rust import inline

_MODULE = re.compile(rb"\bmod\s+(\w+)\s*;")
_ROOT = re.compile(r"(^|/)(src/(lib|main|bin/[^/]+|bin/[^/]+/main)|build)\.rs$")


class RustRoles(Roles):
    def imports(self, path: str, project: Project) -> Iterable[str]:
        """The modules that its code declares, as opposed to its tests."""
        return _modules(path, inline.with_tests_of(project.read(path), b""), project)

    def defines_tests(self, text: str) -> bool:
        return self.is_test_module(text)

    def is_test_module(self, text: str) -> bool:
        return bool(re.search(r"(?m)^#\[(\w+::)*test\b", text)) and not re.search(
            r"(?m)^(pub|fn main)\b", text
        )

    def entry_points(self, project: Project) -> Iterable[str]:
        return filter(_ROOT.search, project.paths)

    def loaded_by_runner(self, project: Project, words: Sequence[str]) -> Iterator[str]:
        """The modules that only tests declare, such as their helpers."""
        for path in project.paths if "cargo" in words else ():
            if path.endswith(".rs") and b"cfg(" in (data := project.read(path)) and _MODULE.search(data):
                declared = set(_modules(path, b"\n".join(inline.tests_in(data)), project))
                yield from declared.difference(self.imports(path, project))


def _modules(path: str, text: bytes, project: Project) -> list[str]:
    owns_folder = _ROOT.search(path) or posixpath.basename(path) in ("mod.rs", "lib.rs", "main.rs")
    folder = posixpath.dirname(path) if owns_folder else path.removesuffix(".rs")
    stems = (posixpath.join(folder, name.decode()) for name in _MODULE.findall(text))
    return [file for stem in stems for file in (f"{stem}.rs", f"{stem}/mod.rs") if file in project.paths]
