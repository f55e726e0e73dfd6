"""The packages that would provide the modules which a command could not import."""

import re
import sys

from packaging.utils import canonicalize_name

from runner.ecosystems.project import Project
from runner.ecosystems.python.locks import locked_names
from runner.ecosystems.python.requirements import all_declared, name_of

_DISTRIBUTIONS = {
    "yaml": "pyyaml",
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "attr": "attrs",
    "sklearn": "scikit-learn",
    "pkg_resources": "setuptools",
    "OpenSSL": "pyopenssl",
    "dateutil": "python-dateutil",
}
_USUAL = frozenset({"mock", "nose", "six", "pytz", "setuptools", "hypothesis", "typing-extensions", "py"})
"""Packages that tests often import undeclared. No other is installed on the strength of an import alone."""
_SETTINGS = re.compile(r"^[^/]*\.(toml|ini|cfg|yml)$|^(\.github|ci)/")


def missing_packages(project: Project, output: str) -> list[str]:
    """The requirements that would give the missing modules. None is chosen just for having a module's name."""
    if not (modules := set(re.findall(r"No module named '(\w+)", output)) - sys.stdlib_module_names):
        return []
    declared = {name: name for name in locked_names(project)} | {
        name_of(line) or "": line for line in all_declared(project)
    }
    settings = "\n".join(project.text(path) for path in project.paths if _SETTINGS.search(path))
    mentioned = set(re.findall(r"[\w-]+", settings.lower()))
    found = []
    for module in sorted(modules):
        name = _DISTRIBUTIONS.get(module) or canonicalize_name(module)
        forms = (name, f"py{name}", f"python-{name}", f"django-{name}", f"pytest-{name}", f"{name}-binary")
        known = (name in _USUAL or module in _DISTRIBUTIONS or name in mentioned) and not _is_own(
            project, module
        )
        if requirement := next((declared[each] for each in forms if each in declared), None):
            found.append(requirement)
        elif known:
            found.append(name)
    return found


def _is_own(project: Project, module: str) -> bool:
    """Whether the project has a module of this name that is not inside a package."""
    places = filter(None, (re.fullmatch(rf"(|.*/){module}(/__init__)?\.py", path) for path in project.paths))
    return any(f"{place[1]}__init__.py" not in project.paths for place in places)
