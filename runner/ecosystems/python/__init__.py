"""Python projects."""

import os
import re
import sys
from collections.abc import Collection, Container, Iterable
from pathlib import Path

from runner.ecosystems.base import Build, Detected, Ecosystem, Layout
from runner.ecosystems.project import Project
from runner.ecosystems.python import install
from runner.ecosystems.python.detect import detect_python, pyproject_settings, version_variables
from runner.ecosystems.python.pytest_runner import PYTEST, node_ids
from runner.ecosystems.python.venv import make_venv
from runner.formats.environment import Environment
from runner.formats.task import EnvironmentSpec, Scope
from runner.formats.text import fold

_NOT_FROM_SOURCES = re.compile(r"\.egg-info/|(^|/)_*version_*\.pyi?$")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_ORIGINS = """
import importlib.util, sys
for name in sys.argv[1:]:
    spec = importlib.util.find_spec(name)
    print(spec and (spec.origin or list(spec.submodule_search_locations)[0]))
"""


class Python(Ecosystem):
    suffixes = (".py",)
    related_suffixes = (".pyi", ".pyx")
    markers = (*_PROJECT_FILES, "tox.ini", "pytest.ini")
    frameworks = ("pytest", "unittest")
    test_runners = (PYTEST,)
    dependency_files = (
        r"pyproject\.toml|setup\.(py|cfg)|[^/]*\.(whl|tar\.gz)",
        r"[^/]*(requirements|constraints)[^/]*(/[^/]*)?\.(txt|in)",
    )
    install_commands = (r"(python3? -m )?pip3? install",)
    installer_prefixes = ("PIP", "UV")
    caches = (
        *("__pycache__/", "*.py[co]", ".pytest_cache/", ".hypothesis/", ".mypy_cache/", ".ruff_cache/"),
        *(".coverage", ".coverage.*"),
    )
    package_folders = ("site-packages", "dist-packages", "_vendor", "vendor")
    libraries = ("lib/python3*",)
    locate_command = ("python", "-P", "-c", _ORIGINS)

    def detect(self, project: Project) -> Detected | None:
        return detect_python(project)

    def is_started_by(self, program: str) -> bool:
        return program.startswith(("python", "pip", "pytest"))

    def require(
        self, spec: EnvironmentSpec, project: Project, programs: Collection[str], alone: bool
    ) -> None:
        present = alone and any(name in project.paths for name in _PROJECT_FILES)
        spec.python = present or any(map(self.is_started_by, programs))
        if spec.python and spec.setup:
            spec.variables |= version_variables(project, project.tag)

    def install_settings(self, project: Project, path: str) -> str | None:
        return pyproject_settings(project.toml(path)) if os.path.basename(path) == "pyproject.toml" else None

    def index_settings(self) -> dict[str, str]:
        return install.pip_settings()

    def before_setup(self, build: Build) -> None:
        environment, variables = build.layout.environment, build.variables
        variables["PIP_CACHE_DIR"] = str(build.downloads / "pip")
        if build.pinned:
            constraints = build.layout.inputs / "constraints.txt"
            constraints.write_text("".join(f"{each}\n" for each in build.pinned.packages if "==" in each))
            variables["PIP_CONSTRAINT"] = constraints.as_uri()
        if environment.manifest.spec.python:
            install.make_installable_venv(venv := environment.shared / "venv")
            variables |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv / 'bin'}{os.pathsep}{variables['PATH']}"}
            del variables["PYTHONDONTWRITEBYTECODE"]

    def after_setup(self, build: Build) -> None:
        environment, tree = build.layout.environment, build.layout.tree
        manifest, venv = environment.manifest, environment.shared / "venv"
        if manifest.spec.python:
            build.packages += install.resolved_versions(venv, tree)
            manifest.from_sources |= install.copies_the_project(venv, tree)
            manifest.import_roots = install.detach_project(venv, tree)
            manifest.modules = install.installed_modules(venv)

    def collect(self, build: Build, path: str) -> bool:
        source = build.layout.tree / path
        if (source.is_symlink() or source.is_file()) and _NOT_FROM_SOURCES.search(path):
            install.trim_metadata(source)
            build.keep(path, from_sources=False)
            return True
        built_copy = source.name == "build" and (source / "lib").is_dir()
        installed = bool(build.layout.environment.manifest.import_roots)
        return (built_copy and installed) or source.name in ("__pycache__", ".pytest_cache")

    def import_roots(self, environment: Environment, subdir: str, paths: Container[str]) -> list[str]:
        usual = [root for root in (os.path.join(subdir, "src"),) if root in paths]
        roots = [*(environment.manifest.import_roots or usual), subdir]
        return list(dict.fromkeys(roots)) if environment.manifest.spec.python else []

    def activate(self, layout: Layout) -> None:
        layout.variables |= {"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"}
        if layout.environment.manifest.spec.python:
            venv, shared = layout.inputs / "venv", layout.environment.shared / "venv"
            make_venv(
                venv,
                [layout.tree / root for root in layout.import_roots],
                shared if shared.is_dir() else None,
            )
            layout.path.append(venv / "bin")
            layout.variables["VIRTUAL_ENV"] = str(venv)

    def own_modules(self, paths: Iterable[str], layout: Layout) -> list[str]:
        modules = set()
        for path in (path for path in paths if path.endswith(".py")):
            if roots := [root for root in layout.import_roots if path.startswith(f"{root}/") or not root]:
                modules.add(
                    os.path.relpath(path, max(roots, key=len) or ".").split("/")[0].removesuffix(".py")
                )
        return sorted(modules.intersection(layout.environment.manifest.modules))

    def shadows(self, path: str, scope: Scope, base: Container[str]) -> bool:
        for root in scope.import_roots:
            prefix = f"{root}/" if root else ""
            if path.startswith(prefix):
                top, _, rest = path[len(prefix) :].partition("/")
                module = (rest or top).endswith((".py", ".so")) or not (rest or "." in top)
                makes = rest.startswith("__init__.") if rest else True
                known = (f"{prefix}{top}/__init__.py" if rest else path) in base
                reserved = map(fold, (*scope.reserved_modules, *sys.stdlib_module_names))
                if module and makes and not known and fold(top.partition(".")[0]) in reserved:
                    return True
        return False

    def compiled_copies(self, path: Path) -> list[Path]:
        return sorted(path.parent.glob(f"__pycache__/{path.stem}.*.pyc"))

    def published_ids(
        self, spec: EnvironmentSpec, tests: Iterable[str], paths: Iterable[str]
    ) -> dict[str, str]:
        return node_ids(tests, paths) if spec.python else {}
