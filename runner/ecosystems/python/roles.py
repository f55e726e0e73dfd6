"""What each file of a Python project does: what it imports, and whether pytest loads it."""

import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from runner.ecosystems.project import Project, folders_above, table
from runner.ecosystems.python.changes import changed_tests
from runner.ecosystems.python.pytest_runner import TEST_FILE
from runner.ecosystems.roles import Roles

_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import\b(\s*\([^)]*|.*)|import[ \t]+(.*))")
_OWN_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
PYTEST_SETTINGS = (*_OWN_SETTINGS, "tox.ini", "setup.cfg", "pyproject.toml")
_PLUGIN_OPTION = re.compile(
    r"""(?:(?<![\w-])-p["',\s]*|PYTEST_PLUGINS\s*=["'\s]*|--testrunner[= ])([\w.,]+)"""
)
_OTHER_COMMAND = re.compile(r"""(?mi)^(?!.*(py\.?test|addopts))[ \t"']*[\w{].*\s-p\b.*""")
_PLUGIN_LIST = re.compile(r"""(?m)^\s*pytest_plugins\b[^=\n]*=\s*([\[(][^\])]*|["'].*)""")
_TEST_SETTINGS = re.compile(r"""(?:--ds|--settings|DJANGO_SETTINGS_MODULE)["'=\s]+([\w.]*test[\w.]*)""")
_DEFINES_TESTS = re.compile(r"(?m)^[ \t]*(async )?def test")
_TEST_MODULE = re.compile(r"(?m)^(async )?def test_|^class (Test[A-Z]\w*:|\w+\((\w+\.)*\w*TestCase\))")
_HOOKS = re.compile(r"(?m)^(import|from) _?pytest\b|^def pytest_")


class PythonRoles(Roles):
    def imports(self, path: str, project: Project) -> Iterator[str]:
        for source, names, plain in _IMPORT.findall(project.text(path)):
            listed = re.findall(r"([\w.]+)(?:\s+as\s+\w+)?", re.sub(r"#.*", "", names or plain))
            dots = len(source) - len(module := source.lstrip("."))
            wanted = [module, *(f"{module}.{name}".lstrip(".") for name in listed)] if source else listed
            roots = list(folders_above(path))
            for name in wanted:
                yield from _files_of(name, roots[dots - 1 : dots] if dots else _roots(path, project), project)

    def defines_tests(self, text: str) -> bool:
        return bool(_DEFINES_TESTS.search(text)) and "assert" in text

    def is_test_module(self, text: str) -> bool:
        return "assert" in text and bool(_TEST_MODULE.search(text))

    def changed_tests(self, old: bytes, new: bytes) -> set[str] | None:
        return changed_tests(old, new)

    def hooks_into_runner(self, text: str) -> bool:
        return bool(_HOOKS.search(text))

    def entry_points(self, project: Project) -> Iterator[str]:
        manifest = project.toml("pyproject.toml")
        scripts = table(manifest, "project", "scripts") | table(manifest, "tool", "poetry", "scripts")
        for name in (*map(str, scripts.values()), *_own_plugins(project)):
            yield from _files_of(name.partition(":")[0].strip(), _roots("", project), project)

    def is_packaged(self, path: str, project: Project) -> bool:
        packages = [folder for folder in folders_above(path) if f"{folder}/__init__.py" in project.paths]
        return any("test" not in posixpath.basename(folder) for folder in packages)

    def runner_settings(self, project: Project) -> Iterable[str]:
        return _own_settings(project)

    def loaded_by_runner(self, project: Project, words: Sequence[str]) -> Iterator[str]:
        text = pytest_options(project, words)
        # tox.ini also holds commands such as `mypy -p NAME`.
        text = _OTHER_COMMAND.sub("", text)
        modules = [name for found in _PLUGIN_OPTION.findall(text) for name in found.split(",")]
        modules += [word for option, word in itertools.pairwise(words) if option == "-m"]
        wanted = [(name, "") for name in (*modules, *_TEST_SETTINGS.findall(text), *_own_plugins(project))]
        pending = [path for path in project.paths if posixpath.basename(path) == "conftest.py"]
        seen = set(pending)
        pending += [
            path
            for path in project.paths
            if TEST_FILE.search(path) and "pytest_plugins" in project.text(path)
        ]
        yield from (*seen, *self.runner_settings(project), *_named_settings(project, words))
        while wanted or pending:
            if pending:
                listed = " ".join(_PLUGIN_LIST.findall(project.text(path := pending.pop())))
                wanted += [(name, path) for name in re.findall(r"[\w.]+", listed)]
                continue
            name, origin = wanted.pop()
            # An option may name a class in the module.
            for path in (
                _files_of(name, _roots(origin, project), project)[-1:]
                or (_files_of(name.rpartition(".")[0], _roots(origin, project), project)[-1:])
            ):
                if path not in seen:
                    seen.add(path)
                    pending.append(path)
                    yield path

    def stand_ins(self, path: str) -> Iterable[str]:
        return (
            []
            if path.endswith(("__init__.py", "conftest.py"))
            else [f"{path.removesuffix('.py')}/__init__.py"]
        )

    def runs_doctests(self, project: Project, words: Sequence[str], tests: Sequence[str]) -> bool:
        from runner.ecosystems.python.doctests import DOCTESTS  # noqa: PLC0415

        return DOCTESTS.are_run(project, words, tests)

    def doctest_files(self, project: Project, words: Sequence[str], tests: Sequence[str]) -> Iterable[str]:
        from runner.ecosystems.python.doctests import DOCTESTS  # noqa: PLC0415

        return DOCTESTS.documents(project, words, tests)


def pytest_options(project: Project, words: Sequence[str]) -> str:
    """The text of the command, and of every file that may hold pytest's options."""
    settings = {*PYTEST_SETTINGS, *_named_settings(project, words), *_own_settings(project)}
    return "\n".join([" ".join(words), *map(project.text, sorted(settings))])


def _own_settings(project: Project) -> list[str]:
    return [
        path for path in project.paths if posixpath.basename(path) in _OWN_SETTINGS and path.count("/") < 2
    ]


def _named_settings(project: Project, words: Sequence[str]) -> list[str]:
    named = (
        posixpath.normpath(word.rpartition("=")[2])
        for word in words
        if word.endswith((".ini", ".toml", ".cfg"))
    )
    return [path for path in named if path in project.paths]


def _own_plugins(project: Project) -> list[str]:
    """The modules that the project registers with pytest when it is installed."""
    manifest = project.toml("pyproject.toml")
    declared = table(manifest, "project", "entry-points", "pytest11") | table(
        manifest, "tool", "poetry", "plugins", "pytest11"
    )
    older = re.findall(
        r"pytest11\W+[\w.-]+\s*=\s*([\w.]+)", project.text("setup.py") + project.text("setup.cfg")
    )
    return [str(name).partition(":")[0] for name in (*declared.values(), *older)]


def _roots(path: str, project: Project) -> list[str]:
    """Where an absolute import in this file may lead."""
    outside = [folder for folder in folders_above(path) if f"{folder}/__init__.py" not in project.paths]
    return [posixpath.join(folder, part) for folder in (*outside, "") for part in ("", "src", "lib")]


def _files_of(module: str, roots: Sequence[str], project: Project) -> list[str]:
    """What importing a module loads: each package above it, and last the module itself."""
    parts = [part for part in module.split(".") if part]
    for root in roots:
        stem = posixpath.join(root, *parts).rstrip("/")
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if file in project.paths:
                above = (posixpath.join(root, *parts[:end], "__init__.py") for end in range(1, len(parts)))
                return [*(path for path in above if path in project.paths), file]
    return []
