"""A built environment: its folder in the cache, and `manifest.json`, which records what set-up made."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from runner.formats.base import Stored
from runner.formats.task import EnvironmentSpec


class BuildRecord(Stored):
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
    foretold: list[str] = Field(default_factory=list)
    """What the environment gives away of the commit's own dependency files."""
    from_sources: bool = False
    """Whether anything in it was made from the project's code, and so suits only that tree."""
    scrubbed: bool = False
    """Whether index tokens were taken out of it."""


@dataclass(frozen=True)
class Environment:
    folder: Path
    manifest: BuildRecord

    @property
    def shared(self) -> Path:
        """What sandboxes read: `venv`, `node` (laid out like the tree) and `data`."""
        return self.folder / "shared"

    @property
    def generated(self) -> Path:
        return self.folder / "generated"

    @property
    def locks(self) -> Path:
        """Lock files that install the same versions again, laid out like the tree."""
        return self.folder / "locks"
