"""The other Python projects of a repository. They run in the task's environment, with their code on the path."""

import posixpath
import shlex
from collections.abc import Iterator

from runner.ecosystems.base import Detector, OtherSuite
from runner.ecosystems.project import Project, dig, strings
from runner.ecosystems.python.pytest_runner import TEST_FILE
from runner.ecosystems.python.requirements import project_name
from runner.ecosystems.siblings import own_paths, siblings_of


def other_projects(project: Project, detector: Detector) -> Iterator[OtherSuite]:
    siblings = siblings_of(project, detector, project_name, _members)
    folders = [project.folder, *(each.folder for each in siblings)]
    for sibling in siblings:
        if not any(map(TEST_FILE.search, own_paths(sibling, folders))):
            continue
        if (found := detector.detect(sibling)) and found.runner:
            start = f"export PYTHONPATH={_import_path(sibling, [project, *siblings])}; "
            yield OtherSuite(sibling.folder, start + found.test, found.runner, start + found.selecting)


def _members(root: Project) -> list[str]:
    return strings(dig(root.toml("pyproject.toml"), "tool", "uv", "workspace", "members"))


def _import_path(tested: Project, projects: list[Project]) -> str:
    """The folders from which the projects are imported, the tested one first, as a shell word for its folder."""
    roots = []
    for each in (tested, *projects):
        has_src = any(path.startswith("src/") for path in each.paths) and "src/__init__.py" not in each.paths
        root = posixpath.join(each.folder, "src") if has_src else each.folder
        roots.append('"$PWD"/' + shlex.quote(posixpath.relpath(root or ".", tested.folder or ".")))
    return ":".join(dict.fromkeys(roots))
