"""Finds the other projects of a repository that belong with one. Folders are relative to the repository's root."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Collection, Iterable

from runner.ecosystems.base import Detector
from runner.ecosystems.paths import SIDE_FOLDERS, TEST_DATA_FOLDERS, TEST_FOLDERS, lies_in
from runner.ecosystems.project import Project

NOT_TESTED = SIDE_FOLDERS | TEST_DATA_FOLDERS
"""Tests in these folders are no part of a project's suite."""
_NO_MEMBERS = NOT_TESTED | TEST_FOLDERS | {"testing", "vendor", "third_party", "node_modules"}


def siblings_of(
    project: Project,
    detector: Detector,
    name_of: Callable[[Project], str | None],
    members_of: Callable[[Project], Iterable[str]],
) -> list[Project]:
    """The projects that share a workspace with this one, or are joined to it by dependencies either way.

    `members_of` gives the patterns of the members that a folder declares, if it is the root of a workspace.
    """
    repository = project.outer or project
    marked = {
        posixpath.dirname(path) for path in repository.paths if posixpath.basename(path) in detector.markers
    }
    folders = {folder for folder in marked if detector.is_project(folder, repository.paths)}
    if folders <= {project.folder}:
        return []
    joined = {project.folder}
    for root in project.enclosing():
        members = _matching(folders, root.folder, list(members_of(root)))
        if members and project.folder in (root.folder, *members):
            joined.update(each for each in members if not lies_in(f"{each}/", NOT_TESTED))
            joined |= folders & {root.folder}
    candidates = joined | {folder for folder in folders if not lies_in(f"{folder}/", _NO_MEMBERS)}
    projects = {folder: repository.within(folder) for folder in candidates}
    names = {folder: name_of(each) for folder, each in projects.items()}
    words = {folder: _words_in(each, detector.markers) for folder, each in projects.items()}

    def depends(user: str, used: str) -> bool:
        spellings = (names[used], posixpath.relpath(used or ".", user or "."))
        return any(_plain(each) in words[user] for each in spellings if each)

    pending = list(joined)
    while pending:
        known = pending.pop()
        new = [each for each in candidates - joined if depends(each, known) or depends(known, each)]
        joined.update(new)
        pending += new
    return [projects[folder] for folder in sorted(joined - {project.folder})]


def own_paths(project: Project, folders: Collection[str]) -> list[str]:
    """A project's paths, less those of any other project among `folders` that lies inside it."""
    prefix = f"{project.folder}/" if project.folder else ""
    inner = tuple(f"{each.removeprefix(prefix)}/" for each in folders if each.startswith(prefix) and each)
    return [path for path in project.paths if not path.startswith(inner)]


def _matching(folders: Collection[str], root: str, patterns: Collection[str]) -> set[str]:
    """A star stands for part of one name, never for a slash."""
    rooted = [posixpath.normpath(posixpath.join(root, pattern)) for pattern in patterns]
    return {
        folder
        for folder in folders
        for pattern in rooted
        if fnmatch.fnmatchcase(folder or ".", pattern)
        and ("**" in pattern or folder.count("/") == pattern.count("/"))
    }


def _words_in(project: Project, manifests: Iterable[str]) -> set[str]:
    """The words of a project's manifests. An INI file such as `tox.ini` names tools, and no dependencies."""
    texts = (project.text(name) for name in manifests if not name.endswith(".ini"))
    return {_plain(word) for text in texts for word in re.findall(r"[\w./-]+", text)}


def _plain(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("./").rstrip("/")
