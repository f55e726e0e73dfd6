"""Installs the linters that a Node project's set-up leaves out, apart from its tests' packages."""

import re
import shlex
from collections.abc import Iterator

from runner.ecosystems.base import ToolPackage
from runner.ecosystems.node.managers import manager_of
from runner.ecosystems.node.workspaces import at_root, packages_of, workspace_root
from runner.ecosystems.project import Project, table
from runner.formats.task import EnvironmentSpec

_LINTERS = re.compile(r".*(eslint|prettier).*|(neo|semi|ts-)?standard|xo|@biomejs/.*|typescript")
"""They are installed together, since one may load another."""


def tool_environments(
    project: Project, tests: EnvironmentSpec, package: ToolPackage
) -> Iterator[EnvironmentSpec]:
    if not package.name:
        return
    root = workspace_root(project)
    declared = {name: version for each in packages_of(root) for name, version in each.needs.items()}
    installed = {each.rpartition("node_modules/")[2].rpartition("@")[0] for each in tests.packages}
    wanted = {name for name in declared if name == package.name or re.fullmatch(package.plugins, name)}
    if {package.name, *wanted} <= installed:
        return
    # A tool that is not declared may come with another linter, which then decides its version.
    may_come = not package.version and any(map(_LINTERS.fullmatch, declared.keys() - installed))
    development = table(root.json("package.json"), "devDependencies")
    steps = []
    if dropped := [
        f"devDependencies[{name}]" for name in sorted(development) if not _LINTERS.fullmatch(name)
    ]:
        steps.append(shlex.join(["npm", "pkg", "delete", *dropped]))
    if package.name not in declared and not may_come:
        added = f"devDependencies[{package.name}]={package.version or '*'}"
        steps.append(shlex.join(["npm", "pkg", "set", added]))
    manager = manager_of(root, any(version.startswith("workspace:") for version in declared.values()))
    day = "" if manager.locked else project.date
    for lenient, as_of in dict.fromkeys([(False, day), (True, day), (True, "")]):
        command = " && ".join([*steps, shlex.join(manager.install(scripts=False, lenient=lenient))])
        if project is not root:
            command = at_root(root, command)
        yield EnvironmentSpec(setup=command, tools=tests.tools, as_of=as_of)
