"""Freezes one commit into a task: its parent's tree, its fix, its tests, and the ids that must pass."""

import dataclasses
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio

from runner.environments.bases import Base, open_base
from runner.environments.build import build_environment
from runner.environments.edits import ignore_rules
from runner.environments.store import Environment, Manifest, folder_of
from runner.environments.workspace import Site, open_workspace
from runner.evidence.journal import scratch_journal
from runner.formats import task as names
from runner.formats.base import digest_of
from runner.formats.errors import BadInput, Refused
from runner.formats.loading import dump_json, dump_toml
from runner.formats.task import EnvironmentSpec, Scope, Source, TaskSpec, Tests, Tree
from runner.git.history import Commit, History, open_history
from runner.git.plumbing import SUBMODULE, Changes
from runner.host.digests import file_sha256
from runner.host.files import new_folder, require_new
from runner.identity.tools import find_tools
from runner.sandbox.backend import native_backend
from runner.sandbox.grants import shipped_profile
from runner.sandbox.probes.canaries import SHIPPED_SECRET
from runner.scoring.scope import PROTECTED_PATTERNS, TEST_PATTERNS, ScopeRules
from runner.tasks.folder import Task, read_task
from runner.tasks.validate import Validator

Progress = Callable[[str], None]

_PYTHON_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")


@dataclass(frozen=True)
class FreezeOptions:
    base: str | None = None
    prompt: str | None = None
    """The text itself. The commit message when absent."""
    setup: str | None = None
    test: str | None = None
    allow: Sequence[str] = ()
    protect: Sequence[str] = ()
    test_paths: Sequence[str] = ()
    """Added to the default patterns for test files."""
    tools: Sequence[str] = ()
    subdir: str = ""
    local_ports: bool = False
    test_timeout_seconds: int = 600
    repeat: int = 2
    name: str | None = None
    bundled: bool = False


async def freeze(
    repository: Path, revision: str, out: Path, options: FreezeOptions, progress: Progress = lambda step: None
) -> Task:
    """Write the task to `out`, whole or not at all."""
    require_new(out)
    if not options.test:
        raise BadInput("Give the test command with --test.")
    with scratch_journal() as journal, open_history(repository) as history:
        commit, parent = _commits(history, revision, options.base)
        changes = history.changes(parent.id, commit.id)
        with new_folder(out) as folder:
            journal.expect_litter([folder])
            progress("Archiving the base tree")
            tree, base = await anyio.to_thread.run_sync(_archive, history, parent, folder / names.BASE)
            scope = _scope(options, base)
            rules = ScopeRules(scope, base)
            hidden = {path: blob for path, blob in changes.items() if rules.is_test(path)}
            fix = {path: blob for path, blob in changes.items() if path not in hidden}
            if not hidden or not fix:
                code, kind = ("no-fix", "only test files") if hidden else ("no-tests", "no test file")
                raise Refused(
                    code, f"{commit.id[:12]} changes {kind}. --test-path says which files are tests."
                )

            site = await _site(options, tree, base, [history.root, folder], journal.work, progress)
            if site.environment.manifest.spec.python:
                scope.import_roots = list(site.import_roots)
                scope.reserved_modules = site.environment.manifest.modules
            tests = Tests(
                command=options.test,
                timeout_seconds=options.test_timeout_seconds,
                local_ports=options.local_ports,
            )
            with open_workspace(site, shipped_profile("verify"), journal.work / "verify") as room:
                validator = Validator(room, tests, hidden, journal.work, progress)
                fix = await validator.needed_part(fix, ScopeRules(scope, base))
                required = await validator.required_tests(fix, options.repeat)
            tests.local_ports |= validator.used_loopback
            scope.exempt = _exemptions(fix, ScopeRules(scope, base), base)

            patcher = base.patcher(journal.work / "git")
            files = {
                names.PROMPT: ((options.prompt or commit.message).strip() + "\n").encode(),
                names.REFERENCE: patcher.diff(fix),
                names.HIDDEN_TESTS: patcher.diff(hidden),
                names.TEST_IDS: dump_json(required),
                names.CANARY: f"{SHIPPED_SECRET}\n".encode(),
            }
            spec = TaskSpec(
                name=options.name or f"{history.name}-{commit.id[:8]}",
                bundled=options.bundled,
                subdir=options.subdir,
                source=Source(
                    repository=history.name, commit=commit.id, base_commit=parent.id, created_at=commit.date
                ),
                tree=tree,
                scope=scope,
                tests=tests,
                environment=site.environment.manifest.spec,
                files={},
            )
            _write(folder, spec, files, history.root)
    return read_task(out)


def _commits(history: History, revision: str, base: str | None) -> tuple[Commit, Commit]:
    commit = history.commit(revision)
    if base is None and not commit.parents:
        raise Refused(
            "root-commit", f"{commit.id[:12]} has no parent here, so there is no base to start from."
        )
    return commit, history.commit(base or commit.parents[0])


def _archive(history: History, parent: Commit, path: Path) -> tuple[Tree, Base]:
    listing = history.listing(parent.id)
    history.archive(listing, path)
    tree = Tree(
        id=parent.tree, submodules={name: id for name, (mode, id) in listing.items() if mode == SUBMODULE}
    )
    return tree, open_base(path, file_sha256(path), tree.id, tree.submodules)


def _scope(options: FreezeOptions, base: Base) -> Scope:
    try:
        words = shlex.split(options.test or "")
    except ValueError as error:
        raise BadInput(f"The test command is not valid shell: {error}.") from None
    scope = Scope(allow=list(options.allow), tests=[*TEST_PATTERNS, *options.test_paths])
    # A script that the test command runs is test configuration.
    paths = (os.path.normpath(os.path.join(options.subdir, word)) for word in words)
    scripts = [f"/{path}" for path in paths if base.read(path) and not ScopeRules(scope, base).is_test(path)]
    scope.protect = list(dict.fromkeys([*PROTECTED_PATTERNS, *scripts, *options.protect]))
    return scope


async def _site(
    options: FreezeOptions, tree: Tree, base: Base, secrets: list[Path], work: Path, progress: Progress
) -> Site:
    commands = f"{options.setup or ''}\n{options.test}"
    python = bool(re.search(r"\b(python|pip|pytest)", commands)) or any(
        os.path.join(options.subdir, name) in base for name in _PYTHON_FILES
    )
    npm = bool(re.search(r"\bnp[mx]\b", commands)) or os.path.join(options.subdir, "package.json") in base
    tools = [
        *(["node"] if npm or re.search(r"\bnode\b", commands) else []),
        *(["npm"] if npm else []),
        *options.tools,
    ]
    spec = EnvironmentSpec(setup=options.setup or "", python=python, tools=list(dict.fromkeys(tools)))
    if spec.setup:
        spec.recipe = digest_of([spec.setup, options.subdir, tree.id])
    environment = Environment(folder_of(spec), Manifest(spec=spec))
    toolchain = find_tools(["git", *spec.tools])
    site = Site(
        native_backend(),
        base,
        environment,
        toolchain,
        secrets,
        options.subdir,
        local_ports=options.local_ports,
    )
    if spec.setup:
        progress("Building the environment")
        environment = await build_environment(site, work / "build")
    usual = [root for root in (os.path.join(options.subdir, "src"),) if root in base]
    roots = dict.fromkeys([*(environment.manifest.import_roots or usual), options.subdir])
    return dataclasses.replace(site, environment=environment, import_roots=list(roots))


def _exemptions(fix: Changes, rules: ScopeRules, base: Base) -> list[str]:
    """What the fix needs is neither protected nor dropped as ignored."""
    ignored = ignore_rules(base)
    return sorted(path for path in fix if rules.is_protected(path) or (path not in base and ignored(path)))


def _write(folder: Path, spec: TaskSpec, files: dict[str, bytes], source: Path) -> None:
    (folder / "private").mkdir(mode=0o700)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    spec.files = {name: file_sha256(folder / name) for name in (names.BASE, *files)}
    (folder / names.ORIGIN).write_bytes(os.fsencode(source) + b"\n")
    (folder / names.TASK_FILE).write_bytes(dump_toml(spec))
