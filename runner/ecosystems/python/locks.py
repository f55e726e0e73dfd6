"""Reads the versions that a lock file pins, as constraints for uv."""

import re
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from runner.ecosystems.project import Project, dig, table
from runner.ecosystems.python.interpreters import OWN_VERSION, allows
from runner.formats.lenient import mappings

LOCK_FILES = (
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "pylock.toml",
    "Pipfile.lock",
    "requirements-dev.lock",
    "requirements.lock",
)
_PIN = re.compile(r"^([\w.-]+)(?:\[.*\])?(==[^\s;\\]+)\s*(;[^\\#\n]*)?", re.MULTILINE)


def find_lock(project: Project) -> tuple[Project, str] | None:
    """The nearest lock file: the folder that holds it, and its name."""
    return next(
        ((each, name) for each in project.enclosing() for name in LOCK_FILES if name in each.paths), None
    )


def locked_versions(project: Project, python: str) -> list[str]:
    """One constraint for each package from an index, direct or not."""
    if (found := find_lock(project)) is None:
        return []
    folder, name = found
    if name.startswith("requirements"):
        return ["".join(parts) for parts in _PIN.findall(folder.text(name))]
    if name == "Pipfile.lock":
        packages = {**table(folder.json(name), "develop"), **table(folder.json(name), "default")}
        return [f"{key}{version}" for key, value in packages.items() if (version := dig(value, "version"))]
    data = folder.toml(name)
    by_name: dict[str, list[dict[str, Any]]] = {}
    for package in filter(_from_an_index, mappings(data.get("package") or data.get("packages"))):
        by_name.setdefault(str(package.get("name")), []).append(package)
    return [line for versions in by_name.values() for line in _constraints(versions, python)]


def locked_names(project: Project) -> list[str]:
    return [canonicalize_name(line.partition("==")[0]) for line in locked_versions(project, OWN_VERSION)]


def _from_an_index(package: dict[str, Any]) -> bool:
    source = table(package, "source")
    elsewhere = package.keys() & {"path", "git", "url", "vcs", "directory", "archive"}
    return (
        "version" in package
        and not elsewhere
        and (not source or "registry" in source or source.get("type") == "legacy")
    )


def _constraints(versions: list[dict[str, Any]], python: str) -> list[str]:
    """A lock can hold several versions of a package, each for other interpreters or platforms."""
    pins = [f"{package['name']}=={package['version']}" for package in versions]
    markers = list(map(_marker, versions))
    if len(versions) > 1 and all(markers):
        return [f"{pin}; {marker}" for pin, marker in zip(pins, markers, strict=True)]
    return [
        pin
        for pin, package in zip(pins, versions, strict=True)
        if len(pins) == 1 or _runs_on(package, python)
    ][-1:]


def _marker(package: dict[str, Any]) -> str:
    stated = package.get("resolution-markers") or package.get("markers") or package.get("marker") or []
    parts = (
        [stated] if isinstance(stated, str) else list(stated.values() if isinstance(stated, dict) else stated)
    )
    return (
        ""
        if any(re.search(r"\bextras?\b|dependency_groups", part) for part in parts)
        else " or ".join(f"({part})" for part in parts)
    )


def _runs_on(package: dict[str, Any], python: str) -> bool:
    try:
        return allows(
            SpecifierSet(str(package.get("python-versions") or package.get("requires_python") or "")), python
        )
    except InvalidSpecifier:
        return True
