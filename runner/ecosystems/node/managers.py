"""The package managers: which one a project uses, how it is installed, and what it is told."""

import contextlib
import datetime
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from runner.ecosystems.node.versions import OLDEST
from runner.ecosystems.project import Project
from runner.errors import Refused
from runner.formats.task import EnvironmentSpec
from runner.host.programs import find_program, run_program
from runner.tools.runtimes import conda_prefix, installed_once

LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
MANAGERS = ("npm", "pnpm", "yarn", "bun")
_BUN_SERIES = {"2026-09-01": "1", "2025-10-10": "1.3", "": "1.2"}
"""By the day from which each is used. Before 1.2, `bun test` wrote no report."""
_LOCK_HEADER_SCALARS = 5000
"""Early releases of pnpm wrote the version after the project's own dependencies."""
_PNPM_BY_LOCK = {"5.4": "7", "5": "6", "6": "8", "9": "10"}
_NODE_FLOORS = {"pnpm": {8: 16, 9: 18, 11: 22}, "yarn": {2: 12, 4: 18}}
"""By the major version of a manager, the Node that it needs."""
_NPM_BY_NODE = {20: "", 18: "10", 12: "8", 0: "7"}


class Manager(NamedTuple):
    name: str
    version: str = ""
    """Empty for npm, which goes with the Node."""
    locked: bool = False

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0] or 0)

    @property
    def node_floor(self) -> int:
        floors = _NODE_FLOORS.get(self.name, {})
        return max([OLDEST, *(node for major, node in floors.items() if self.major >= major)])

    @property
    def tools(self) -> tuple[str, ...]:
        return (f"{self.name}@{self.version}",) if self.version else ()

    def install(self, *, scripts: bool, lenient: bool) -> list[str]:
        """The command that installs the locked versions. A lenient one accepts a manifest that disagrees."""
        if self.name == "npm":
            words = ["--no-audit", "--no-fund"]
            if lenient:
                words.append("--legacy-peer-deps")
        elif self.name == "pnpm":
            words = ["--frozen-lockfile" if self.locked and not lenient else "--no-frozen-lockfile"]
        elif self.name == "bun":
            words = ["--backend=copyfile"]
        elif self.major == 1:
            words = ["--pure-lockfile", "--ignore-engines", "--non-interactive"]
        else:
            return ["yarn", "install"] if scripts else ["yarn", "install", "--mode=skip-build"]
        if not scripts:
            words.append("--ignore-scripts")
        return [self.name, "install", *words]


def manager_of(root: Project, linked: bool = False) -> Manager:
    """The manager that wrote the lock file.

    With none it is npm, which resolves as of a date, unless the packages use `workspace:` links, which npm lacks.
    """
    locked = [name for file, name in LOCKS.items() if file in root.paths]
    declared = str(root.json("package.json").get("packageManager")).partition("@")[0]
    if not locked and linked:
        return manager_named(declared if declared in MANAGERS[1:] else "pnpm", root)
    return manager_named(declared if declared in locked else next(iter(locked), "npm"), root)


def manager_named(name: str, root: Project) -> Manager:
    locked = any(file in root.paths for file, owner in LOCKS.items() if owner == name)
    declared = re.match(
        rf"{name}@(\d+\.\d+\.\d+)(\+|$)", str(root.json("package.json").get("packageManager"))
    )
    if name == "npm":
        return Manager(name, "", locked)
    if name == "bun":
        named = declared or re.match(r"\s*v?(\d+\.\d+\.\d+)\s*$", root.text(".bun-version"))
        if named and tuple(map(int, named[1].split("."))) >= (1, 2):
            return Manager(name, named[1], locked)
        return Manager(name, next(series for day, series in _BUN_SERIES.items() if root.date >= day), locked)
    if name == "pnpm":
        version = _lock_version(root, "pnpm-lock.yaml", "lockfileVersion")
        by_lock = _PNPM_BY_LOCK.get(version) or _PNPM_BY_LOCK.get(version.partition(".")[0], "10")
        return Manager(name, declared[1] if declared and locked else by_lock, locked)
    berry = _lock_version(root, "yarn.lock", "__metadata", "version")
    if berry.isdecimal():
        by_lock = "3" if int(berry) < 7 else "4"
    elif locked:
        by_lock = "1"
    else:
        by_lock = "4"
    # The releases of Yarn 2 are not all published as packages, and Yarn 3 reads their lock files.
    return Manager(name, declared[1] if declared and declared[1][0] != "2" else by_lock, locked)


def _lock_version(root: Project, path: str, *keys: str) -> str:
    """The value that follows these keys near the start of a lock file, or nothing."""
    start = root.yaml_start(path, _LOCK_HEADER_SCALARS)
    for index in range(len(start) - len(keys)):
        if tuple(start[index : index + len(keys)]) == keys:
            return start[index + len(keys)]
    return ""


def npm_for(node_major: int) -> str:
    """The tool that is npm for a Node. The machine's own needs a recent one."""
    version = next(version for major, version in _NPM_BY_NODE.items() if node_major >= major)
    return f"npm@{version or 10}" if version or not find_program("npm") else "npm"


def provide_manager(name: str, version: str) -> Path:
    """A manager's program, from its makers' package on npm. No script runs, since this is outside the sandbox."""
    package = "@yarnpkg/cli-dist" if name == "yarn" and version.partition(".")[0] != "1" else name

    def install(folder: Path) -> None:
        path = os.environ.get("PATH", "")
        if not find_program("npm"):
            path = f"{conda_prefix('nodejs', '22') / 'bin'}{os.pathsep}{path}"
        folder.mkdir()
        options = ("--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", "--engine-strict=false")
        done = run_program(
            "npm", "install", *options, f"{package}@{version}", cwd=folder, env=os.environ | {"PATH": path}
        )
        if done.returncode != 0 or not (folder / "node_modules/.bin" / name).exists():
            said = done.stderr.decode(errors="replace")
            raise Refused("tool-missing", f"{name} {version} could not be installed with npm:", said)

    return (installed_once(f"{name}-{version}", install) / "node_modules/.bin" / name).resolve()


def run_settings(spec: EnvironmentSpec) -> dict[str, str]:
    """The variables with which a manager runs scripts offline, on the packages as the runner lays them out."""
    settings = {"npm_config_update_notifier": "false"}
    if spec.has_tool("pnpm"):
        settings |= _for_pnpm(
            verify_deps_before_run="false", manage_package_manager_versions="false", pm_on_fail="ignore"
        )
    if spec.runtime("yarn"):
        # Plug'n'Play records where packages lie, and they move once they are installed.
        settings |= {"YARN_NODE_LINKER": "node-modules", "YARN_ENABLE_TELEMETRY": "0"}
    return settings


def setup_settings(spec: EnvironmentSpec, downloads: Path, given: Mapping[str, str]) -> dict[str, str]:
    """Caches, short waits and the date. `given` are the variables that set-up has already."""
    retries = {"fetch_retry_mintimeout": "500", "fetch_retry_maxtimeout": "3000"}
    settings = {
        "npm_config_cache": str(downloads / "npm"),
        **{f"npm_config_{name}": value for name, value in retries.items()},
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_SSH_COMMAND": "ssh -o BatchMode=yes -o ConnectTimeout=10",
        "GIT_HTTP_LOW_SPEED_LIMIT": "1",
        "GIT_HTTP_LOW_SPEED_TIME": "15",
        # A browser would land in the home folder, which is not kept.
        "PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD": "1",
        "PUPPETEER_SKIP_DOWNLOAD": "1",
        "CYPRESS_INSTALL_BINARY": "0",
    }
    if spec.as_of:
        settings["npm_config_before"] = f"{spec.as_of}T23:59:59Z"
        # What the cache has learned of a package since that day holds every release that could be chosen.
        if spec.as_of < _first_day(downloads / "npm") and not any(map(spec.has_tool, MANAGERS[1:])):
            settings["npm_config_prefer_offline"] = "true"
    if spec.has_tool("pnpm"):
        # Copies, not links: another set-up can write to the cache.
        settings |= _for_pnpm(store_dir=str(downloads / "pnpm"), package_import_method="copy", **retries)
        settings |= _for_pnpm(engine_strict="false", strict_dep_builds="false")
        if spec.as_of:
            days = (datetime.date.today() - datetime.date.fromisoformat(spec.as_of)).days
            settings |= _for_pnpm(minimum_release_age=str(max(days - 1, 0) * 24 * 60))
    if (yarn := spec.runtime("yarn")) and yarn.partition(".")[0] == "1":
        settings["YARN_CACHE_FOLDER"] = str(downloads / "yarn")
    elif yarn:
        settings |= {"YARN_GLOBAL_FOLDER": str(downloads / "berry"), "YARN_ENABLE_GLOBAL_CACHE": "1"}
        settings |= {"YARN_NM_MODE": "classic", "YARN_ENABLE_IMMUTABLE_INSTALLS": "0"}
    if spec.has_tool("bun"):
        settings["BUN_INSTALL_CACHE_DIR"] = str(downloads / "bun")
    taken = set(map(str.lower, given))
    return {name: value for name, value in settings.items() if name.lower() not in taken}


def _first_day(cache: Path) -> str:
    """The day on which a cache was begun, or nothing if that is not known."""
    with contextlib.suppress(FileExistsError):
        cache.mkdir()
        (cache / "begun").touch(exist_ok=False)
    with contextlib.suppress(OSError):
        return f"{datetime.datetime.fromtimestamp((cache / 'begun').lstat().st_mtime, datetime.UTC):%F}"
    return ""


def _for_pnpm(**settings: str) -> dict[str, str]:
    """Since version 11 it reads a prefix of its own."""
    return {f"{tool}_config_{name}": value for name, value in settings.items() for tool in ("npm", "pnpm")}
