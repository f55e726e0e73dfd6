"""Builds an environment by running a task's set-up command on its base tree, under the `setup` profile."""

import dataclasses
import os
import re
import stat
from collections.abc import Callable
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems import after_setup, before_setup, collect
from runner.ecosystems.base import Build
from runner.ecosystems.detection import is_dependency_file
from runner.ecosystems.project import Project
from runner.environments.indexes import (
    dependency_texts,
    index_settings,
    index_tokens,
    named_paths,
    write_home_files,
)
from runner.environments.precompiled import precompile_dependencies
from runner.environments.recipes import Recipe
from runner.environments.scrub import scrub_environment
from runner.environments.store import (
    MANIFEST,
    digest_of_files,
    folder_of,
    intact_environment,
)
from runner.environments.tokens import Tokens
from runner.environments.watching import SETUP_SECONDS, run_watched
from runner.errors import BadInput, Refused
from runner.formats.base import digest_of
from runner.formats.command_output import explained
from runner.formats.environment import BuildRecord, Environment
from runner.formats.loading import dump_json, load_json
from runner.formats.task import EnvironmentSpec
from runner.git.plumbing import FILE, Blob, Changes, read_blob
from runner.host.files import remove, write_atomic
from runner.host.folders import cache_dir
from runner.host.log import cache_hit
from runner.host.output import log_end, log_tail
from runner.host.waiting import Progress, hold_lock, in_thread
from runner.sandbox.grants import shipped_profile
from runner.workspaces.bases import project_of
from runner.workspaces.workspace import Workspace, WorkspaceConfig, open_workspace

_UNREACHABLE = re.compile(
    r"Request failed after \d+ retries|operation timed out|dns error|Temporary failure in name resolution"
    r"|dial tcp.*(timeout|refused|no such host)|spurious network error"
    r"|Max retries exceeded|\b(ETIMEDOUT|ECONNRESET|ECONNREFUSED|EAI_AGAIN|E50[234])\b"
)
_NO_INDEX = re.compile(r"ls-remote|codeload|git (clone|fetch|error)|Failed to download `[\w.-]+ @ ")
"""A dependency's own repository or address is no index, and another set-up may do without it."""


async def rebuild_environment(
    config: WorkspaceConfig, folder: Path, overlay: Changes, progress: Progress
) -> Environment:
    """The environment built again, with exactly the versions that the task records."""
    pinned = config.environment.manifest.spec
    built = await _build(config, folder, overlay, pinned, progress)
    if changed := sorted(set(built.manifest.spec.packages) ^ set(pinned.packages)):
        names = ", ".join(changed[:8])
        raise Refused("environment-differs", f"Set-up did not resolve to the recorded versions: {names}.")
    return await _store(built, config, folder, overlay, progress)


def recorded_locks(environment: Environment) -> Changes:
    """The lock files that install the same versions again, by their place in the tree."""
    files = filter(Path.is_file, environment.locks.rglob("*"))
    return {str(path.relative_to(environment.locks)): Blob(FILE, path.read_bytes()) for path in files}


async def _build(
    config: WorkspaceConfig,
    folder: Path,
    overlay: Changes,
    pinned: EnvironmentSpec | None,
    progress: Progress,
) -> Environment:
    spec = config.environment.manifest.spec.model_copy(deep=True)
    building = Environment(folder / "environment", BuildRecord(spec=spec))
    for part in (building.shared / "data", building.generated):
        part.mkdir(parents=True)
    config = dataclasses.replace(config, environment=building)
    async with in_thread(open_workspace(config, shipped_profile("setup"), folder / "w")) as workspace:
        project = (await run_sync(project_of, config.base, overlay)).within(config.subdir)
        settings = await run_sync(index_settings, project)
        tokens = await run_sync(_tokens_to_keep_out, config, project)
        filled = {
            path: blob and Blob(blob.mode, tokens.filled_in(blob.data)) for path, blob in overlay.items()
        }
        await run_sync(workspace.renew, filled)
        write_home_files(settings, workspace.home)
        launch = workspace.launch(["/bin/sh", "-c", spec.setup], SETUP_SECONDS, settings.variables)
        original = {path: blob.data if (blob := config.base.read(path)) else b"" for path in overlay}
        files = named_paths(settings)
        build = Build(
            workspace.layout, project, dict(launch.env), cache_dir("downloads"), pinned, original, files
        )
        await run_sync(before_setup, build)
        paths = dataclasses.replace(
            launch.paths,
            inputs=[workspace.inputs, *build.readable],
            environment=[building.shared, build.downloads],
        )
        launch = dataclasses.replace(launch, env=build.variables, paths=paths)
        redact = (await run_sync(index_tokens, project)).redacted
        exited = await run_watched(workspace, launch, folder / "setup", progress, redact)
        if exited.limit or exited.exit_code != 0:
            await run_sync(_redact_logs, folder / "setup", redact)
            how = f"passed the limit {exited.limit}" if exited.limit else f"exited with {exited.exit_code}"
            tail = log_tail(folder / "setup", 12)
            output = log_end(folder / "setup")
            is_index = _UNREACHABLE.search(tail) and not _NO_INDEX.search(tail)
            code = "index-unreachable" if is_index else "setup-failed"
            raise Refused(code, explained(f"The set-up command {how}", output, context=20), output)
        await run_sync(_collect, workspace, build, overlay)
    await run_sync(scrub_environment, building, tokens)
    return building


def _tokens_to_keep_out(config: WorkspaceConfig, project: Project) -> Tokens:
    """The tokens that the base does not hold. Its lock files must go on agreeing with the environment."""
    return index_tokens(project, committed="\n".join(dependency_texts(project_of(config.base, {}))))


def _redact_logs(log: Path, redact: Callable[[bytes], bytes]) -> None:
    for path in (log.with_suffix(".stdout"), log.with_suffix(".stderr")):
        write_atomic(path, redact(path.read_bytes()))


def _collect(workspace: Workspace, build: Build, overlay: Changes) -> None:
    """Move what set-up left in the tree into the environment."""
    after_setup(build)
    workspace.forget_drift()
    pending = [path for path in workspace.drift().added if not path.startswith(".git/")]
    while pending:
        source = workspace.tree.path / (path := pending.pop())
        if source.name == ".git" or path in overlay or collect(build, path):
            continue
        if source.is_symlink() or source.is_file():
            build.keep(path)
        elif source.is_dir():
            pending += [f"{path}/{name}" for name in os.listdir(source)]
    manifest = build.layout.environment.manifest
    manifest.spec.edited = build.pinned.edited if build.pinned else _edited(workspace, overlay)
    for path in manifest.spec.edited:
        build.keep(path)
    manifest.generated.sort()
    manifest.spec.packages = sorted(build.packages)


def _edited(workspace: Workspace, overlay: Changes) -> list[str]:
    """The tracked files that set-up changed, less the dependency files that installers rewrite."""
    return sorted(
        path
        for path, status in workspace.drift().changed.items()
        if status and stat.S_ISREG(status.st_mode) and (before := workspace.config.base.read(path))
        if not (path.startswith(".git/") or path in overlay or is_dependency_file(path))
        if read_blob(workspace.tree.path / path) != before
    )


async def _store(
    building: Environment, config: WorkspaceConfig, folder: Path, overlay: Changes, progress: Progress
) -> Environment:
    """The environment in its place in the cache. Nothing finds it there until its manifest is written."""
    manifest = building.manifest
    stored = Environment(folder_of(manifest.spec), manifest)
    async with hold_lock(Path(f"{stored.folder}.lock")):
        # Runs may be reading an equal environment, so it is replaced only if it is damaged.
        if existing := await run_sync(intact_environment, manifest.spec):
            return existing
        await run_sync(remove, stored.folder)
        building.folder.rename(stored.folder)
        await precompile_dependencies(
            dataclasses.replace(config, environment=stored), folder, overlay, progress
        )
        manifest.content = await run_sync(lambda: digest_of_files(stored, cached=False))
        write_atomic(stored.folder / MANIFEST, dump_json(manifest))
    return stored


async def shared_environment(
    config: WorkspaceConfig, folder: Path, recipe: Recipe, progress: Progress
) -> Environment:
    async with hold_lock(cache_dir("recipes") / f"{recipe.by_dependencies or recipe.by_tree}.lock"):
        for digest in filter(None, (recipe.by_dependencies, recipe.by_tree)):
            environment = await run_sync(_built_from, digest)
            if cache_hit("environments", digest, environment is not None) and environment:
                return environment
        progress("Building the environment")
        built = await _build(config, folder, recipe.overlay, None, progress)
        spec, shared = built.manifest.spec, None if built.manifest.from_sources else recipe.by_dependencies
        spec.recipe = shared or recipe.by_tree
        # A build of another date that resolved to the same packages is the same, and has been searched for leaks.
        resolved = digest_of([recipe.undated, spec.packages]) if shared and spec.packages else spec.recipe
        same = await run_sync(_built_from, resolved)
        environment = same or await _store(built, config, folder, recipe.overlay, progress)
        for digest in {resolved, spec.recipe}:
            write_atomic(cache_dir("recipes") / digest, dump_json(environment.manifest.spec))
        return environment


def _built_from(digest: str) -> Environment | None:
    try:
        return intact_environment(load_json(EnvironmentSpec, cache_dir("recipes") / digest))
    except BadInput:
        return None
