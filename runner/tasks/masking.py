"""Finds the copies of a task's answer that a candidate could read, and hides those that it can do without."""

import glob
import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from runner.environments.bases import Base
from runner.environments.workspace import Site
from runner.formats.errors import Refused
from runner.formats.loading import printable
from runner.formats.task import Leaks
from runner.git.plumbing import Changes
from runner.identity.programs import interpreter_packages
from runner.sandbox.grants import shipped_profile
from runner.tasks.dependencies import is_dependency_file
from runner.tasks.leaks import Answer, Leak, answer_of, package_of, scan, with_compiled

# Where a system keeps each language's libraries. For any other language every system root is searched.
_LIBRARIES = {
    (".py", ".pyi"): ("lib/python3*",),
    (".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx"): ("lib/node_modules", "lib/nodejs", "share/nodejs"),
    (".c", ".h", ".cc", ".cpp", ".hpp"): ("include",),
}
_ELSEWHERE = (".rb", ".pm", ".go", ".rs", ".php", ".lua", ".java")


def answers_in(changes: Changes, base: Base) -> list[Answer]:
    found = (
        answer_of(path, before.data if (before := base.read(path)) else b"", blob.data)
        for path, blob in changes.items()
        if blob and not is_dependency_file(path)
    )
    return [answer for answer in found if answer]


def find_leaks(site: Site, answers: Sequence[Answer]) -> list[Leak]:
    """The copies in the site's environment and toolchains, less those that it already hides."""
    system = site.backend.system_roots(shipped_profile("candidate"))
    libraries = {
        Path(folder)
        for suffixes, patterns in _LIBRARIES.items()
        if any(answer.path.endswith(suffixes) for answer in answers)
        for prefix in ("/usr", "/usr/local")
        for pattern in patterns
        for folder in glob.glob(f"{prefix}/{pattern}")
    }
    if any(answer.path.endswith(_ELSEWHERE) for answer in answers):
        libraries |= {Path(root) for root in system}
    roots = {path.resolve() for path in (*libraries, *site.toolchain.roots)}
    unreadable = frozenset(str(path) for path in interpreter_packages() if path not in roots)
    leaks = scan(
        answers,
        environment=[site.environment.shared, site.environment.generated],
        toolchains=sorted(root for root in roots if not roots.intersection(root.parents)),
        skip=unreadable,
    )
    return [leak for leak in leaks if not any(leak.path.is_relative_to(each) for each in site.secrets)]


async def mask_leaks(
    site: Site, leaks: Sequence[Leak], works_without: Callable[[list[Path]], Awaitable[bool]]
) -> tuple[list[Path], list[Leak]]:
    """The paths to hide, and the leaks that remain.

    A whole package is hidden where possible, since its change log and tests tell of the fix too.
    """
    # A generated file is copied into every tree, where nothing can be hidden.
    left = [leak for leak in leaks if leak.path.is_relative_to(site.environment.generated)]
    packages: dict[Path, list[Leak]] = {}
    for leak in leaks:
        if leak not in left:
            packages.setdefault(package_of(leak.path), []).append(leak)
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


def record_leaks(site: Site, masks: Sequence[Path], left: Sequence[str], accept: bool) -> Leaks:
    if left and not accept:
        raise Refused(
            "leak",
            "The candidate could read the answer, and it cannot be hidden:\n"
            + "".join(f"  {line}\n" for line in left[:10])
            + "Change --setup or --prompt, or pass --accept-leak, which every result will then record.",
        )
    return Leaks(masked=[_stored(site, path) for path in masks], accepted=list(left))


def describe_leak(site: Site, leak: Leak) -> str:
    extent = "the change" if leak.whole else "part of the change"
    return printable(f"{_stored(site, leak.path)} holds {extent} to {leak.of}")


def _stored(site: Site, path: Path) -> str:
    environment = site.environment
    return os.path.relpath(path, environment.shared) if path.is_relative_to(environment.folder) else str(path)
