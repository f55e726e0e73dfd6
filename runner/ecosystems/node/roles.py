"""What each file of a Node project does: what it imports, and whether a test runner loads it."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from runner.ecosystems.node.workspaces import workspace_root
from runner.ecosystems.project import Project, table
from runner.ecosystems.roles import Roles

_SUFFIXES = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
_IMPORT = re.compile(r"""(?:\bfrom|\bimport|\brequire(?:\.resolve)?)[\s(]*["'](\.[^"'\n]*)["']""")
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
_SETTING = re.compile(rf"""(?<![\w-])(?:{_LOADING})["']?\s*[:=]\s*(\[[^\]]*|\{{[^}}]*|(?:-\s.*\s*)+|.*)""")
_OPTION = re.compile(rf"""(?<![\w-])(?:--(?:{_LOADING})|-[rRc])[=\s"',]+([^\s"',]+)""")
_WORD = re.compile(r"[\w@.<][\w@./<>-]*")
_DEFINES_TESTS = re.compile(r"""(?<![\w.$])(describe|suite|test|it|tape|t\.test|tap\.test)[\w.]*\(\s*["'`]""")
_TEST_MODULE = re.compile(r"""(?m)^(describe|suite|test|it|tape|t\.test|tap\.test)\(\s*["'`]""")
_HOOKS = re.compile(
    r"""["'](vitest|@jest/globals|bun:test|node:test)["']|\b(mochaHooks|jest\.\w+\(|expect\.extend)"""
    r"|(?m:^(before|after)(Each|All)?\()"
)


class NodeRoles(Roles):
    def imports(self, path: str, project: Project) -> Iterator[str]:
        for target in _IMPORT.findall(project.text(path)):
            yield from _resolved(target, posixpath.dirname(path), project)

    def defines_tests(self, text: str) -> bool:
        return bool(_DEFINES_TESTS.search(re.sub(r"(?m)^\s*(//|/?\*).*", "", text)))

    def is_test_module(self, text: str) -> bool:
        return bool(_TEST_MODULE.search(text)) and not re.search(r"\bexports?\b", text)

    def hooks_into_runner(self, text: str) -> bool:
        return bool(_HOOKS.search(text))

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
        texts = [("", json.dumps(embedded, indent=0))]
        texts += [
            (posixpath.dirname(path), project.text(path))
            for path in loaded
            if "config" in path or path not in named
        ]
        for folder, text in texts:
            for value in (*_SETTING.findall(text), *_OPTION.findall(text)):
                for word in _WORD.findall(value):
                    target = word.removeprefix("<rootDir>").lstrip("/")
                    if "." in target or "/" in target:
                        loaded.update(_resolved(target, folder, project) or _resolved(target, "", project))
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


def _near_the_top(project: Project) -> Iterator[str]:
    """Deeper down, a runner's settings are those of an example or a fixture."""
    return (path for path in project.paths if path.count("/") < 3 and not re.search("fixture|example", path))


def _resolved(target: str, folder: str, project: Project) -> list[str]:
    path = posixpath.normpath(posixpath.join(folder, target))
    stems = (path, re.sub(r"\.[cm]?js$", "", path), posixpath.normpath(f"{path}/index"))
    choices = (path, *(stem + suffix for stem in stems for suffix in _SUFFIXES))
    return [choice for choice in choices if choice in project.paths][:1]
