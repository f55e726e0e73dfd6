"""The part that each file plays in a Rust package."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from runner.ecosystems.project import Project
from runner.ecosystems.roles import Roles
from runner.ecosystems.rust import inline
from runner.ecosystems.rust.outline import outline_of

_MAY_DECLARE_MODULE = re.compile(rb"mod\s+\w+\s*;")
_STARTS_LIKE_A_TEST = re.compile(r"(?m)^#\[[\w:]*test")
_ROOT = re.compile(r"(^|/)(src/(lib|main|bin/[^/]+|bin/[^/]+/main)|build)\.rs$")


class RustRoles(Roles):
    def imports(self, path: str, project: Project) -> Iterable[str]:
        """The modules that its code declares, as opposed to its tests."""
        if not _MAY_DECLARE_MODULE.search(data := project.read(path)):
            return ()
        return _modules(path, inline.with_tests_of(data, b""), project)

    def defines_tests(self, path: str, text: str) -> bool:
        return self.is_test_module(path, text)

    def is_test_module(self, path: str, text: str) -> bool:
        return bool(_STARTS_LIKE_A_TEST.search(text)) and outline_of(path, text).is_test_module

    def entry_points(self, project: Project) -> Iterable[str]:
        return filter(_ROOT.search, project.paths)

    def loaded_by_runner(self, project: Project, words: Sequence[str]) -> Iterator[str]:
        """The modules that only tests declare, such as their helpers."""
        if "cargo" not in words:
            return
        for path in (each for each in project.paths if each.endswith(".rs")):
            if b"cfg(" in (data := project.read(path)) and _MAY_DECLARE_MODULE.search(data):
                declared = set(_modules(path, b"\n".join(inline.tests_in(data)), project))
                yield from declared.difference(self.imports(path, project))


def _modules(path: str, data: bytes, project: Project) -> list[str]:
    owns_folder = _ROOT.search(path) or posixpath.basename(path) in ("mod.rs", "lib.rs", "main.rs")
    folder = posixpath.dirname(path) if owns_folder else path.removesuffix(".rs")
    stems = (posixpath.join(folder, name) for name in outline_of(path, data.decode(errors="replace")).modules)
    return [file for stem in stems for file in (f"{stem}.rs", f"{stem}/mod.rs") if file in project.paths]
