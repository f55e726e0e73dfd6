"""Searches what a candidate can read on this machine for copies of a task's answer."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.environments.recipes import is_dependency_file
from runner.environments.store import Environment, unbuilt_environment
from runner.errors import Refused
from runner.evidence.journal import scratch_journal
from runner.git.plumbing import Changes
from runner.leaks.masking import describe_leak
from runner.leaks.scan import Answer, Leak, Listings, answer_of, scan
from runner.sandbox.grants import shipped_profile
from runner.tasks.folder import Task
from runner.tools.pinning import Toolchain
from runner.workspaces.bases import Base
from runner.workspaces.workspace import WorkspaceConfig

# Where a prefix keeps each language's libraries. For any other language every system root is searched.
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


def find_leaks(
    config: WorkspaceConfig,
    answers: Sequence[Answer],
    *,
    in_environment: bool = True,
    listings: Listings | None = None,
) -> list[Leak]:
    """The copies that the shipped profile lets a candidate read: in the environment, tools and libraries."""
    if not answers:
        return []
    profile, environment = shipped_profile("candidate"), config.environment
    grants, libraries = (
        config.common_grants(profile),
        _libraries(config.backend.system_roots(profile), answers),
    )
    roots = {path.resolve() for path in (*libraries, *config.toolchain.roots)}
    leaks = scan(
        answers,
        environment=[environment.shared, environment.generated] if in_environment else [],
        toolchains=sorted(root for root in roots if grants.can_read(root)),
        # A root inside another is searched by itself, since a hidden folder may lie between them.
        skip=frozenset({*grants.hidden, *map(str, roots)}),
        listings=listings,
    )
    return [
        leak
        for leak in leaks
        if grants.can_read(leak.path) or leak.path.is_relative_to(environment.generated)
    ]


def unknown_leaks(
    task: Task,
    environment: Environment | None = None,
    toolchain: Toolchain | None = None,
    listings: Listings | None = None,
) -> list[str]:
    """Copies that the task neither masks nor accepts. Each machine, and each agent, has libraries of its own.

    An environment is searched only if one is given; `freeze` has searched one with the same versions.
    """
    spec = task.spec
    config = task.local_config(environment or unbuilt_environment(spec.environment), toolchain)
    with scratch_journal() as journal:
        key = task.answer_key(config.base.patcher(journal.work / "git"))
    answers = answers_in(key.reference | key.hidden_tests, config.base)
    found = find_leaks(config, answers, in_environment=environment is not None, listings=listings)
    return [line for leak in found if (line := describe_leak(config, leak)) not in spec.leaks.accepted]


def readable_answer(task: Task, leaks: Sequence[str]) -> Refused:
    return Refused(
        "leak",
        f"On this machine the agent could read the answer to {task.spec.name}:\n"
        + "".join(f"  {line}\n" for line in leaks[:10])
        + "If the copy is not the agent's own, freezing the task here can mask it. Otherwise choose another "
        "agent, or pass --accept-leak (`accept_leak` in a template), which every result will then record.",
    )


def _libraries(system: Sequence[str], answers: Sequence[Answer]) -> Iterator[Path]:
    if any(answer.path.endswith(_ELSEWHERE) for answer in answers):
        yield from map(Path, system)
    patterns = [
        pattern
        for suffixes, listed in _LIBRARIES.items()
        if any(answer.path.endswith(suffixes) for answer in answers)
        for pattern in listed
    ]
    for prefix in {prefix for root in system for prefix in _prefixes(Path(root))}:
        for pattern in patterns:
            yield from map(Path, glob.glob(f"{prefix}/{pattern}"))


def _prefixes(root: Path) -> list[str]:
    """Patterns of the installation prefixes that a system root holds, or is a part of."""
    folder = glob.escape(str(root))
    if root.name == "Cellar":  # Homebrew gives each program a prefix, and its private packages another.
        return [f"{folder}/*/*{part}" for part in ("", "/libexec", "/Frameworks/*/Versions/*")]
    if root.name in ("lib", "share"):
        return [glob.escape(str(root.parent))]
    return [folder, f"{folder}/local", f"{folder}/Library/Frameworks/*/Versions/*"]
