"""What each file of a Node project does: what it imports, and whether a test runner loads it."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from runner.ecosystems.node.grammar import GRAMMARS, parse_script
from runner.ecosystems.node.outline import outline_of
from runner.ecosystems.node.settings import Setting, settings_in, settings_of
from runner.ecosystems.node.workspaces import workspace_root
from runner.ecosystems.project import Project, table
from runner.ecosystems.roles import Roles
from runner.ecosystems.tokens import parsed_tokens

_SUFFIXES = tuple(GRAMMARS)
_SETTINGS = re.compile(
    r"\.mocharc[\w.]*|mocha\.opts|\.taprc|(jest|vitest|ava)\.(config|workspace)\.[\w.]+|bunfig\.toml|\.nycrc[\w.]*"
)
_SHARED_SETTINGS = re.compile(r"(vite|babel)\.config\.\w+|\.babelrc[\w.]*")
_LOADING = (
    "require|import|file|loader|experimental-loader|reporters?|test-reporter|ui|config|preload|before|after|plugins?|"
    "presets?|setupFiles|setupFilesAfterEnv|setupTestFrameworkScriptFile|globalSetup|globalTeardown|transform|"
    "testEnvironment|environment|testRunner|runner|resolver|snapshotSerializers|snapshotResolver|testSequencer|"
    "testResultsProcessor|node-?[aA]rg(?:uments)?|node-option|execArgv|test-global-setup"
)
_OPTION = re.compile(rf"""(?<![\w-])(?:--(?:{_LOADING})|-[rRc])[=\s"',]+([^\s"',]+)""")
_WORD = re.compile(r"[\w@.<][\w@./<>-]*")
_STARTS_LIKE_A_TEST = re.compile(r"(?m)^(describe|suite|test|it|tape?|t)[.(]")
_RUNNER_MODULES = frozenset({"vitest", "@jest/globals", "bun:test", "node:test"})
_TYPES = re.compile(r"\.(d|test-d|spec-d|tst)\.[cm]?ts$")
_HOOK = re.compile(r"(before|after)(Each|All)?")


class NodeRoles(Roles):
    def imports(self, path: str, project: Project) -> Iterator[str]:
        for target in outline_of(path, project.text(path)).imports:
            if target.startswith("."):
                yield from _resolved(target, posixpath.dirname(path), project)

    def defines_tests(self, path: str, text: str) -> bool:
        return outline_of(path, text).defines_titled_test

    def is_test_module(self, path: str, text: str) -> bool:
        return bool(_STARTS_LIKE_A_TEST.search(text)) and outline_of(path, text).is_test_module

    def has_only_types(self, path: str) -> bool:
        return bool(_TYPES.search(path))

    def hooks_into_runner(self, path: str, text: str) -> bool:
        outline = outline_of(path, text)
        return (
            bool(outline.imports & _RUNNER_MODULES)
            or any(each.startswith("jest.") or each == "expect.extend" for each in outline.callees)
            or any(map(_HOOK.fullmatch, outline.top_level_callees))
            or _names_mocha_hooks(path, text)
        )

    def entry_points(self, project: Project) -> Iterator[str]:
        manifest = project.json("package.json")
        offered = json.dumps([manifest.get(key) for key in ("main", "module", "exports", "bin", "source")])
        for word in ("index", *_WORD.findall(offered)):
            # A manifest names what the build makes, from a source of the same name.
            for target in (word, re.sub(r"^(\./)?(dist|lib|build)/", "src/", word)):
                yield from _resolved(target, "", project)

    def runner_settings(self, project: Project) -> Iterable[str]:
        return [path for path in _near_the_top(project) if _SETTINGS.fullmatch(posixpath.basename(path))]

    def loaded_by_runner(self, project: Project, words: Sequence[str]) -> Iterable[str]:
        manifest = project.json("package.json")
        embedded = [manifest.get(key) for key in ("jest", "mocha", "ava", "tap", "nyc", "babel")]
        shared = [path for path in project.paths if _SHARED_SETTINGS.fullmatch(path)]
        named = [file for word in _OPTION.findall(" ".join(words)) for file in _resolved(word, "", project)]
        loaded = {*self.runner_settings(project), *shared, *named}
        for path in [each for each in loaded if "config" in each or each not in named]:
            values = _loading_values(settings_in(project, path))
            if path.endswith(".opts"):
                values += _OPTION.findall(project.text(path))
            loaded |= _files_named(values, posixpath.dirname(path), project)
        loaded |= _files_named(_loading_values(settings_of(embedded)), "", project)
        if (root := workspace_root(project)) is not project:  # A member's settings may build on the root's.
            above = (posixpath.join(root.folder, path) for path in self.loaded_by_runner(root, ()))
            loaded.update(posixpath.relpath(path, project.folder) for path in above)
        return loaded - set(self.entry_points(project))

    def stand_ins(self, path: str) -> Iterable[str]:
        stem, suffix = posixpath.splitext(path)
        return [f"{stem}.js"] if suffix in _SUFFIXES[3:] else []

    def scripts_called(self, project: Project, words: Sequence[str]) -> str:
        scripts = table(project.json("package.json"), "scripts")
        called, pending = {}, [" ".join(words)]
        while pending:
            for name in re.findall(
                r"\b(?:npm|pnpm|yarn|bun(?= run))(?: run| run-script| --?[\w-]+)* ([\w:-]+)", pending.pop()
            ):
                if name in scripts and name not in called:
                    called[name] = str(scripts[name])
                    pending.append(called[name])
        return " && ".join(called.values())


def _names_mocha_hooks(path: str, text: str) -> bool:
    source = parse_script(path, text) if "mochaHooks" in text else None
    return source is not None and any(token.text == "mochaHooks" for token in parsed_tokens(source))


def _loading_values(settings: Iterable[Setting]) -> list[str]:
    """The values of the settings that make a runner load a file, and of such options inside any other."""
    values: list[str] = []
    for key, strings in settings:
        values += strings if re.fullmatch(_LOADING, key) else _OPTION.findall(" ".join(strings))
    return values


def _files_named(values: Iterable[str], folder: str, project: Project) -> set[str]:
    """The files that the words of these values name, from a folder or else from the project's."""
    found = set()
    for word in _WORD.findall(" ".join(values)):
        target = word.removeprefix("<rootDir>").lstrip("/")
        if "." in target or "/" in target:
            found.update(_resolved(target, folder, project) or _resolved(target, "", project))
    return found


def _near_the_top(project: Project) -> Iterator[str]:
    """Deeper down, a runner's settings are those of an example or a fixture."""
    return (path for path in project.paths if path.count("/") < 3 and not re.search("fixture|example", path))


def _resolved(target: str, folder: str, project: Project) -> list[str]:
    path = posixpath.normpath(posixpath.join(folder, target))
    stems = (path, re.sub(r"\.[cm]?js$", "", path), posixpath.normpath(f"{path}/index"))
    choices = (path, *(stem + suffix for stem in stems for suffix in _SUFFIXES))
    return [choice for choice in choices if choice in project.paths][:1]
