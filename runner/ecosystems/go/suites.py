"""The other modules of a Go repository, which `./...` leaves out."""

import re
from collections.abc import Iterator

from runner.ecosystems.base import Detector, OtherSuite
from runner.ecosystems.go.go_test_runner import GO_TEST
from runner.ecosystems.project import Project
from runner.ecosystems.siblings import own_paths, siblings_of


def other_modules(project: Project, detector: Detector, command: str) -> Iterator[OtherSuite]:
    siblings = siblings_of(project, detector, _module_path, _used_folders)
    folders = [project.folder, *(each.folder for each in siblings)]
    for module in siblings:
        if any(path.endswith("_test.go") for path in own_paths(module, folders)):
            yield OtherSuite(module.folder, f"{command} ./...", GO_TEST.name, f"{command} {{tests}}")


def _module_path(project: Project) -> str | None:
    found = re.search(r'(?m)^module\s+"?([^\s"]+)', project.text("go.mod"))
    return found[1] if found else None


def _used_folders(root: Project) -> list[str]:
    text = re.sub(r"//.*", "", root.text("go.work"))
    lists = re.findall(r"(?m)^use\s*(\([^)]*|.*)", text)
    return [folder for each in lists for folder in re.findall(r'[^\s"(]+', each)]
