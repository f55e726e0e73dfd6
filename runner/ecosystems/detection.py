"""Finds which project a commit belongs to, and how to set it up and test it."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from runner.ecosystems.node.detect import detect_node
from runner.ecosystems.project import Detected, Project, folders_above
from runner.ecosystems.python.detect import detect_python

Language = Literal["python", "node"]

_MARKERS: dict[Language, tuple[str, ...]] = {
    "python": ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "pytest.ini", "requirements.txt"),
    "node": ("package.json",),
}
_SUFFIXES: dict[str, Language] = {
    ".py": "python",
    **dict.fromkeys((".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx"), "node"),
}
_INSIDE_TESTS = re.compile(r"(^|/)(tests?|testing|specs?|__tests__|fixtures|testdata)(/|$)")


def language_of(project: Project, tests: Sequence[str], fix: Sequence[str]) -> Language | None:
    """By the changed tests, or by the fix when the tests are only data."""
    for paths in (tests, fix):
        found = Counter(_SUFFIXES.get(posixpath.splitext(path)[1]) for path in paths)
        if language := next((name for name, _ in found.most_common() if name), None):
            return language
    return next((name for name, markers in _MARKERS.items() if markers[0] in project.paths), None)


def project_folder(project: Project, language: Language, tests: Sequence[str]) -> str:
    """The nearest folder above all the changed tests that has a project's files."""
    shared = posixpath.commonpath([posixpath.dirname(path) for path in tests]) if tests else ""
    for folder in folders_above(f"{shared}/." if shared else "."):
        marked = any(posixpath.join(folder, name) in project.paths for name in _MARKERS[language])
        if marked and not _INSIDE_TESTS.search(folder):
            return folder
    return ""


def detect(project: Project, language: Language) -> Detected | None:
    return detect_python(project) if language == "python" else detect_node(project)
