"""Finds how a Node project runs its tests, and what set-up they need."""

import json
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence

from runner.ecosystems.base import Detected, Setup
from runner.ecosystems.node.commands import test_commands
from runner.ecosystems.node.managers import manager_named, manager_of
from runner.ecosystems.node.planted import uses
from runner.ecosystems.node.scripts import RUNNER_NAMES, Command, NodeTests, main_run, script_runs, scripts_of
from runner.ecosystems.node.settings import settings_in
from runner.ecosystems.node.setups import InstallPlan
from runner.ecosystems.node.versions import node_versions
from runner.ecosystems.node.workspaces import Package, member_of, packages_of, workspace_root
from runner.ecosystems.paths import is_test_path, lies_in
from runner.ecosystems.project import Project, table
from runner.ecosystems.siblings import NOT_TESTED, own_paths

_BUILT_IN = {"node": "node --test", "bun": "bun test"}
_MAX_TEST_FILES, _MAX_SOURCE_FILES = 2000, 500
_SOURCE = re.compile(r"\.[cm]?[jt]sx?$")
_RUNNER_SETTINGS = re.compile(r"(\.mocharc|\.taprc|\.babelrc|(jest|vitest|vite|babel)\.config)[^/]*")
# `template-oss` is the linter of npm's own packages, and `@fastify/pre-commit` a Git hook of fastify's.
_TOOLS = re.compile(
    r".*(eslint|prettier|commitlint|size-limit|semantic-release|playwright|puppeteer|template-oss).*|karma.*|"
    r"(neo|semi|ts-)?standard|standard-version|xo|husky|lint-staged|pre-commit|@fastify/pre-commit|tsd|tstyche|"
    r"typedoc.*|jsdoc.*|coveralls|codecov|np|release-it|@biomejs/.*|@changesets/.*|@arethetypeswrong/.*"
)
_FROM_GIT = re.compile(r"git[+:@]|github:|gitlab:|bitbucket:|https?:|[\w.-]+/[\w.-]+(#|$)")
_IMPLIED = re.compile(
    r"@types/.*|.*(babel|jest|vitest|mocha|swc|tsconfig).*|typescript|tslib|ts-node|tsx|.*dom"
)
"""Packages that a runner or a compiler loads without being told their full names."""
_LINKED = re.compile(r"workspace:|catalog:")


def detect_node(project: Project) -> Detected | None:
    root = workspace_root(project)
    found = find_tests(project, root)
    return _detected(project, root, *found) if found else None


def find_tests(project: Project, root: Project) -> tuple[Project, NodeTests] | None:
    """Where a package's tests run, and how.

    A member of a workspace is tested from the root if it has no runner, or is one of the root runner's projects.
    """
    if root is project:
        places = [(project, True)]
    elif _has_projects(root):
        places = [(root, True), (project, False), (project, True)]
    else:
        places = [(project, False), (root, True), (project, True)]
    for place, guess in places:
        if found := _find(place, guess):
            return place, found
    return None


def tested_packages(root: Project, packages: Sequence[Package]) -> list[Package]:
    """The packages that have test files of their own, and are no examples or fixtures."""
    folders = [member_of(root, each).folder for each in packages]
    return [
        each
        for each in packages
        if not lies_in(f"{each.folder}/", NOT_TESTED)
        and any(map(_is_test_source, own_paths(member_of(root, each), folders)))
    ]


def _detected(project: Project, root: Project, place: Project, found: NodeTests) -> Detected:
    """The set-up and the commands of a project whose tests run in some place."""
    runner, arguments = found.runner, found.arguments
    packages = packages_of(root)
    tested = next(each for each in packages if each.folder == _relative(project, root))
    others = [each for each in tested_packages(root, packages) if each is not tested] if packages[1:] else []
    versions = {**packages[0].needs, **tested.needs}
    manager = manager_of(root, any(_LINKED.match(v) for each in packages for v in each.needs.values()))
    reporter = (runner == "jest" and "jest-junit" not in versions) or any(
        "jest" in each.needs or "jest" in scripts_of(member_of(root, each)).get("test", "") for each in others
    )
    test, code = test_commands(found, arguments, tested, packages)[0], _code(root)
    development = table(root.json("package.json"), "devDependencies")
    dropped = _unused(development, f"{_test_sources(root)}\n{test}", _is_tool)
    scripts = scripts_of(root)
    hooks = [name for name in scripts if _is_for_developers(name, scripts[name])]
    plan = InstallPlan(
        root,
        manager,
        packages,
        tested,
        node_versions(project, max(manager.node_floor, 18 if runner == "node --test" else 0)),
        manager_named("bun", root).tools if runner == "bun test" else (),
        hooks,
        dropped,
        _unused(development, f"{code}\n{test}", lambda name, _: not _IMPLIED.fullmatch(name)),
        reporter,
        "" if manager.locked else project.date,
        scripts=manager.name == "npm" or ("postinstall" in scripts and "postinstall" not in hooks),
        others=others,
    )
    setup: Setup = plan.setup()
    if not reporter and not packages[1:] and set(versions) <= set(dropped):
        setup = Setup("", setup.runtimes)
    name, moved = runner.partition(" ")[0], place.folder if place is not project else None
    programs = frozenset({"node", "npm"} if setup.command else {"node"})
    if name == "bun":
        programs |= {"bun"}

    def detected(words: Command, second: Detected | None = None) -> Detected:
        whole, selecting = test_commands(found, words, tested, packages)
        return Detected(
            runner, setup, whole, programs, name, (found.source,), selecting, folder=moved, second=second
        )

    if name == "vitest" and _sets(root, _source_and_settings(root), ("typecheck",)):
        # The compiler reads the whole project in every run, so it runs only for a fix that shows in types alone.
        return detected([*arguments, "--typecheck.enabled=false"], detected(arguments))
    if name == "ava":
        # It runs a file's tests at once, and the others' delays can let a test of timing pass without the fix.
        return detected(arguments, detected([*arguments, "--serial"]))
    return detected(arguments)


def _find(project: Project, guess: bool) -> NodeTests | None:
    """How a package runs its tests, by its scripts or dependencies. A guess also goes by what the tests import."""
    manifest = project.json("package.json")
    versions = {**table(manifest, "dependencies"), **table(manifest, "devDependencies")}
    runs = script_runs(project)
    found = main_run(runs) if runs else _from_dependencies(versions, _test_files(project))
    if found or not guess:
        return found
    for path in _test_files(project)[:_MAX_TEST_FILES]:
        for name, runner in _BUILT_IN.items():
            if uses(f"{name}:test", path, project.read(path)):
                return NodeTests([], [], runner, [], "the tests' imports")
    return None


def _sets(project: Project, paths: Iterable[str], keys: Collection[str]) -> bool:
    """Whether any of these files sets one of these keys."""
    likely = (path for path in paths if any(key in project.text(path) for key in keys))
    return any(each.key in keys for path in likely for each in settings_in(project, path))


def _has_projects(root: Project) -> bool:
    return (
        _sets(root, _settings_files(root), ("projects", "workspace"))
        or "projects" in table(root.json("package.json"), "jest")
        or any(path.startswith("vitest.workspace.") for path in root.paths)
    )


def _test_files(project: Project) -> list[str]:
    return sorted(filter(_is_test_source, project.paths))


def _is_test_source(path: str) -> bool:
    return bool(_SOURCE.search(path)) and is_test_path(path)


def _test_sources(project: Project) -> str:
    paths = [*_test_files(project)[:_MAX_TEST_FILES], *_settings_files(project)]
    return "\n".join(map(project.text, paths))


def _settings_files(project: Project) -> list[str]:
    return sorted(filter(_RUNNER_SETTINGS.fullmatch, project.paths))


def _source_and_settings(project: Project) -> list[str]:
    sources = [path for path in sorted(project.paths) if _SOURCE.search(path) and not is_test_path(path)]
    return [*_settings_files(project), *sources[:_MAX_SOURCE_FILES]]


def _code(project: Project) -> str:
    """What could name a package that the tests need."""
    embedded = [project.json("package.json").get(key) for key in ("jest", "mocha", "ava", "tap", "babel")]
    sources = map(project.text, _source_and_settings(project))
    return "\n".join([_test_sources(project), json.dumps(embedded), *sources])


def _relative(project: Project, root: Project) -> str:
    return project.folder.removeprefix(root.folder).lstrip("/")


def _from_dependencies(versions: dict[str, object], tests: list[str]) -> NodeTests | None:
    if runner := next((name for name in RUNNER_NAMES if name in versions), None):
        folders = sorted({path.rpartition("/")[0] for path in tests if "fixture" not in path})
        globs = [shlex.quote(f"{folder}/*.js") if folder else "test.js" for folder in folders]
        return NodeTests(
            [], [], runner, globs if runner == "tape" else [], "the dependencies in package.json"
        )
    return None


def _is_tool(name: str, version: str) -> bool:
    """A linter, a release tool or a Git dependency."""
    return bool(_TOOLS.fullmatch(name) or _FROM_GIT.match(version))


def _unused(development: dict[str, object], mentions: str, is_spare: Callable[[str, str], bool]) -> list[str]:
    return [
        name
        for name, version in sorted(development.items())
        if is_spare(name, str(version))
        and name not in RUNNER_NAMES
        and not re.search(rf"""(["'`=]|\.bin/|-r |--require ){re.escape(name)}(["'`/ ]|$)""", mentions)
    ]


def _is_for_developers(name: str, script: str) -> bool:
    """An install hook that builds a release or sets up Git hooks. Tests must not run on a build of the base."""
    sets_hooks = name == "postinstall" and bool(re.search(r"husky|git-?hooks|lefthook", script))
    return sets_hooks or name in ("prepare", "prepublish", "preinstall")
