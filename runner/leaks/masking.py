"""Hides the copies of a task's answer that a candidate can do without, and records the rest."""

import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from runner.errors import Refused
from runner.formats.loading import printable
from runner.formats.task import Leaks
from runner.leaks.scan import Leak, package_of, with_compiled
from runner.workspaces.workspace import WorkspaceConfig


async def mask_leaks(
    config: WorkspaceConfig, leaks: Sequence[Leak], works_without: Callable[[list[Path]], Awaitable[bool]]
) -> tuple[list[Path], list[Leak]]:
    """The paths to hide, and the leaks that remain.

    A whole package is hidden where possible, since its change log and tests tell of the fix too.
    """
    # A generated file is copied into every tree, where nothing can be hidden.
    left = [leak for leak in leaks if leak.path.is_relative_to(config.environment.generated)]
    packages: dict[Path, list[Leak]] = {}
    for leak in leaks:
        if leak not in left:
            packages.setdefault(leak.path if leak.unsearched else package_of(leak.path), []).append(leak)
    everything = [path for package in packages for path in with_compiled(package)]
    if not packages or await works_without(everything):
        return everything, left
    masks: list[Path] = []
    for package, found in packages.items():
        files = [path for leak in found for path in with_compiled(leak.path)]
        for choice in filter(lambda choice: masks + choice != everything, (with_compiled(package), files)):
            if await works_without(masks + choice):
                masks += choice
                break
        else:
            left += found
    return masks, left


def record_leaks(config: WorkspaceConfig, masks: Sequence[Path], left: Sequence[str], accept: bool) -> Leaks:
    if left and not accept:
        raise Refused(
            "leak",
            "The candidate could read the answer, and it cannot be hidden:\n"
            + "".join(f"  {line}\n" for line in left[:10])
            + "Change --setup, or pass --accept-leak, which every result will then record.",
        )
    return Leaks(masked=[_stored(config, path) for path in masks], accepted=list(left))


def describe_leak(config: WorkspaceConfig, leak: Leak) -> str:
    if leak.unsearched:
        return printable(f"{_stored(config, leak.path)} cannot be searched for the change: {leak.unsearched}")
    extent = "the change" if leak.whole else "part of the change"
    return printable(f"{_stored(config, leak.path)} holds {extent} to {leak.of}")


def _stored(config: WorkspaceConfig, path: Path) -> str:
    environment = config.environment
    return os.path.relpath(path, environment.shared) if path.is_relative_to(environment.folder) else str(path)
