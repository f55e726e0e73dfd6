"""Gives a commit the environment and the tools in which its tests run."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems import ECOSYSTEMS
from runner.ecosystems.detection import environment_spec, is_dependency_file
from runner.ecosystems.project import Project
from runner.environments.build import recorded_locks, shared_environment
from runner.environments.recipes import recipe_of
from runner.environments.store import unbuilt_environment
from runner.errors import BadInput, Refused
from runner.freezing.options import Commands, FreezeOptions
from runner.git.plumbing import Changes
from runner.host.waiting import Progress
from runner.sandbox.backends import native_backend
from runner.tools.pinning import find_tools
from runner.workspaces.bases import Base
from runner.workspaces.workspace import WorkspaceConfig


@dataclass(frozen=True)
class Provisioner:
    options: FreezeOptions
    commands: Commands
    base: Base
    tree_id: str
    tag: str | None
    secrets: Sequence[Path]
    work: Path
    progress: Progress

    async def config_for(self, changes: Changes) -> tuple[WorkspaceConfig, Changes]:
        """The workspace configuration, and what a rebuild must lay over the base before it runs set-up.

        Set-up sees the base with the commit's dependency files, since the new tests may need a new package.
        """
        declared = {path: blob for path, blob in changes.items() if is_dependency_file(path)}
        first, *others = self.commands.setups
        tries = [
            (first, declared),
            *([(first, {})] if declared else []),
            *((each, declared) for each in others),
        ]
        failures = []
        for number, (setup, overlay) in enumerate(tries):
            try:
                config = await self._config(setup, overlay, self.work / f"build-{number}")
            except Refused as refusal:
                if refusal.code != "setup-failed":
                    raise
                failures.append(refusal)
            else:
                return config, overlay | recorded_locks(config.environment) if setup else {}
        raise failures[0]

    async def _config(self, setup: str, overlay: Changes, folder: Path) -> WorkspaceConfig:
        subdir, tree = self.commands.subdir, await run_sync(self._view, overlay)
        spec = environment_spec(setup, self.commands.programs, tree.within(subdir))
        spec.tools = list(dict.fromkeys([*spec.tools, *self.options.tools]))
        try:
            toolchain = await run_sync(find_tools, ["git", *spec.tools])
        except BadInput as error:
            raise Refused("tool-missing", str(error)) from None
        environment = unbuilt_environment(spec)
        config = WorkspaceConfig(native_backend(), self.base, environment, toolchain, self.secrets, subdir)
        if setup:
            recipe = await run_sync(
                recipe_of, spec, tree, self.tree_id, subdir, overlay, self.commands.only_installs
            )
            environment = await shared_environment(config, folder, recipe, self.progress)
        roots = [root for each in ECOSYSTEMS for root in each.import_roots(environment, subdir, self.base)]
        return dataclasses.replace(
            config, environment=environment, import_roots=roots, local_ports=self.options.local_ports
        )

    def _view(self, overlay: Changes) -> Project:
        def read(path: str) -> bytes:
            blob = overlay.get(path) or self.base.read(path)
            return blob.data if blob else b""

        paths = {path for path in (*self.base.files(), *overlay) if overlay.get(path, True)}
        return Project(paths, read, self.tag)
