"""Compiles a profile to the paths that a back end grants. The same paths hold inside and outside."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.errors import Stop
from runner.formats.loading import load_toml, user_path
from runner.formats.profile import Profile, Role
from runner.host.folders import data_dir


@dataclass(frozen=True)
class LaunchPaths:
    """What a profile's names stand for in one launch."""

    workspace: Path
    scratch: Path
    inputs: Sequence[Path] = ()
    environment: Sequence[Path] = ()
    tools: Sequence[Path] = ()
    secrets: Sequence[Path] = ()
    """Resolved paths, cut out of any named root that happens to contain them."""


@dataclass(frozen=True)
class Grants:
    """Resolved paths. For any file, the deepest one that contains it decides."""

    read: tuple[str, ...]
    write: tuple[str, ...]
    hidden: tuple[str, ...]

    def can_read(self, path: str | Path) -> bool:
        deepest = max(_containing(self.read + self.write, path), key=len, default=None)
        return deepest is not None and all(len(cut) < len(deepest) for cut in _containing(self.hidden, path))


def shipped_profile(role: Role) -> Profile:
    return load_toml(Profile, data_dir("profiles") / f"{role}.toml")


def compile_grants(profile: Profile, paths: LaunchPaths, system: Sequence[str]) -> Grants:
    named: dict[str, Sequence[str | Path]] = {
        "{system}": system,
        "{tools}": paths.tools,
        "{environment}": paths.environment,
        "{inputs}": paths.inputs,
        "{workspace}": [paths.workspace],
        "{scratch}": [paths.scratch],
    }

    def expand(roots: Iterable[str]) -> set[str]:
        return _resolved(path for root in roots for path in named.get(root, [os.path.expanduser(root)]))

    # These last from one set-up to the next, so one that became a link would lead the next one's writes away.
    if "{environment}" in profile.write and (link := next(filter(os.path.islink, paths.environment), None)):
        fix = "Remove the link. To move the cache, set REPLAY_HOME."
        raise Stop("containment-breach", f"{link} is a link, and so is not granted for writing.", fix)
    write = expand(profile.write)
    read = expand(profile.read) - write
    # A path that the profile spells out is granted as written: if it exposes a secret, the probes say so.
    spelled = expand(root for root in profile.read + profile.write if root not in named)
    hidden: list[str] = []
    for secret in sorted(set(map(str, paths.secrets))):
        exposed = Grants(tuple(read), tuple(write), tuple(hidden)).can_read(secret)
        if exposed and not _containing(spelled, secret) and os.path.exists(secret):
            hidden.append(secret)
    kept: list[str] = []
    for root in sorted(read - set(hidden)):
        if _containing(write, root) or not Grants(tuple(kept), (), tuple(hidden)).can_read(root):
            kept.append(root)
    return Grants(tuple(kept), tuple(sorted(write)), tuple(hidden))


def literal_paths(roots: Iterable[str]) -> list[Path]:
    """The roots of a profile that are paths, not names."""
    return [user_path(root) for root in roots if not root.startswith("{")]


def contains(root: str, path: str | Path) -> bool:
    return f"{path}/".startswith(root.rstrip("/") + "/")


def _containing(roots: Iterable[str], path: str | Path) -> list[str]:
    path = str(path)
    return [root for root in roots if path.startswith(root) and contains(root, path)]


def _resolved(paths: Iterable[str | Path]) -> set[str]:
    return {os.path.realpath(path) for path in paths if os.path.exists(path)}
