"""Which parts of each language's manifests have a say in how tests run. Keys are written `FILE:dotted.key`."""

import posixpath
import re
from collections.abc import Callable, Iterator

from runner.ecosystems.project import Project, strings, table

MANIFESTS = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json", "Cargo.toml", "go.mod", "go.work")

_PYTHON = r"(?:pyproject\.toml|setup\.cfg):(?!.*pytest11)"

FOLLOWED_SECTIONS = (
    _PYTHON + r"(?:dependency-groups|options\.(?:install_requires|extras_require)|build-system\.requires"
    r"|(?:project|metadata|tool\.poetry)\.(?![\w-]*dependencies|group)([\w-]+)"
    r"|(?:tool\.setuptools|options)\.(packages|py[-_]modules|package[-_]data|entry_points|python_requires)"
    r"|(?:project|tool\.poetry)\.(?:[\w.]+\.)?[\w-]*dependencies)(?:\..*)?",
    r"package\.json:(name|version|description|keywords|author|contributors|license|homepage|bugs|repository"
    r"|funding|files|bin|engines|types|typings|typesVersions|sideEffects|main|module|browser|exports)(?:\..*)?",
    r".*:(?:.*\.)?[\w-]*[dD]ependencies(?:Meta)?(?:\..*)?|.*:package\.(version|description|keywords)",
)
"""Sections that a patch may change freely if the real commit changed them. With no group, it is the dependencies."""


def _keys(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{'|'.join(patterns)})(?:\..*)?")


# A package's name is not here: under Node it decides what an import of that name loads.
_DESCRIPTIVE = _keys(
    _PYTHON + r"(?:project|metadata|tool\.poetry)\.(?:version|(?:long[-_])?description\w*|readme|keywords"
    r"|classifiers?|(?:author|maintainer)[\w-]*|licen[cs]e[\w-]*|(?:\w+[-_])?urls?|homepage|repository"
    r"|documentation|platforms|requires-python|dynamic|(?:gui-)?scripts|entry-points|plugins)",
    _PYTHON + r"(?:options\.(?:python_requires|entry_points|zip_safe)|bdist_wheel|sdist)",
    r"package\.json:(?:version|description|keywords|author|contributors|maintainers|licenses?|homepage|bugs"
    r"|repository|funding|private|publishConfig|man|files|bin|engines|types|typings|typesVersions|sideEffects"
    r"|main|module|exports|unpkg|jsdelivr|peerDependenciesMeta)",
    r"Cargo\.toml:(?:workspace\.)?(?:package\.(?:version|description|keywords|categories|authors|license[\w-]*"
    r"|readme|homepage|repository|documentation|rust-version|publish|include|exclude|metadata)|badges|lints)",
    # Go refuses to build without a module that it needs, and is told to keep its own toolchain.
    r"go\.(?:mod|work):(?:go|toolchain|require|retract)",
)
# What the tests need stays installed whatever a patch says, so they would not show that an entry is lost.
_GROWING = _keys(
    _PYTHON + r"(?:(?:project|tool\.poetry)\.dependencies|options\.install_requires)",
    _PYTHON + r"(?:project\.optional-dependencies|options\.extras_require)\.(?![\w-]*(?:test|dev))[\w-]+",
    _PYTHON + r"(?:tool\.setuptools|options)\.(?:packages(?!\.)|py[-_]modules|package[-_]data)(?!.*exclude)",
    r"package\.json:(?:d|peerD|optionalD)ependencies",
    # With one of these keys, other code could take the place of a crate that the tests use.
    r"Cargo\.toml:(?!.*\.(?:path|git|package|registry)$)(?:workspace\.|target\.[^.]+\.)?dependencies",
)
_OTHER_TOOLS = _keys(
    r"(?:pyproject\.toml:tool\.|(?:setup\.cfg|tox\.ini):(?:tool:)?)(ruff|black|isort|mypy|(?:based)?pyright|ty"
    r"|pylint|flake8|pycodestyle|pydocstyle|bandit|codespell|towncrier|bumpversion|commitizen|semantic_release"
    r"|cibuildwheel)(?:[-:][^.]*)?",
    r"package\.json:(?:(eslint)(?:Config|Ignore)|(prettier|xo|standard|lint-staged|husky|commitlint))",
)
_SCRIPT = re.compile(r"package\.json:scripts\.(.+)")
_SCRIPT_FOR_TESTS = re.compile(r"test|spec|unit|cover|^ci\b|build|compile|install|prepare")
_PASSED_OVER = re.compile(
    r"(?:norecursedirs|collect_ignore\w*)\s*=\s*(\[[^\]]*|.*(?:\n[ \t]+.*)*)|--ignore(?:-glob)?[= ](\S+)"
)


def is_harmless(key: str, old: object, new: object, project: Project, is_used: Callable[[str], bool]) -> bool:
    """Whether changing a value has no say in how tests run. A value that is absent is None.

    `project` is the manifest's folder as it was, and `is_used` says whether the tests start a program or script.
    """
    if _DESCRIPTIVE.fullmatch(key):
        return True
    if _GROWING.fullmatch(key):
        return new is not None and _entries(old) <= _entries(new) if old else True
    if tool := _OTHER_TOOLS.fullmatch(key):
        return not is_used(next(filter(None, tool.groups())))
    if script := _SCRIPT.fullmatch(key):
        return not _serves_tests(script[1], table(project.json("package.json"), "scripts"), is_used)
    return False


def _entries(value: object) -> set[str]:
    """The names in a list of requirements or packages. A single version range has none."""
    names = (re.match(r"[A-Za-z_*][\w.*/-]*", entry) for entry in strings(value))
    return {re.sub(r"[-_]", "-", name[0].lower()) for name in names if name}


def _serves_tests(name: str, scripts: dict[str, object], is_used: Callable[[str], bool]) -> bool:
    """Whether the tests run a script, or one that calls it."""
    pending, seen = [name], {name}
    while pending:
        called = pending.pop()
        if _SCRIPT_FOR_TESTS.search(called) or is_used(called):
            return True
        mention = re.compile(rf"(?<![\w-]){re.escape(called.partition(':')[0])}(?![\w-])")
        callers = {each for each in scripts if mention.search(str(scripts[each]))}
        callers.update(each for each in scripts if called in (f"pre{each}", f"post{each}"))
        pending += callers - seen
        seen |= callers
    return False


def is_found_by_runner(path: str, runner: str | None, settings: str) -> bool:
    """Whether a runner loads a file that no setting names and that has no tests below it.

    Only pytest does: it loads the `conftest.py` of every folder that its settings do not tell it to pass over.
    """
    *folders, name = path.split("/")
    listed = " ".join(map("".join, _PASSED_OVER.findall(settings)))
    passed_over = {posixpath.basename(word.rstrip("/*")) for word in re.findall(r"[\w./*-]+", listed)}
    return runner in (None, "pytest") and name.lower() == "conftest.py" and passed_over.isdisjoint(folders)


def go_directives(text: str) -> dict[str, list[str]]:
    """The lines of a `go.mod` or `go.work` by directive, without their comments."""
    directives: dict[str, list[str]] = {}
    block = ""
    for line in text.split("\n"):
        words = re.findall(r'"[^"]*"|[()]|[^\s()]+', line.partition("//")[0])
        if words[1:] == ["("] and not block:
            block = words[0]
        elif words == [")"]:
            block = ""
        elif words:
            name, *rest = [block, *words] if block else words
            directives.setdefault(name, []).append(" ".join(rest))
    return directives


def linked_folders(project: Project) -> Iterator[str]:
    """Patterns for the folders whose manifests this folder's manifests load: its members and local dependencies."""
    node = project.json("package.json")
    found = [*strings(node.get("workspaces")), *strings(table(node, "workspaces").get("packages"))]
    found += re.findall(r'"(?:file|link|portal):([^"]+)"', project.text("package.json"))
    found += re.findall(r"""(?m)^\s*-\s*["']?([^\s"'!]+)""", project.text("pnpm-workspace.yaml"))
    for name in ("Cargo.toml", "pyproject.toml"):
        found += _linked_in(project.toml(name))
    for name in ("go.mod", "go.work"):
        directives = go_directives(project.text(name))
        found += (
            line.rpartition(" ")[2].strip('"')
            for key in ("use", "replace")
            for line in directives.get(key, ())
        )
    return map(posixpath.normpath, found)


def _linked_in(settings: object) -> Iterator[str]:
    for key, value in table(settings).items():
        if key in ("members", "path"):
            yield from strings(value)
        yield from _linked_in(value)
