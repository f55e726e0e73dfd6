"""Makes a task ready on this machine, and writes out the repository that a candidate would get."""

import shutil
from collections.abc import Callable
from pathlib import Path

import anyio

from runner.environments.build import build_environment, intact_environment
from runner.environments.store import Environment, Manifest, folder_of
from runner.evidence.journal import scratch_journal
from runner.formats.base import Stored
from runner.formats.loading import dump_json
from runner.host.files import new_folder, require_new
from runner.identity.tools import find_tools
from runner.sandbox.backend import native_backend
from runner.tasks.folder import Task


class FixtureManifest(Stored):
    task: str
    task_digest: str
    environment_digest: str
    repository: str = "repo"
    commit: str
    tree: str
    files: dict[str, str]
    """SHA-256 by path."""


async def ensure_environment(task: Task, progress: Callable[[str], None] = lambda step: None) -> Environment:
    """The task's environment, rebuilt from the recorded versions if it is missing or damaged."""
    spec = task.spec.environment
    await anyio.to_thread.run_sync(task.check_files)
    if environment := await anyio.to_thread.run_sync(intact_environment, spec):
        return environment
    progress("Building the environment from the recorded versions")
    unbuilt = Environment(folder_of(spec), Manifest(spec=spec))
    site = task.site(native_backend(), unbuilt, find_tools(["git", *spec.tools]))
    with scratch_journal() as journal:
        return await build_environment(site, journal.work, pinned=spec)


async def prepare(
    task: Task, out: Path, progress: Callable[[str], None] = lambda step: None
) -> FixtureManifest:
    require_new(out)
    await ensure_environment(task, progress)
    base, spec = task.base(), task.spec
    manifest = FixtureManifest(
        task=spec.name,
        task_digest=spec.digest,
        environment_digest=spec.environment.digest,
        commit=base.commit,
        tree=spec.tree.id,
        files={path: entry[1].hex() for path in base.files() if (entry := base.entry(path))},
    )
    with new_folder(out) as folder:
        shutil.copytree(base.tree, folder / manifest.repository, symlinks=True)
        (folder / "manifest.json").write_bytes(dump_json(manifest))
    return manifest
