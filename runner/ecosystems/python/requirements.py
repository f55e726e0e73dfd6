"""What a Python project's tests depend on, from wherever the project says so."""

import ast
import posixpath
import re
import warnings
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from runner.ecosystems.project import Project, dig, parse_ini, strings, table

_FOR_TESTS = re.compile(r"(unit[-_]?)?test(s|ing)?|pytest|hatch-test")
_FOR_DEVELOPMENT = re.compile(r"dev(el(op(ment)?)?)?|default")
_REQUIREMENTS_FILE = re.compile(
    r"(?:requirements[-_./](?P<after>\w+)|(?P<before>\w+)[-_./]requirements)\.(?:txt|in)", re.IGNORECASE
)
# A development list mixes what tests import with tools that they never touch.
_TOOLS = re.compile(
    r"(ruff|black|isort|flake8|pylint|mypy|pyright|ty|bandit|pre-commit|prek|tox|nox|twine|build|codespell|"
    r"sphinx\w*|mkdocs\w*|furo|myst|ipython|ipdb|jupyter\w*|bump\w*|towncrier|types|pip-tools|"
    r"uv|hatch|poetry|pdm)(-.*)?"
)


@dataclass
class Needs:
    runtime: list[str] = field(default_factory=list)
    """What installing the project would bring, for when it cannot be installed."""
    extras: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    requirements: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)


def name_of(requirement: str) -> str | None:
    try:
        return canonicalize_name(Requirement(requirement).name)
    except InvalidRequirement:
        return None


def needs_of_tests(project: Project) -> Needs:
    pyproject = project.toml("pyproject.toml")
    needs = Needs(runtime=strings(dig(pyproject, "project", "dependencies")))
    own = name_of(str(dig(pyproject, "project", "name") or ""))
    extras = _extras(project, pyproject)
    lists = _named_lists(pyproject)
    _add_tox(needs, project, pyproject, lists, own)
    for wanted in (_FOR_TESTS, _FOR_DEVELOPMENT):
        keep_tools = wanted is _FOR_TESTS
        for name in filter(wanted.fullmatch, extras):
            needs.sources.append(f"the extra `{name}`")
            if keep_tools or not extras[name]:
                needs.extras.append(name)
            else:
                _add(needs, project, extras[name], own, keep_tools=False)
        for name in filter(wanted.fullmatch, lists):
            needs.sources.append(f"the dependency group `{name}`")
            _add(needs, project, lists[name], own, keep_tools=keep_tools)
        for path in _requirements_files(project, wanted):
            needs.sources.append(path)
            needs.files.append(path)
        if needs.sources:
            break
    if "requirements.txt" in project.paths and "project" not in pyproject:
        needs.sources.append("requirements.txt")
        needs.files.append("requirements.txt")
    _add(needs, project, strings(_setup_argument(project, "tests_require")), own)
    needs.runtime += [text for name in needs.extras for text in extras.get(name, []) if name_of(text) != own]
    return needs


def _add(
    needs: Needs, project: Project, lines: list[str], own: str | None, *, keep_tools: bool = True
) -> None:
    for line in lines:
        name = name_of(line)
        if included := re.fullmatch(r"-r\s*(?:\{tox_?(?:inidir|root)\}/)?(\S+)", line):
            path = posixpath.normpath(included[1])
            needs.files += [path] if path in project.paths else []
        elif (name and name == own) or re.match(r"(-e\s*)?\.(\[|$)", line):
            # The project itself must come from the tree: a release of it could hold the fix.
            needs.extras += re.findall(r"[\w.-]+", line.partition("[")[2].partition("]")[0])
        elif name and (keep_tools or not _TOOLS.fullmatch(name)):
            needs.requirements.append(line)


def _requirements_files(project: Project, wanted: re.Pattern[str]) -> list[str]:
    matches = filter(None, map(_REQUIREMENTS_FILE.fullmatch, sorted(project.paths)))
    found = [match[0] for match in matches if wanted.fullmatch(match["after"] or match["before"])]
    return [path for path in found if not (path.endswith(".in") and f"{path[:-3]}.txt" in found)]


def _extras(project: Project, pyproject: dict[str, object]) -> dict[str, list[str]]:
    declared = {
        **table(_setup_argument(project, "extras_require")),
        **parse_ini(project.text("setup.cfg")).get("options.extras_require", {}),
        **table(pyproject, "project", "optional-dependencies"),
    }
    return {name: strings(value) for name, value in declared.items()}


def _setup_argument(project: Project, name: str) -> object:
    """An argument of `setup()`, as far as it can be read without running setup.py."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(project.text("setup.py"))))
    except (SyntaxError, ValueError, RecursionError):
        return None
    assigned = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }

    def value(node: ast.expr | None, depth: int = 0) -> object:
        if depth > 8:
            return None
        if isinstance(node, ast.Name):
            return value(assigned.get(node.id), depth + 1)
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            return {str(value(key, depth + 1)): value(item, depth + 1) for key, item in pairs}
        if isinstance(node, ast.List | ast.Tuple):
            return [value(item, depth + 1) for item in node.elts]
        return node.value if isinstance(node, ast.Constant) else None

    return next((value(n.value) for n in nodes if isinstance(n, ast.keyword) and n.arg == name), None)


def _named_lists(pyproject: dict[str, object]) -> dict[str, list[str]]:
    """Dependency groups, and what uv, PDM, Hatch and Poetry had before them."""
    tool = table(pyproject, "tool")
    groups = table(pyproject, "dependency-groups")
    poetry = {name: table(group, "dependencies") for name, group in table(tool, "poetry", "group").items()}
    poetry.setdefault("dev", table(tool, "poetry", "dev-dependencies"))
    found = [
        *((name, _group(groups, name, set())) for name in groups),
        ("dev", strings(dig(tool, "uv", "dev-dependencies"))),
        *((name, strings(value)) for name, value in table(tool, "pdm", "dev-dependencies").items()),
        *((name, _hatch(value)) for name, value in table(tool, "hatch", "envs").items()),
        *((name, list(value)) for name, value in poetry.items()),
    ]
    lists: dict[str, list[str]] = {}
    for name, requirements in found:
        if requirements:
            lists.setdefault(name, []).extend(requirements)
    return lists


def _hatch(environment: object) -> list[str]:
    features = [f".[{name}]" for name in strings(dig(environment, "features"))]
    return features + [
        t for key in ("dependencies", "extra-dependencies") for t in strings(dig(environment, key))
    ]


def _group(groups: dict[str, object], name: str, seen: set[str]) -> list[str]:
    items = groups.get(name)
    if name in seen or not isinstance(items, list):
        return []
    seen.add(name)
    included = [str(table(item).get("include-group")) for item in items if isinstance(item, dict)]
    return strings(items) + [text for other in included for text in _group(groups, other, seen)]


def _add_tox(
    needs: Needs, project: Project, pyproject: dict[str, object], lists: dict[str, list[str]], own: str | None
) -> None:
    legacy = dig(pyproject, "tool", "tox", "legacy_tox_ini")
    settings = (
        parse_ini(project.text("tox.ini")).get("testenv")
        or parse_ini(legacy if isinstance(legacy, str) else "").get("testenv")
        or table(project.toml("tox.toml"), "env_run_base")
        or table(pyproject, "tool", "tox", "env_run_base")
    )

    def names(key: str) -> list[str]:
        lines = [line for line in strings(settings.get(key)) if ":" not in line and "{" not in line]
        return [name for line in lines for name in re.findall(r"[\w.-]+", line)]

    lines = strings(settings.get("deps")) + [f".[{name}]" for name in names("extras")]
    lines += [text for name in names("dependency_groups") for text in lists.get(name, [])]
    # A line for some environments only, such as `py39: mock`, is no requirement and is passed over.
    _add(needs, project, lines, own)
    if needs.requirements or needs.extras or needs.files:
        needs.sources.append("tox")
