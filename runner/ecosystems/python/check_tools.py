"""Installs a Python project's linter apart from its tests' packages, and starts it beside them."""

import re
import shlex
from collections.abc import Iterator

from packaging.requirements import Requirement

from runner.ecosystems.base import ToolPackage
from runner.ecosystems.project import Project, parse_ini, strings
from runner.ecosystems.python.interpreters import OWN_VERSION
from runner.ecosystems.python.locks import locked_versions
from runner.ecosystems.python.requirements import declared_lists, name_of, project_name
from runner.ecosystems.python.venv import site_packages
from runner.formats.environment import Environment
from runner.formats.task import EnvironmentSpec


def tool_environments(
    project: Project, tests: EnvironmentSpec, package: ToolPackage
) -> Iterator[EnvironmentSpec]:
    wanted = _requirements(project, tests.runtime("python") or OWN_VERSION, package)
    installed = dict(each.split("==", 1) for each in tests.packages if "==" in each)
    if all(_is_met(each, installed) for each in wanted):
        return
    command = shlex.join(["uv", "pip", "install", "--only-binary=:all:", *wanted])
    if "--no-config" in tests.setup:
        command += " --no-config"
    # A pin may be younger than the commit's date, and an index may give no dates.
    for day in dict.fromkeys((project.date, "")):
        yield EnvironmentSpec(setup=command, python=True, tools=tests.tools, as_of=day)


def tool_scripts(environment: Environment, package: str) -> dict[str, str]:
    """It runs on the workspace's interpreter, so that a type checker sees the project's dependencies."""
    venv, name = environment.shared / "venv", name_of(package)
    if not (name and (program := venv / "bin" / name).is_file()):
        return {}
    with program.open("rb") as file:
        start = "python " if file.read(2) == b"#!" else ""
    path, quoted = shlex.quote(str(site_packages(venv))), shlex.quote(str(program))
    return {name: f'PYTHONPATH={path}${{PYTHONPATH:+:$PYTHONPATH}} exec {start}{quoted} "$@"'}


def _requirements(project: Project, python: str, package: ToolPackage) -> list[str]:
    """The tool and its plugins, at the versions that the project locks or else declares."""
    tox = (section.get("deps") for section in parse_ini(project.text("tox.ini")).values())
    lines = [line.rstrip("\\ ") for each in declared_lists(project).values() for line in each]
    lines += [re.sub(r"^[\w,!{}-]+: *", "", line) for each in tox for line in strings(each)]
    tool = name_of(package.name)
    declared = {name: line for line in lines if (name := name_of(line)) and not Requirement(line).url}
    chosen = {
        name: line for name, line in declared.items() if name == tool or re.fullmatch(package.plugins, name)
    }
    locked = [line for line in locked_versions(project, python) if name_of(line) in (tool, *chosen)]
    wanted = [package.name, *chosen.values(), *locked]
    if package.version:
        wanted = [f"{package.name}=={package.version}", *(each for each in wanted if name_of(each) != tool)]
    # A release of the project itself would hide the tree's own code.
    added = [
        each for each in package.extras if name_of(each) not in (None, name_of(project_name(project) or ""))
    ]
    return sorted({*added, *(each for each in wanted if name_of(each) not in map(name_of, added))})


def _is_met(line: str, installed: dict[str, str]) -> bool:
    requirement, version = Requirement(line), installed.get(name_of(line) or "")
    return bool(
        version and not requirement.extras and requirement.specifier.contains(version, prereleases=True)
    )
