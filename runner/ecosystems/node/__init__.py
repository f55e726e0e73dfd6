"""Node projects."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from runner.ecosystems.base import (
    Build,
    CheckInstaller,
    Detected,
    Detector,
    Ecosystem,
    InstalledCopies,
    Installer,
    Layout,
    OtherSuite,
    Patterns,
    Rebuild,
    Runtimes,
)
from runner.ecosystems.node import check_tools, indexes, install, managers
from runner.ecosystems.node.detect import detect_node
from runner.ecosystems.node.grammar import GRAMMARS
from runner.ecosystems.node.install_scripts import install_scripts_command
from runner.ecosystems.node.roles import NodeRoles
from runner.ecosystems.node.runners import RUNNERS
from runner.ecosystems.node.suites import other_packages
from runner.ecosystems.node.typescript import TSC
from runner.ecosystems.node.versions import OLDEST, major_of, node_versions, provide_node
from runner.ecosystems.node.workspaces import rebuild_packages, workspace_root
from runner.ecosystems.project import Project, folders_above, table
from runner.ecosystems.user_settings import IndexSettings
from runner.formats.environment import Environment
from runner.formats.task import EnvironmentSpec, TaskSpec
from runner.git.plumbing import LINK, Blob, Changes, read_blob

_NPM_KEYS = re.compile(r".*[dD]ependencies.*|overrides|resolutions|workspaces|name|pnpm|catalogs?")

_YARN_STATE = ".yarn/install-state.gz"

_NPM_HOOKS = re.compile(r"(pre|post)?(install|prepare)|prepublish")


class _Detector(Detector):
    markers = ("package.json",)
    frameworks = ("node --test", "tape", "tap", "mocha", "jest", "vitest", "ava", "bun test")

    def detect(self, project: Project) -> Detected | None:
        return detect_node(project)

    def other_suites(self, project: Project, task: TaskSpec) -> Iterable[OtherSuite]:
        return other_packages(project, task)


class _Runtimes(Runtimes):
    programs = ("node", *managers.MANAGERS)
    optional_tools = dict.fromkeys(("node", "npm"), "Node tasks need it.")

    def is_started_by(self, program: str) -> bool:
        return program in ("node", "node_modules", "npx", *managers.MANAGERS)

    def require(
        self, spec: EnvironmentSpec, project: Project, programs: Collection[str], alone: bool
    ) -> None:
        with_npm = "npm" in programs or "npx" in programs or (alone and "package.json" in project.paths)
        if not (with_npm or any(map(self.is_started_by, programs))):
            return
        names = (name for name in managers.MANAGERS[1:] if name in programs and not spec.has_tool(name))
        typed = [managers.manager_named(name, workspace_root(project)) for name in names]
        spec.tools += [tool for each in typed for tool in each.tools]
        if not spec.has_tool("node"):
            version = node_versions(project, max([OLDEST, *(each.node_floor for each in typed)]))[0]
            spec.tools.append(f"node@{version}" if version else "node")
        if with_npm and not spec.has_tool("npm"):
            spec.tools.append(managers.npm_for(major_of(spec.runtime("node") or "")))

    def provide(self, name: str, version: str) -> Path:
        return provide_node(version) if name == "node" else managers.provide_manager(name, version)

    def activate(self, layout: Layout) -> None:
        layout.variables |= managers.run_settings(layout.environment.manifest.spec)
        if "npm" in layout.programs and (npx := layout.programs["npm"].with_name("npx-cli.js")).exists():
            layout.programs.setdefault("npx", npx)
        if layout.environment.manifest.spec.has_tool("node"):
            folders = (layout.subdir, *folders_above(layout.subdir))
            layout.path += (layout.tree / each / "node_modules/.bin" for each in folders)


class _Installer(Installer):
    dependency_files = (
        r"(package|package-lock|npm-shrinkwrap)\.json|yarn\.lock|\.npmrc|[^/]*\.tgz|patches/[^/]*\.patch",
        r"pnpm-(lock|workspace)\.yaml|\.pnpmfile\.cjs|bun\.lockb?|\.yarnrc(\.yml)?",
    )
    commands = (r"npm (ci|i|install|pkg)", r"(pnpm|yarn|bun) (i|install|ci)")
    recorded_locks = (install.LOCK,)
    variable_prefixes = ("NPM_CONFIG", "COREPACK", "PNPM_CONFIG", "YARN_NPM", "BUN_CONFIG")

    def install_settings(self, project: Project, path: str) -> str | None:
        name = os.path.basename(path)
        if name == "package.json":
            data = project.json(path)
            hooks = {key: value for key, value in table(data, "scripts").items() if _NPM_HOOKS.fullmatch(key)}
            return repr([hooks, {key: value for key, value in data.items() if _NPM_KEYS.fullmatch(key)}])
        if name == install.LOCK and (packages := table(project.json(path), "packages")):
            return repr({key: value for key, value in packages.items() if key})
        return None

    def index_settings(self, project: Project) -> IndexSettings:
        return indexes.node_settings()

    def before_setup(self, build: Build) -> None:
        spec = build.layout.environment.manifest.spec
        if (npmrc := Path(build.variables["HOME"], ".npmrc")).exists():
            build.variables["NPM_CONFIG_USERCONFIG"] = str(npmrc)
        build.variables |= managers.setup_settings(spec, build.downloads, build.variables)
        if build.pinned:
            build.variables["npm_config_package_lock"] = "true"

    def collect(self, build: Build, path: str) -> bool:
        environment, source = build.layout.environment, build.layout.tree / path
        if path.endswith(_YARN_STATE):
            build.keep(path, from_sources=False)
            return True
        if managers.LOCKS.get(source.name) in ("pnpm", "bun") and not source.is_symlink():
            build.move(path, environment.locks / path)
            return True
        if source.name != "node_modules" or source.is_symlink() or not source.is_dir():
            return source.name == install.LOCK
        manifest, versions = environment.manifest, install.resolved_versions(source, path)
        for name in filter(manifest.spec.runtime, ("pnpm", "bun")):
            versions += install.stored_versions(source, path, name)
        build.packages += versions
        # `npm ci` installs from the project's own lock, and refuses another.
        if not re.search(r"\bnpm ci\b", manifest.spec.setup) and (lock := install.portable_lock(source)):
            (environment.locks / path).parent.mkdir(parents=True, exist_ok=True)
            (environment.locks / path).with_name(install.LOCK).write_bytes(lock)
        build.move(path, environment.shared / "node" / path)
        manifest.node_modules.append(path)
        if links := install.self_link(build.layout.tree, build.layout.subdir, versions):
            manifest.links |= links
            # Should the release be masked as a leak, the tools that require it fall back on the tree.
            manifest.spec.variables |= {"NODE_PATH": "node_modules"}
        return True

    def tree_files(self, environment: Environment) -> Changes:
        """Each `node_modules` as a writable folder of links."""
        files: Changes = {}
        pending = list(environment.manifest.node_modules)
        while pending:
            folder = pending.pop()
            for entry in os.scandir(environment.shared / "node" / folder):
                path = f"{folder}/{entry.name}"
                if entry.is_symlink():  # A workspace package: the same relative link leads into this tree.
                    files[path] = read_blob(entry.path)
                elif entry.name.startswith("@") or entry.name == ".bin":
                    pending.append(path)
                elif entry.name != ".cache":
                    files[path] = Blob(LINK, os.fsencode(entry.path))
        return files | {path: Blob(LINK, os.fsencode(to)) for path, to in environment.manifest.links.items()}

    def rebuild(self, project: Project, environment: Environment) -> Rebuild | None:
        return rebuild_packages(project, environment)

    def regenerate(self, project: Project, environment: Environment) -> str:
        return install_scripts_command(project, environment.manifest.spec)


_TEST_FOLDERS = ("__tests__/", "__mocks__/", "tap-snapshots/")
_TEST_FILES = ("test.*js", "*_test.js", "*-test.js", "*.test-d.*", "*.spec-d.*")
_SETTINGS = ("package.json", ".npmrc", ".taprc", ".mocharc*", ".nycrc*", ".babelrc*")
_CONFIG_SCRIPTS = (
    "babel.config.*",
    "jest.config.*",
    "vitest.config.*",
    "vitest.workspace.*",
    "vite.config.*",
)

NODE = Ecosystem(
    "node",
    tuple(GRAMMARS),
    patterns=Patterns(
        tests=_TEST_FOLDERS + _TEST_FILES,
        protected=(*_SETTINGS, *_CONFIG_SCRIPTS, "node_modules"),
        build_files={"pnpm": ("pnpm-workspace.yaml", ".pnpmfile.*"), "yarn": (".yarnrc*", ".yarn/")},
        caches=(".nyc_output/", ".tap/", "node_modules", _YARN_STATE),
    ),
    grammars=GRAMMARS,
    roles=NodeRoles(),
    detector=_Detector(),
    runtimes=_Runtimes(),
    installer=_Installer(),
    test_runners=RUNNERS,
    installed_copies=InstalledCopies(
        libraries=("lib/node_modules", "lib/nodejs", "share/nodejs"),
        package_folders=("node_modules",),
        other_suffixes=(".map",),
    ),
    type_checker=TSC,
    check_installer=CheckInstaller("node", check_tools.tool_environments),
)
