"""Set-up and test commands for a Python project. pytest also runs unittest suites, and writes JUnit XML."""

import re
import shlex
from typing import Any

from packaging.version import InvalidVersion, Version

from runner.ecosystems.base import Detected
from runner.ecosystems.project import Project, dig, parse_ini, strings, table
from runner.ecosystems.python.requirements import Needs, name_of, needs_of_tests

_PYTEST = "python -m pytest --continue-on-collection-errors --maxfail=0"
TEST_FILE = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_SIDE_FOLDERS = (
    "bench",
    "benchmark",
    "benchmarks",
    "doc",
    "docs",
    "example",
    "examples",
    "scripts",
    "vendor",
)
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
    settings = _pytest_settings(project)
    if not tests and settings is None:
        return None
    needs = needs_of_tests(project)
    names = {name_of(requirement) for requirement in needs.requirements}
    uses_pytest = (
        settings is not None
        or "pytest" in names
        or any(path.rpartition("/")[2] == "conftest.py" for path in project.paths)
        or not any("unittest" in project.text(path) for path in tests[:50])
    )
    options = " ".join(strings(dig(settings, "addopts")))
    plugins = [plugin for pattern, plugin in _PLUGIN_OPTIONS.items() if re.search(pattern, options)]
    needs.requirements += [name for name in ("pytest", *plugins) if name not in names]
    installable = _is_installable(project)
    return Detected(
        framework="pytest" if uses_pytest else "unittest",
        setup=_setup(project, needs, install=installable),
        test=_test(tests, settings or {}, uses_pytest=uses_pytest),
        programs=frozenset({"python"}),
        runner="pytest",
        sources=tuple(needs.sources),
        fallback_setup=_setup(project, needs, install=False) if installable else None,
        declared=installable or bool(needs.sources),
    )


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


def _is_installable(project: Project) -> bool:
    pyproject = project.toml("pyproject.toml")
    declared = "project" in pyproject or "build-system" in pyproject or table(pyproject, "tool", "poetry")
    return bool(declared) or "setup.py" in project.paths


def _setup(project: Project, needs: Needs, *, install: bool) -> str:
    extras = f"[{','.join(sorted(set(needs.extras)))}]" if needs.extras else ""
    own = ["-e", f".{extras}"] if install else sorted(set(needs.runtime) - set(needs.requirements))
    files = [word for path in dict.fromkeys(needs.files) for word in ("-r", path)]
    requirements = _pinned(sorted(set(needs.requirements)), _locked_versions(project))
    return shlex.join(["python", "-m", "pip", "install", *own, *files, *requirements])


def _locked_versions(project: Project) -> dict[str, str]:
    """The versions that the project was tested with, where its lock file has only one."""
    versions: dict[str, set[str]] = {}
    for name in ("uv.lock", "poetry.lock", "pdm.lock"):
        packages = project.toml(name).get("package")
        for package in map(table, packages if isinstance(packages, list) else []):
            versions.setdefault(str(package.get("name")), set()).add(str(package.get("version", "")))
    return {name: found.pop() for name, found in versions.items() if len(found) == 1 and all(found)}


def _pinned(requirements: list[str], locked: dict[str, str]) -> list[str]:
    return [f"{text}=={locked[text]}" if text in locked else text for text in requirements]


def _test(tests: list[str], settings: dict[str, object], *, uses_pytest: bool) -> str:
    words = [_PYTEST]
    if not uses_pytest or not any(re.search(r"(^|/)test_|_test\.py$", path) for path in tests):
        words.append("-o 'python_files=test*.py *_test.py'")
    if "testpaths" not in settings:
        tops = {path.partition("/")[0] for path in tests}
        words += [f"--ignore={name}" for name in _SIDE_FOLDERS if name in tops and len(tops) > 1]
    return " ".join([*words, "--junitxml={report}"])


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
