"""The part that each file plays in a Go module."""

import posixpath
import re
from collections.abc import Iterable

from runner.ecosystems.go.outline import outline_of
from runner.ecosystems.project import Project, folders_above
from runner.ecosystems.roles import Roles


class GoRoles(Roles):
    def imports(self, path: str, project: Project) -> Iterable[str]:
        """The files of each package of its own module that a file imports."""
        manifests = (posixpath.join(folder, "go.mod") for folder in folders_above(path))
        manifest = next((each for each in manifests if each in project.paths), "")
        if not (module := re.search(r'(?m)^module\s+"?([^\s"]+)', project.text(manifest))):
            return ()
        prefix, text = f"{module[1]}/", project.text(path)
        imported = outline_of(path, text).imports if prefix in text else ()
        names = [each.removeprefix(prefix) for each in imported if each.startswith(prefix)]
        folders = {posixpath.join(posixpath.dirname(manifest), name) for name in names}
        code = (each for each in project.paths if each.endswith(".go") and not each.endswith("_test.go"))
        return [each for each in code if posixpath.dirname(each) in folders] if folders else ()

    def defines_tests(self, path: str, text: str) -> bool:
        outline = outline_of(path, text)
        is_test = (name.startswith(("Test", "Example", "Benchmark", "Fuzz")) for name in outline.functions)
        return outline.package.endswith("_test") or any(is_test)
