"""Builds an environment by running a task's set-up command on its base tree, under the `setup` profile."""

import dataclasses
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import anyio

from runner.ecosystems.indexes import index_settings
from runner.ecosystems.node import install as node
from runner.ecosystems.python import install as python
from runner.environments.store import MANIFEST, Environment, Manifest, check_environment, folder_of
from runner.errors import Refused, Stop
from runner.formats.loading import dump_json
from runner.formats.task import EnvironmentSpec
from runner.git.plumbing import FILE, Blob, Changes
from runner.host.files import locked, remove
from runner.host.folders import cache_dir
from runner.sandbox.grants import shipped_profile
from runner.workspaces.logs import log_tail
from runner.workspaces.workspace import Workspace, WorkspaceConfig, open_workspace

SETUP_SECONDS = 3600
_LEFTOVERS = frozenset({"__pycache__", ".git", ".pytest_cache", node.LOCK})
_NOT_FROM_SOURCES = re.compile(r"\.egg-info/|(^|/)_*version_*\.pyi?$")
_LOCKS = "locks"


@dataclass(frozen=True)
class Recipe:
    """Digests of what a build depends on. Equal ones give an equal environment."""

    by_tree: str
    by_dependencies: str | None
    """Holds in place of `by_tree` if set-up turns out to make nothing from the project's code."""
    overlay: Changes
    """Laid over the base for set-up."""


async def build_environment(config: WorkspaceConfig, folder: Path, recipe: Recipe) -> Environment:
    """Build what `site.environment` specifies, in the scratch `folder`, and store it by what it resolved to."""
    built = await _build(config, folder, recipe.overlay, None)
    shared = None if built.manifest.from_sources else recipe.by_dependencies
    built.manifest.spec.recipe = shared or recipe.by_tree
    return await anyio.to_thread.run_sync(_store, built)


async def rebuild_environment(config: WorkspaceConfig, folder: Path, overlay: Changes) -> Environment:
    """Build it again, with exactly the versions that `site.environment` records."""
    pinned = config.environment.manifest.spec
    built = await _build(config, folder, overlay, pinned)
    if changed := sorted(set(built.manifest.spec.packages) ^ set(pinned.packages)):
        names = ", ".join(changed[:8])
        raise Refused("environment-differs", f"Set-up did not resolve to the recorded versions: {names}.")
    return await anyio.to_thread.run_sync(_store, built)


def recorded_locks(environment: Environment) -> Changes:
    """The lock files that make npm install the same again, by their place in the tree."""
    folder = environment.folder / _LOCKS
    return {str(path.relative_to(folder)): Blob(FILE, path.read_bytes()) for path in folder.rglob(node.LOCK)}


async def _build(
    config: WorkspaceConfig, folder: Path, overlay: Changes, pinned: EnvironmentSpec | None
) -> Environment:
    spec = config.environment.manifest.spec
    building = Environment(folder / "environment", Manifest(spec=spec))
    for part in (building.shared / "data", building.generated):
        part.mkdir(parents=True)
    config = dataclasses.replace(config, environment=building)
    with open_workspace(config, shipped_profile("setup"), folder / "w") as workspace:
        workspace.renew(overlay)
        if spec.python:
            await anyio.to_thread.run_sync(python.make_installable_venv, building.shared / "venv")
        await _run_setup(workspace, building, folder / "setup", pinned)
        manifest = await anyio.to_thread.run_sync(_harvest, workspace, building, overlay)
    return Environment(building.folder, manifest)


async def _run_setup(
    workspace: Workspace, building: Environment, log: Path, pinned: EnvironmentSpec | None
) -> None:
    spec, downloads = building.manifest.spec, cache_dir("downloads")
    variables, files = index_settings()
    variables |= {"PIP_CACHE_DIR": str(downloads / "pip"), "npm_config_cache": str(downloads / "npm")}
    if pinned:
        constraints = workspace.inputs / "constraints.txt"
        constraints.write_text("".join(f"{package}\n" for package in pinned.packages if "==" in package))
        variables |= {"PIP_CONSTRAINT": constraints.as_uri(), "npm_config_package_lock": "true"}
    launch = workspace.launch(["/bin/sh", "-c", spec.setup], SETUP_SECONDS, variables)
    env = dict(launch.env)
    if spec.python:
        venv = building.shared / "venv"
        env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv / 'bin'}{os.pathsep}{env['PATH']}"}
        del env["PYTHONDONTWRITEBYTECODE"]
    places = dataclasses.replace(
        launch.paths, inputs=[workspace.inputs, *files], environment=[building.shared, downloads]
    )
    exited = await workspace.run(dataclasses.replace(launch, env=env, paths=places), log)
    if exited.limit or exited.exit_code != 0:
        how = f"passed the limit {exited.limit}" if exited.limit else f"exited with {exited.exit_code}"
        raise Refused("setup-failed", f"The set-up command {how}:\n{log_tail(log)}")


def _harvest(workspace: Workspace, building: Environment, overlay: Changes) -> Manifest:
    """Move what set-up left in the tree into the environment."""
    tree, venv = workspace.tree.path, building.shared / "venv"
    manifest = Manifest(spec=building.manifest.spec.model_copy())
    packages = []
    if manifest.spec.python:
        packages = python.resolved_versions(venv, tree)
        manifest.from_sources = python.copies_the_project(venv, tree)
        manifest.import_roots = python.detach_project(venv, tree)
        manifest.modules = python.installed_modules(venv)
    workspace.forget_drift()
    pending = [path for path in workspace.drift().added if not path.startswith(".git/")]
    while pending:
        source = tree / (path := pending.pop())
        built_copy = manifest.import_roots and source.name == "build" and (source / "lib").is_dir()
        if source.name in _LEFTOVERS or path in overlay or built_copy:
            continue
        if source.is_symlink() or source.is_file():
            if source.parent.suffix == ".egg-info":
                python.trim_metadata(source)
            _move(source, building.generated / path)
            manifest.generated.append(path)
        elif source.name == "node_modules":
            packages += node.resolved_versions(source, path)
            _keep_lock(source, (building.folder / _LOCKS / path).with_name(node.LOCK), manifest.spec.setup)
            _move(source, building.shared / "node" / path)
            manifest.node_modules.append(path)
        elif source.is_dir():
            pending += [f"{path}/{name}" for name in os.listdir(source)]
    manifest.links = node.self_link(tree, workspace.config.subdir, packages)
    if manifest.links:
        # Should the release be masked as a leak, the tools that require it fall back on the tree.
        manifest.spec.variables = manifest.spec.variables | {"NODE_PATH": "node_modules"}
    manifest.generated.sort()
    manifest.spec.packages = sorted(packages)
    manifest.from_sources |= not all(map(_NOT_FROM_SOURCES.search, manifest.generated))
    return manifest


def _keep_lock(modules: Path, target: Path, setup: str) -> None:
    # `npm ci` installs from the project's own lock, and refuses another.
    if not re.search(r"\bnpm ci\b", setup) and (lock := node.portable_lock(modules)):
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(lock)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def _store(building: Environment) -> Environment:
    manifest = building.manifest
    manifest.content = building.content_digest(cached=False)
    (building.folder / MANIFEST).write_bytes(dump_json(manifest))
    target = folder_of(manifest.spec)
    with locked(Path(f"{target}.lock")):
        # Runs may be reading an equal environment, so it is replaced only if it is damaged.
        if (existing := intact_environment(manifest.spec)) is not None:
            return existing
        remove(target)
        building.folder.rename(target)
    return Environment(target, manifest)


def intact_environment(spec: EnvironmentSpec) -> Environment | None:
    try:
        return check_environment(spec)
    except (Stop, OSError):
        return None
