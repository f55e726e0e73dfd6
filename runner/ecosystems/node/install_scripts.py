"""The scripts that a project's own packages run when they are installed, and which may generate files."""

import posixpath
import re
import shlex
from collections.abc import Iterable

from runner.ecosystems.node.managers import MANAGERS
from runner.ecosystems.node.workspaces import at_root, packages_of, with_needed, workspace_root
from runner.ecosystems.project import Project, table
from runner.formats.task import EnvironmentSpec

_IN_ORDER = ("preinstall", "install", "postinstall", "prepare")
_NO_SCRIPTS = re.compile(r"--ignore-scripts\b|--mode=skip-build\b")
_GENERATES_NOTHING = re.compile(
    r"\s*(?:npx (?:-\S+ )*)?(?:husky|simple-git-hooks|lefthook|only-allow|patch-package)\b[^;&|]*(?:\|\| \w+)?\s*"
)
"""A whole script that only sets up Git hooks, checks the manager or patches dependencies."""


def generating_hooks(package: Project, names: Iterable[str]) -> list[str]:
    """Those of a package's install scripts with these names that may generate files, in the order that they run."""
    scripts, wanted = table(package.json("package.json"), "scripts"), set(names)
    present = [name for name in _IN_ORDER if name in wanted and name in scripts]
    return [name for name in present if not _GENERATES_NOTHING.fullmatch(str(scripts[name]))]


def install_scripts_command(project: Project, spec: EnvironmentSpec) -> str:
    """A command that runs again the install scripts that set-up ran, each package after those that it needs."""
    root = workspace_root(project)
    if "package.json" not in root.paths or not spec.has_tool("node") or _NO_SCRIPTS.search(spec.setup):
        return ""
    manager = next((name for name in MANAGERS[1:] if spec.has_tool(name)), "npm")
    packages = packages_of(root)
    # Set-up takes some of the root's scripts out of its manifest before it installs.
    kept = [name for name in _IN_ORDER if f"scripts.{name}" not in spec.setup.split()]
    steps = []
    for package in with_needed([*packages[1:], packages[0]], packages):
        folder = shlex.quote(posixpath.join(".", package.folder))
        for name in generating_hooks(root.within(package.folder), _IN_ORDER if package.folder else kept):
            steps.append(f"(cd {folder} && {manager} run {name})")
    return at_root(root, " && ".join(steps)) if steps else ""
