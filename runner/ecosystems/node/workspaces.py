"""The packages of a project, which is a workspace if it has several. Folders are relative to its root."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from runner.ecosystems.base import Rebuild
from runner.ecosystems.node.managers import MANAGERS
from runner.ecosystems.project import Project, dig, strings, table
from runner.formats.environment import Environment

_SECTIONS = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")


@dataclass(frozen=True)
class Package:
    name: str
    folder: str
    needs: Mapping[str, str]
    """The version of each of its dependencies, of any kind."""
    output: str | None
    """What its users import, if that is not in the tree until its `build` script has run."""


def workspace_root(project: Project) -> Project:
    """The workspace of which a project is a member, or else the project."""
    for above in list(project.enclosing())[1:]:
        if posixpath.relpath(project.folder, above.folder or ".") in _member_folders(above):
            return above
    return project


def packages_of(root: Project) -> list[Package]:
    """The root's own comes first."""
    return [_package(root, folder) for folder in ("", *_member_folders(root))]


def member_of(root: Project, package: Package) -> Project:
    if not package.folder:
        return root
    return (root.outer or root).within(posixpath.join(root.folder, package.folder))


def with_needed(wanted: Iterable[Package], packages: Iterable[Package]) -> list[Package]:
    """The wanted packages and the siblings that they depend on, each after those that it needs."""
    by_name = {each.name: each for each in packages}
    ordered: list[Package] = []
    seen = set()

    def visit(package: Package) -> None:
        if package.folder not in seen:
            seen.add(package.folder)
            for name in sorted(package.needs.keys() & by_name.keys()):
                visit(by_name[name])
            ordered.append(package)

    for package in wanted:
        visit(package)
    return ordered


def build_command(manager: str, folders: Iterable[str]) -> str:
    return " && ".join(f"(cd {shlex.quote(f'./{folder}')} && {manager} run build)" for folder in folders)


def at_root(root: Project, command: str) -> str:
    """A command that runs at the root of a workspace, from any of its folders."""
    return f'cd "$(git rev-parse --show-toplevel)"{shlex.quote(f"/{root.folder}")} && {command}'


def rebuild_packages(project: Project, environment: Environment) -> Rebuild | None:
    """Builds again each package whose built output set-up left in the tree."""
    root, manifest = workspace_root(project), environment.manifest
    if not manifest.generated or "package.json" not in root.paths:
        return None
    packages = packages_of(root)

    def place(*parts: str) -> str:
        return posixpath.normpath(posixpath.join(root.folder, *parts))

    built = [
        each
        for each in with_needed(packages, packages)
        if each.output
        and any(path.startswith(place(each.folder, each.output)) for path in manifest.generated)
    ]
    if not built:
        return None
    manager = next((name for name in MANAGERS[1:] if manifest.spec.has_tool(name)), "npm")
    sources = [f"/{folder}/" if (folder := place(each.folder)) != "." else "*" for each in built]
    command = at_root(root, build_command(manager, (each.folder for each in built)))
    return Rebuild(command, (*sources, "!*.test.*", "!*.spec.*", "!*.md"))


def _member_folders(root: Project) -> list[str]:
    declared = root.json("package.json").get("workspaces")
    globs = strings(declared) or strings(dig(declared, "packages"))
    globs = strings(root.yaml("pnpm-workspace.yaml").get("packages")) or globs
    patterns = map(_manifest_pattern, globs)
    members = GitIgnoreSpec.from_lines((each for each in patterns if "\\" not in each), backend="simple")
    manifests = (path for path in root.paths if path.endswith("/package.json") and "node_modules" not in path)
    return sorted(posixpath.dirname(path) for path in manifests if members.match_file(path))


def _manifest_pattern(glob: str) -> str:
    """The pattern, in gitignore syntax, for the manifests of the members that a glob names or excludes."""
    pattern = posixpath.normpath(f"/{glob.lstrip('!')}/package.json")
    return f"!{pattern}" if glob.startswith("!") else pattern


def _package(root: Project, folder: str) -> Package:
    manifest = root.json(posixpath.join(folder, "package.json"))
    needs = {name: str(version) for part in _SECTIONS for name, version in table(manifest, part).items()}
    exports = manifest.get("exports")
    offered = json.dumps([table(exports).get(".", exports), manifest.get("main"), manifest.get("module")])
    entries = [posixpath.normpath(path) for path in re.findall(r'"([^"*]+)"(?!:)', offered)]
    absent = [
        path
        for path in entries
        if not re.search(r"\.d\.[cm]?ts$", path)
        and not any(
            posixpath.join(folder, path + ending) in root.paths for ending in ("", ".js", "/index.js")
        )
    ]
    output = absent[0].partition("/")[0] if absent and "build" in table(manifest, "scripts") else None
    return Package(str(manifest.get("name", "")), folder, needs, output)
