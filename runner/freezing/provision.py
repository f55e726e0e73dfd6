"""Gives a commit the environment and the tools in which its tests run."""

import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.ecosystems.project import Project
from runner.environments.build import recorded_locks
from runner.environments.recipes import is_dependency_file, recipe_of, version_variables
from runner.environments.sharing import shared_environment
from runner.environments.store import unbuilt_environment
from runner.errors import BadInput, Refused
from runner.formats.task import EnvironmentSpec
from runner.freezing.options import Commands, FreezeOptions
from runner.git.plumbing import Changes
from runner.sandbox.backend import native_backend
from runner.tools.pinning import find_tools
from runner.workspaces.bases import Base
from runner.workspaces.workspace import WorkspaceConfig

_PYTHON_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")


@dataclass(frozen=True)
class Provisioner:
    options: FreezeOptions
    commands: Commands
    base: Base
    tree_id: str
    tag: str | None
    secrets: Sequence[Path]
    work: Path
    progress: Callable[[str], None]

    async def config_for(self, changes: Changes) -> tuple[WorkspaceConfig, Changes]:
        """The site, and what a rebuild must lay over the base before it runs set-up.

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
        subdir, tree = self.commands.subdir, self._view(overlay)
        spec = self._spec(setup, tree.within(subdir))
        try:
            toolchain = find_tools(["git", *spec.tools])
        except BadInput as error:
            raise Refused("tool-missing", str(error)) from None
        environment = unbuilt_environment(spec)
        config = WorkspaceConfig(native_backend(), self.base, environment, toolchain, self.secrets, subdir)
        if setup:
            recipe = recipe_of(spec, tree, self.tree_id, subdir, overlay)
            environment = await shared_environment(config, folder, recipe, self.progress)
        usual = [root for root in (os.path.join(subdir, "src"),) if root in self.base]
        roots = dict.fromkeys([*(environment.manifest.import_roots or usual), subdir])
        return dataclasses.replace(
            config, environment=environment, import_roots=list(roots), local_ports=self.options.local_ports
        )

    def _spec(self, setup: str, project: Project) -> EnvironmentSpec:
        text = f"{setup}\n{self.commands.test}"
        names_python = bool(re.search(r"\b(python|pip|pytest)", text))
        names_node = bool(re.search(r"\b(node|node_modules|npm|npx)\b", text))
        python = names_python or (not names_node and any(name in project.paths for name in _PYTHON_FILES))
        npm = bool(re.search(r"\bnp[mx]\b", text)) or (not names_python and "package.json" in project.paths)
        tools = [*(["node"] if npm or names_node else []), *(["npm"] if npm else []), *self.options.tools]
        variables = version_variables(project, self.tag) if python and setup else {}
        return EnvironmentSpec(
            setup=setup, python=python, tools=list(dict.fromkeys(tools)), variables=variables
        )

    def _view(self, overlay: Changes) -> Project:
        def read(path: str) -> bytes:
            blob = overlay.get(path) or self.base.read(path)
            return blob.data if blob else b""

        return Project({path for path in (*self.base.files(), *overlay) if overlay.get(path, True)}, read)
