"""Built environments in the cache: dependencies that tasks share, read-only during a run."""

import sys
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from runner.errors import BadInput, Stop
from runner.formats.base import Stored, digest_of
from runner.formats.loading import load_json
from runner.formats.task import EnvironmentSpec
from runner.host.digests import content_digest
from runner.host.folders import cache_dir

MANIFEST = "manifest.json"
SITE_PACKAGES = "lib/python{}.{}/site-packages".format(*sys.version_info)


class Manifest(Stored):
    spec: EnvironmentSpec
    content: str = ""
    """Digest of the files as they were built."""
    import_roots: list[str] = Field(default_factory=list)
    modules: list[str] = Field(default_factory=list)
    """The top-level Python modules that are installed."""
    node_modules: list[str] = Field(default_factory=list)
    """Where set-up put such a folder in the tree."""
    generated: list[str] = Field(default_factory=list)
    """The other files that set-up left in the tree."""
    links: dict[str, str] = Field(default_factory=dict)
    """Links that each tree gets, and their targets."""
    from_sources: bool = False
    """Whether anything in it was made from the project's code, and so suits only that tree."""


@dataclass(frozen=True)
class Environment:
    folder: Path
    manifest: Manifest

    @property
    def shared(self) -> Path:
        """What sandboxes read: `venv`, `node` (laid out like the tree) and `data`."""
        return self.folder / "shared"

    @property
    def generated(self) -> Path:
        return self.folder / "generated"

    def content_digest(self, *, cached: bool) -> str:
        return content_digest([self.shared, self.generated], cached=cached)


def folder_of(spec: EnvironmentSpec) -> Path:
    abi = digest_of([sys.implementation.cache_tag, sys.platform])[:4]
    return cache_dir("environments") / f"{spec.digest[:16]}-{abi}"


def unbuilt_environment(spec: EnvironmentSpec) -> Environment:
    """Where the environment belongs, with nothing known of its files."""
    return Environment(folder_of(spec), Manifest(spec=spec))


def find_environment(spec: EnvironmentSpec) -> Environment | None:
    """The built environment, unchecked. A task with no set-up needs none built."""
    if not spec.setup:
        return unbuilt_environment(spec)
    folder = folder_of(spec)
    try:
        return Environment(folder, load_json(Manifest, folder / MANIFEST))
    except BadInput:
        return None


def check_environment(spec: EnvironmentSpec) -> Environment:
    """The environment, with its files as they were built. A run never builds one."""
    fix = "Build it with `replay prepare TASK --out DIR`."
    environment = find_environment(spec)
    if environment is None:
        raise Stop("environment-missing", "The task's environment is not built on this machine.", fix)
    if spec.setup and (found := environment.content_digest(cached=True)) != environment.manifest.content:
        message = (
            f"The files in {environment.folder} have the digest {found}, not {environment.manifest.content}."
        )
        raise Stop("input-digest-mismatch", message, fix)
    return environment
