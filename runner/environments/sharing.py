"""Finds an environment that was built from the same recipe, or builds it once for all who wait."""

from collections.abc import Callable
from pathlib import Path

import anyio

from runner.environments.build import Recipe, build_environment, intact_environment
from runner.environments.store import Environment
from runner.errors import BadInput
from runner.formats.loading import dump_json, load_json
from runner.formats.task import EnvironmentSpec
from runner.host.files import write_atomic
from runner.host.folders import cache_dir
from runner.host.waiting import hold_lock
from runner.workspaces.workspace import WorkspaceConfig


async def shared_environment(
    config: WorkspaceConfig, folder: Path, recipe: Recipe, progress: Callable[[str], None]
) -> Environment:
    async with hold_lock(cache_dir("recipes") / f"{recipe.by_dependencies or recipe.by_tree}.lock"):
        for digest in filter(None, (recipe.by_dependencies, recipe.by_tree)):
            if environment := await anyio.to_thread.run_sync(_built_from, digest):
                return environment
        progress("Building the environment")
        environment = await build_environment(config, folder, recipe)
        spec = environment.manifest.spec
        write_atomic(cache_dir("recipes") / spec.recipe, dump_json(spec))
        return environment


def _built_from(digest: str) -> Environment | None:
    try:
        return intact_environment(load_json(EnvironmentSpec, cache_dir("recipes") / digest))
    except BadInput:
        return None
