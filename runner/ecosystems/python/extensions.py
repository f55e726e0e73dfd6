"""Compiled extensions and generated files: what builds them, and how a patched tree builds them again."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from runner.ecosystems.base import Rebuild
from runner.ecosystems.project import Project, dig, parse_ini, strings
from runner.ecosystems.python.requirements import name_of, setup_argument
from runner.formats.environment import Environment

EDITABLE_SETUPTOOLS = "2022-09-01"
"""Earlier releases of setuptools cannot make the standard kind of editable install."""
_SOURCES = (
    "*.c",
    "*.h",
    "*.cc",
    "*.cpp",
    "*.cxx",
    "*.hpp",
    "*.pyx",
    "*.pxd",
    "*.pxi",
    "*.tp",
    "*.in",
    "*.f",
    "*.f90",
    "*.rs",
)
_NATIVE_BACKENDS = ("mesonpy", "maturin", "scikit_build_core.build")


def uses_setup_py(project: Project) -> bool:
    return "setup.py" in project.paths and _backend(project).startswith("setuptools")


def declared_build_requirements(project: Project) -> list[str]:
    """The declared build requirements, less any pin on NumPy, which only makes wheels suit older releases."""
    declared = strings(dig(project.toml("pyproject.toml"), "build-system", "requires"))
    declared += strings(dig(parse_ini(project.text("setup.cfg")), "options", "setup_requires"))
    declared += strings(setup_argument(project, "setup_requires"))
    return list(
        dict.fromkeys(
            "numpy" if (name_of(each) or "").endswith("numpy") else each for each in declared if name_of(each)
        )
    )


def build_requirements(project: Project) -> list[str]:
    """What compiles the project. Empty if it has nothing to compile."""
    script = project.text("setup.py") + project.text("pyproject.toml")
    builds = re.search(
        r"ext[_-]modules|build_ext|cythonize|cffi_modules|rust_extensions|numpy\.distutils", script
    )
    if _backend(project) not in _NATIVE_BACKENDS and not (builds and any(compile_sources(project))):
        return []
    declared = declared_build_requirements(project)
    implied = {
        "cython": any(path.endswith(".pyx") for path in project.paths),
        "numpy": "import numpy" in script or "numpy." in script,
    }
    more = [name for name, used in implied.items() if used and name not in map(name_of, declared)]
    return [*declared, *more, *(["ninja"] if _backend(project) in _NATIVE_BACKENDS else [])] or ["setuptools"]


def compile_sources(project: Project) -> Iterator[str]:
    return (
        path for path in project.paths if path.endswith((".c", ".cc", ".cpp", ".pyx", ".rs", ".f", ".f90"))
    )


def rebuild_extensions(project: Project, environment: Environment) -> Rebuild | None:
    built = [path for path in environment.manifest.generated if path.endswith(".so")]
    if not built or not environment.manifest.spec.python:
        return None
    if uses_setup_py(project):
        return Rebuild(
            'CFLAGS="-O1 -g0" python setup.py -q build_ext --inplace --force', (*_SOURCES, "setup.py")
        )
    root = posixpath.relpath(
        next(iter(environment.manifest.import_roots), project.folder) or ".", project.folder or "."
    )
    install = 'python -m pip install -q --no-deps --no-index --no-build-isolation --target "$TMPDIR/built" .'
    copy = f'(cd "$TMPDIR/built" && find . -name "*.so" | tar cf - -T -) | tar xf - -C {shlex.quote(root)}'
    return Rebuild(f"{install} && {copy}", (*_SOURCES, "meson.build", "CMakeLists.txt"))


def reinstall_command(project: Project, environment: Environment) -> str:
    """An editable install into a scratch folder, which runs the project's build hooks on the tree.

    Empty for a project with extensions, which would then be compiled for every patch.
    """
    manifest = environment.manifest
    installed = manifest.spec.python and manifest.import_roots
    if not installed or rebuild_extensions(project, environment):
        return ""
    if uses_setup_py(project) and "" < manifest.spec.as_of < EDITABLE_SETUPTOOLS:
        return 'python setup.py -q develop --no-deps --multi-version --install-dir "$TMPDIR"'
    return (
        'python -m pip install -q --no-deps --no-index --no-build-isolation -I --prefix "$TMPDIR/built" -e .'
    )


def is_build_product(tree: Path, path: str) -> bool:
    """Whether a generated file served only to compile an extension, as Cython's C does."""
    source = tree / path
    return source.suffix == ".o" or (source.suffix in (".c", ".cpp") and source.with_suffix(".pyx").exists())


def _backend(project: Project) -> str:
    return str(dig(project.toml("pyproject.toml"), "build-system", "build-backend") or "setuptools")
