"""Finds an environment that was built from the same recipe, or builds it once for all who wait."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import anyio

from runner.environments.build import Recipe, build_environment, intact_environment
from runner.environments.store import Environment
from runner.environments.workspace import Site
from runner.formats.errors import BadInput
from runner.formats.loading import dump_json, load_json
from runner.formats.task import EnvironmentSpec
from runner.host.files import try_lock, write_atomic
from runner.host.places import cache_dir


async def shared_environment(
    site: Site, folder: Path, recipe: Recipe, progress: Callable[[str], None]
) -> Environment:
    async with _turn(recipe.by_dependencies or recipe.by_tree):
        for digest in filter(None, (recipe.by_dependencies, recipe.by_tree)):
            if environment := await anyio.to_thread.run_sync(_built_from, digest):
                return environment
        progress("Building the environment")
        environment = await build_environment(site, folder, recipe)
        spec = environment.manifest.spec
        write_atomic(cache_dir("recipes") / spec.recipe, dump_json(spec))
        return environment


def _built_from(digest: str) -> Environment | None:
    try:
        return intact_environment(load_json(EnvironmentSpec, cache_dir("recipes") / digest))
    except BadInput:
        return None


@contextlib.asynccontextmanager
async def _turn(digest: str) -> AsyncIterator[None]:
    while (lock := try_lock(cache_dir("recipes") / f"{digest}.lock")) is None:
        await anyio.sleep(0.1)
    try:
        yield
    finally:
        os.close(lock)
