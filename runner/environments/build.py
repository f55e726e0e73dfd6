"""Builds an environment by running a task's set-up command on its base tree, under the `setup` profile."""

import dataclasses
import json
import os
import shutil
from pathlib import Path

import anyio

from runner.environments import python
from runner.environments.indexes import index_settings
from runner.environments.store import MANIFEST, Environment, Manifest, check_environment, folder_of
from runner.environments.workspace import Site, Workspace, open_workspace
from runner.formats.errors import Refused, Stop
from runner.formats.loading import dump_json
from runner.formats.task import EnvironmentSpec
from runner.host.files import locked, remove
from runner.host.places import cache_dir
from runner.sandbox.grants import shipped_profile

SETUP_SECONDS = 3600
_LEFTOVERS = frozenset({"__pycache__", ".git", ".pytest_cache"})


async def build_environment(site: Site, folder: Path, pinned: EnvironmentSpec | None = None) -> Environment:
    """Build what `site.environment` specifies, in the scratch `folder`, and store it by its resolved versions.

    With `pinned`, the result must have those versions.
    """
    spec = site.environment.manifest.spec
    building = Environment(folder / "environment", Manifest(spec=spec))
    for part in (building.shared / "data", building.generated):
        part.mkdir(parents=True)
    with open_workspace(
        dataclasses.replace(site, environment=building), shipped_profile("setup"), folder / "w"
    ) as room:
        if spec.python:
            await anyio.to_thread.run_sync(python.make_installable_venv, building.shared / "venv")
        await _run_setup(room, building, folder / "setup", pinned)
        manifest = await anyio.to_thread.run_sync(_harvest, room, building)
    if pinned and manifest.spec.packages != pinned.packages:
        changed = ", ".join(sorted(set(manifest.spec.packages) ^ set(pinned.packages))[:8])
        raise Refused("environment-differs", f"Set-up did not resolve to the recorded versions: {changed}.")
    return await anyio.to_thread.run_sync(_store, building, manifest)


async def _run_setup(
    room: Workspace, building: Environment, log: Path, pinned: EnvironmentSpec | None
) -> None:
    spec, downloads = building.manifest.spec, cache_dir("downloads")
    variables, files = index_settings()
    variables |= {"PIP_CACHE_DIR": str(downloads / "pip"), "npm_config_cache": str(downloads / "npm")}
    if pinned:
        constraints = room.inputs / "constraints.txt"
        constraints.write_text("".join(f"{package}\n" for package in pinned.packages if "==" in package))
        variables["PIP_CONSTRAINT"] = constraints.as_uri()
    launch = room.launch(["/bin/sh", "-c", spec.setup], SETUP_SECONDS, variables)
    env = dict(launch.env)
    if spec.python:
        venv = building.shared / "venv"
        env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv / 'bin'}{os.pathsep}{env['PATH']}"}
        del env["PYTHONDONTWRITEBYTECODE"]
    places = dataclasses.replace(
        launch.places, inputs=[room.inputs, *files], environment=[building.shared, downloads]
    )
    ending = await room.run(dataclasses.replace(launch, env=env, places=places), log)
    if ending.limit or ending.exit_code != 0:
        how = f"passed the limit {ending.limit}" if ending.limit else f"exited with {ending.exit_code}"
        raise Refused("setup-failed", f"The set-up command {how}:\n{log_tail(log)}")


def log_tail(log: Path, lines: int = 15) -> str:
    """The end of what a command printed, for an error message."""
    parts = []
    for suffix in ("stdout", "stderr"):
        with Path(f"{log}.{suffix}").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
            parts += file.read().decode(errors="replace").strip().splitlines()[-lines:]
    return "\n".join(f"  {line}" for line in parts) or "  (it printed nothing)"


def _harvest(room: Workspace, building: Environment) -> Manifest:
    """Move what set-up left in the tree into the environment."""
    tree, venv = room.tree.path, building.shared / "venv"
    manifest = Manifest(spec=building.manifest.spec.model_copy())
    packages = []
    if manifest.spec.python:
        packages = python.resolved_versions(venv, tree)
        manifest.import_roots = python.detach_project(venv, tree)
        manifest.modules = python.installed_modules(venv)
    room.forget_drift()
    pending = [path for path in room.drift().added if not path.startswith(".git/")]
    while pending:
        source = tree / (path := pending.pop())
        if source.name in _LEFTOVERS or (
            manifest.import_roots and source.name == "build" and (source / "lib").is_dir()
        ):
            continue
        if source.is_symlink() or source.is_file():
            _move(source, building.generated / path)
            manifest.generated.append(path)
        elif source.name == "node_modules":
            packages += _node_versions(source, path)
            _move(source, building.shared / "node" / path)
            manifest.node_modules.append(path)
        elif source.is_dir():
            pending += [f"{path}/{name}" for name in os.listdir(source)]
    manifest.generated.sort()
    manifest.spec.packages = sorted(packages)
    return manifest


def _node_versions(folder: Path, path: str) -> list[str]:
    versions = []
    for file in [*folder.glob("[!.@]*/package.json"), *folder.glob("@*/*/package.json")]:
        if not file.parent.is_symlink():
            name = f"{path}/{file.parent.relative_to(folder)}"
            versions.append(f"{name}@{json.loads(file.read_bytes()).get('version')}")
            versions += _node_versions(file.parent / "node_modules", f"{name}/node_modules")
    return versions


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def _store(building: Environment, manifest: Manifest) -> Environment:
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
