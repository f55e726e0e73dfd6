"""Makes a task ready on this machine, and writes out the repository that a candidate would get."""

import dataclasses
import shutil
from collections.abc import Callable
from pathlib import Path

import anyio

from runner.environments.build import intact_environment, rebuild_environment
from runner.environments.store import Environment, unbuilt_environment
from runner.evidence.journal import scratch_journal
from runner.formats.base import Stored
from runner.formats.loading import dump_json
from runner.formats.task import SETUP
from runner.host.files import new_folder, require_new
from runner.leaks.exposure import unknown_leaks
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
    unmasked_leaks: list[str]


async def ensure_environment(task: Task, progress: Callable[[str], None] = lambda step: None) -> Environment:
    """The task's environment, rebuilt from the recorded versions if it is missing or damaged."""
    spec = task.spec.environment
    await anyio.to_thread.run_sync(task.check_files)
    if environment := await anyio.to_thread.run_sync(intact_environment, spec):
        return environment
    progress("Building the environment from the recorded versions")
    unbuilt = unbuilt_environment(spec)
    config = task.local_config(unbuilt)
    with scratch_journal() as journal:
        patch = (task.path / SETUP).read_bytes() if SETUP in task.spec.files else b""
        overlay = config.base.patcher(journal.work / "git").apply(patch)
        # A masked copy of the fix may be part of the installer.
        secrets = [path for path in config.secrets if path not in task.masked(unbuilt)]
        return await rebuild_environment(dataclasses.replace(config, secrets=secrets), journal.work, overlay)


async def prepare(
    task: Task, out: Path, progress: Callable[[str], None] = lambda step: None
) -> FixtureManifest:
    require_new(out)
    environment = await ensure_environment(task, progress)
    base, spec = task.base(), task.spec
    manifest = FixtureManifest(
        task=spec.name,
        task_digest=spec.digest,
        environment_digest=spec.environment.digest,
        commit=base.commit,
        tree=spec.tree.id,
        files={path: entry[1].hex() for path in base.files() if (entry := base.entry(path))},
        unmasked_leaks=await anyio.to_thread.run_sync(unknown_leaks, task, environment),
    )
    with new_folder(out) as folder:
        shutil.copytree(base.tree, folder / manifest.repository, symlinks=True)
        (folder / "manifest.json").write_bytes(dump_json(manifest))
    return manifest
