"""Set-up and test commands for a Python project. pytest runs unittest suites too, unless they have a command."""

import dataclasses
import os
import posixpath
import re
import shlex
from typing import Any, Literal

from packaging.version import InvalidVersion, Version

from runner.ecosystems.base import Detected
from runner.ecosystems.paths import SIDE_FOLDERS
from runner.ecosystems.project import Project, dig, parse_ini, strings, table
from runner.ecosystems.python.declared_commands import Stated, stated_command, stated_variables
from runner.ecosystems.python.interpreters import versions_for
from runner.ecosystems.python.locks import find_lock
from runner.ecosystems.python.outline import outline_of
from runner.ecosystems.python.pytest_runner import TEST_FILE
from runner.ecosystems.python.requirements import name_of, needs_of_tests, project_name
from runner.ecosystems.python.setups import Install
from runner.ecosystems.python.unittest_runner import REPORT_VARIABLE

# In old releases of pytest, `-o` would take the test files after it for more settings.
_UNITTEST_FILES = "--override-ini='python_files=test*.py *_test.py'"
_PYTEST = "python -m pytest --continue-on-collection-errors --maxfail=0"
_NOT_THE_SUITE = sorted(SIDE_FOLDERS | {"scripts", "vendor"})
_PLUGIN_OPTIONS = {
    r"--cov\b": "pytest-cov",
    r"(^|\s)(-n\s*(\d|auto|logical)|--numprocesses|--dist\b)": "pytest-xdist",
    r"--timeout\b": "pytest-timeout",
    r"--benchmark-": "pytest-benchmark",
    r"--asyncio-mode": "pytest-asyncio",
}
_BUILD_TOOLS = ("setuptools", "setuptools_scm", "hatch", "flit", "pdm", "poetry", "maturin")
_FROM_TAGS = {
    r"setuptools[-_]scm|hatch[-_]vcs|flit[-_]scm|use_scm_version": "SETUPTOOLS_SCM_PRETEND_VERSION",
    r"""source\s*=\s*["']scm""": "PDM_BUILD_SCM_VERSION",
    r"poetry[-_]dynamic[-_]versioning": "POETRY_DYNAMIC_VERSIONING_BYPASS",
    r"uv[-_]dynamic[-_]versioning": "UV_DYNAMIC_VERSIONING_BYPASS",
    r"\bpbr\b": "PBR_VERSION",
}


def detect_python(project: Project) -> Detected | None:
    tests = sorted(path for path in project.paths if TEST_FILE.search(path))
    settings, stated = _pytest_settings(project), stated_command(project)
    if not tests and settings is None and stated is None:
        return None
    needs = needs_of_tests(project)
    names = {name_of(requirement) for requirement in needs.requirements}
    configured = settings is not None or any(
        posixpath.basename(path) == "conftest.py" for path in project.paths
    )
    uses_pytest = (
        configured or "pytest" in names or not any("unittest" in project.text(path) for path in tests[:50])
    )
    if (
        stated is None
        and not uses_pytest
        and any(_defines_load_tests(path, project.text(path)) for path in _modules(project, tests))
    ):
        stated = Stated("unittest", ["-m", "unittest", "discover"], "load_tests")
    if stated and stated.runner == "unittest" and (not configured or stated.source in ("tox", "nox")):
        framework, runner, (test, selecting) = "unittest", "unittest", _unittest_commands(project, stated)
        needs.sources.append(stated.source)
    else:
        options = " ".join(strings(dig(settings, "addopts")))
        plugins = [plugin for pattern, plugin in _PLUGIN_OPTIONS.items() if re.search(pattern, options)]
        needs.requirements += [
            name for name in ("pytest", *plugins) if name not in (*names, project_name(project))
        ]
        framework, runner = "pytest" if uses_pytest else "unittest", "pytest"
        flags = ["--no-cov"] if "pytest-cov" in plugins else []
        has_usual_names = uses_pytest and any(re.search(r"(^|/)test_|_test\.py$", path) for path in tests)
        if not has_usual_names and "python_files" not in (settings or {}):
            flags.append(_UNITTEST_FILES)
        whole = [] if "testpaths" in (settings or {}) else _whole_suite(project, tests, stated)
        test, selecting = _pytest_commands(flags, whole)
    pyproject, variables = project.toml("pyproject.toml"), stated_variables(project)
    installable = bool(
        pyproject.keys() & {"project", "build-system"}
        or dig(pyproject, "tool", "poetry")
        or "setup.py" in project.paths
    )
    packaged = (
        dig(pyproject, "tool", "uv", "package") is not False
        and dig(pyproject, "tool", "poetry", "package-mode") is not False
    )
    mode: Literal["editable", "none"] = "editable" if installable and packaged else "none"
    install = Install(
        project, needs, tuple(versions_for(project)), project.date, mode, find_lock(project) is not None
    )
    found = Detected(
        framework=framework,
        setup=install.setup(),
        test=" ".join([*variables, test]),
        programs=frozenset({"python"}),
        runner=runner,
        sources=tuple(dict.fromkeys(needs.sources)),
        selecting=" ".join([*variables, selecting]),
        declared=installable or bool(needs.sources),
    )
    if runner == "pytest" and configured and settings is None and "pytest" not in names:
        # A project that never asks for pytest has another runner, and its conftest.py may have stopped working.
        commands = _pytest_commands(["--noconftest", *flags], whole)
        test, selecting = (" ".join([*variables, command]) for command in commands)
        second = dataclasses.replace(found, test=test, selecting=selecting, after_failure=True)
        return dataclasses.replace(found, second=second)
    return found


def _pytest_commands(flags: list[str], whole: list[str]) -> tuple[str, str]:
    """The command for the whole suite, given its arguments, and the command for chosen files."""
    report = "--junitxml={report}"
    return " ".join([_PYTEST, *flags, *whole, report]), " ".join([_PYTEST, *flags, "{tests}", report])


def _defines_load_tests(path: str, text: str) -> bool:
    return "load_tests" in text and "load_tests" in outline_of(path, text).top_level_functions


def _modules(project: Project, tests: list[str]) -> list[str]:
    return [*tests[:200], *{posixpath.join(posixpath.dirname(path), "__init__.py") for path in tests[:200]}]


def _whole_suite(project: Project, tests: list[str], stated: Stated | None) -> list[str]:
    """pytest's arguments: the folders that the project's own command names, or all but its side folders."""
    words = [word.rstrip("/") for word in stated.words] if stated and stated.runner == "pytest" else []
    if named := [word for word in words if any(f"{path}/".startswith(f"{word}/") for path in tests)]:
        return list(map(shlex.quote, named))
    tops = {path.partition("/")[0] for path in tests}
    return [f"--ignore={name}" for name in _NOT_THE_SUITE if name in tops and len(tops) > 1]


def _unittest_commands(project: Project, stated: Stated) -> tuple[str, str]:
    """The command for the whole suite, and the one for chosen modules."""
    words = [word for word in stated.words if word not in ("--failfast", "-f")]
    start = f"{REPORT_VARIABLE}={{report}} DJANGO_TEST_PROCESSES=1 python"
    if words[:2] == ["-m", "unittest"]:
        # Discovery imports from its start folder, which may be no package.
        folders = [
            word
            for word in words[2:]
            if any(path.startswith(f"{word.rstrip('/')}/") for path in project.paths)
        ]
        loose = [each for each in folders if posixpath.join(each, "__init__.py") not in project.paths]
        path = f"PYTHONPATH={shlex.quote(os.pathsep.join(loose))} " if loose else ""
        return f"{start} {shlex.join(words)}", f"{path}{start} -m unittest {{tests}}"
    # A word that names a package is a label for the whole suite, and gives way to the chosen ones.
    kept = [
        word
        for word in words
        if word == "test" or f"{word.replace('.', '/')}/__init__.py" not in project.paths
    ]
    return f"{start} {shlex.join(words)}", f"{start} {shlex.join(kept)} {{tests}}"


def _pytest_settings(project: Project) -> dict[str, object] | None:
    """The first configuration that pytest would find."""
    tool = table(project.toml("pyproject.toml"), "tool")
    found = (
        *(project.toml(name).get("pytest") for name in ("pytest.toml", ".pytest.toml")),
        *(parse_ini(project.text(name)).get("pytest") for name in ("pytest.ini", ".pytest.ini")),
        dig(tool, "pytest", "ini_options"),
        tool.get("pytest"),
        parse_ini(project.text("tox.ini")).get("pytest"),
        parse_ini(project.text("setup.cfg")).get("tool:pytest"),
    )
    return next((dict(settings) for settings in found if isinstance(settings, dict)), None)


def version_variables(project: Project, tag: str | None) -> dict[str, str]:
    """The variables that tell a build tool the version, which it would take from a tag that the base lacks."""
    text = "\n".join(map(project.text, ("pyproject.toml", "setup.py", "setup.cfg")))
    try:
        version = str(Version(re.sub(r"^\D*", "", tag or "")))
    except InvalidVersion:
        version = "0.1.dev0"
    return {name: version for pattern, name in _FROM_TAGS.items() if re.search(pattern, text)}


def pyproject_settings(data: dict[str, Any]) -> str:
    tools = [table(data, "tool", tool) for tool in _BUILD_TOOLS]
    project = {
        k: v for k, v in table(data, "project").items() if k not in ("classifiers", "urls", "keywords")
    }
    return repr([project, data.get("build-system"), data.get("dependency-groups"), tools])
