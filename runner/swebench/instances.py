"""Turns instances into tasks: each becomes a commit in a private clone, which is frozen like any other."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems import ECOSYSTEMS
from runner.ecosystems.patterns import TEST_PATTERNS
from runner.errors import BadInput, Refused
from runner.evidence.journal import scratch_journal
from runner.formats import task as names
from runner.formats.lenient import Json
from runner.formats.loading import dump_json, dump_toml, printable
from runner.formats.task import Source
from runner.freezing.freeze import freeze
from runner.freezing.options import FreezeOptions
from runner.git.history import open_history
from runner.git.plumbing import GitError, git, raw_diff
from runner.host.digests import file_sha256
from runner.host.files import partial_name, require_new
from runner.host.waiting import Progress, in_thread
from runner.scoring.scope import compile_patterns
from runner.swebench.id_matching import select, task_node_ids
from runner.swebench.records import Instance, TaskRecipe, patch_bytes
from runner.swebench.summary import Imported, ImportLog, each_valid
from runner.tasks.folder import Task

_COMMITTER = ("-c", "user.name=replay", "-c", "user.email=replay@localhost")


async def import_instances(
    records: Sequence[Json], clone: Path, out: Path, given: FreezeOptions, progress: Progress
) -> ImportLog:
    """Write each task to `out/ID`. What `given` sets overrides an instance's own recipe."""
    require_new(out)
    given.check()
    async with in_thread(open_history(clone)) as history:
        origin, name = history.root, history.name
    log = ImportLog()
    async with in_thread(scratch_journal()) as journal:
        private = journal.work / "history.git"
        await run_sync(_clone, origin, private)
        out.mkdir(parents=True)
        for place, instance in each_valid(Instance, records, log, key=lambda each: each.instance_id.lower()):
            staging = partial_name(out / instance.instance_id)
            journal.remove_later([staging])

            def step(text: str, prefix: str = f"{instance.instance_id} ({place})") -> None:
                progress(f"{prefix}: {text}")

            try:
                commit, test_paths = await run_sync(_commit, private, instance)
                task = await freeze(private, commit, staging, _options(instance, given, test_paths), step)
                notes = await run_sync(_amend, task, instance, origin, name)
            except BadInput as error:
                log.skip(instance.instance_id, error)
                continue
            except GitError as error:
                log.skip(instance.instance_id, Refused("patch-fails", f"Git cannot commit it: {error}"))
                continue
            path = staging.rename(out / instance.instance_id)
            log.imported.append(
                Imported(instance_id=instance.instance_id, path=printable(str(path)), notes=notes)
            )
    return log


def _clone(origin: Path, private: Path) -> None:
    """Make a clone that borrows the user's objects and has their tags, from which versions are derived."""
    private.mkdir()
    try:
        git(private, "clone", "--quiet", "--bare", "--shared", "--template=", "--", str(origin), str(private))
    except GitError as error:
        raise BadInput(f"Git cannot read {origin}: {error}") from None


def _commit(private: Path, instance: Instance) -> tuple[str, list[str]]:
    """The fix with its tests as one commit, and patterns that split it as the instance does."""
    try:
        base = git(private, "rev-parse", "--verify", f"{instance.base_commit}^{{commit}}").decode().strip()
    except GitError:
        message = f"The clone has no commit {instance.base_commit}. Is it a full clone of {instance.repo}?"
        raise Refused("commit-missing", message) from None
    tests = _apply(private, base, "test_patch", instance.test_patch)
    fix = _apply(private, base, "patch", instance.patch)
    if both := sorted(tests.keys() & fix.keys()):
        raise Refused("patches-overlap", f"Both its patch and its test_patch change {both[0]}.")
    setup = _apply(private, base, "setup_patch", instance.replay.setup_patch if instance.replay else "")
    # The lock was made by set-up, and is no part of the fix.
    locks = tuple(name for each in ECOSYSTEMS for name in each.recorded_locks)
    setup = {path: entry for path, entry in setup.items() if not path.endswith(locks)}
    # Removals go first, since a file may take the place of a folder.
    entries = sorted((setup | tests | fix).items(), key=lambda entry: entry[1])
    listing = b"".join(
        b"%o %s\t%s\0" % (mode, id.encode(), os.fsencode(path)) for path, (mode, id) in entries
    )
    git(private, "read-tree", base)
    git(private, "update-index", "-z", "--index-info", stdin=listing)
    tree = git(private, "write-tree").decode().strip()
    commit = git(private, *_COMMITTER, "commit-tree", "-p", base, "-m", instance.instance_id, tree)
    own = instance.replay.test_paths if instance.replay else []
    is_test = compile_patterns([*TEST_PATTERNS, *own]).match_file
    patterns = [_literal(path) for path in tests if not is_test(path)]
    return commit.decode().strip(), [
        *own,
        *patterns,
        *(f"!{_literal(path)}" for path in fix if is_test(path)),
    ]


def _apply(private: Path, base: str, name: str, patch: str) -> dict[str, tuple[int, str]]:
    """The mode and object of each path that a patch changes."""
    if not patch.strip():
        return {}
    try:
        git(private, "read-tree", base)
        whole = patch_bytes(patch if patch.endswith("\n") else f"{patch}\n")
        git(private, "apply", "--cached", "--whitespace=nowarn", "-", stdin=whole)
    except GitError as error:
        raise Refused("patch-fails", f"Its {name} does not apply exactly to its base: {error}") from None
    raw = git(private, "diff-index", "--cached", "--raw", "-z", "--no-renames", base)
    return {path: (mode, object_id) for path, mode, object_id in raw_diff(raw)}


def _literal(path: str) -> str:
    return "/" + re.sub(r"[\\*?\[\] ]", r"\\\g<0>", path)


def _options(instance: Instance, given: FreezeOptions, test_paths: list[str]) -> FreezeOptions:
    recipe = (instance.replay or TaskRecipe()).model_dump(exclude={"setup_patch", "test_paths"})
    chosen = {name: value for name, value in vars(given).items() if value != getattr(FreezeOptions(), name)}
    return dataclasses.replace(
        FreezeOptions(**recipe | chosen),
        name=instance.instance_id,
        prompt=printable(instance.problem_statement),
        test_paths=test_paths,
    )


def _amend(task: Task, instance: Instance, origin: Path, clone_name: str) -> list[str]:
    """Narrow the required tests to the instance's, and name the real source in place of the private clone."""
    chosen = select(task.required(), task_node_ids(task), instance.FAIL_TO_PASS, instance.PASS_TO_PASS)
    spec = task.spec
    (task.path / names.TEST_IDS).write_bytes(dump_json(chosen.required))
    spec.files[names.TEST_IDS] = file_sha256(task.path / names.TEST_IDS)
    spec.source = Source(
        repository=printable(instance.repo or clone_name),
        base_commit=spec.source.base_commit,
        created_at=printable(instance.created_at) if isinstance(instance.created_at, str) else None,
    )
    (task.path / names.TASK_FILE).write_bytes(dump_toml(spec))
    (task.path / names.ORIGIN).write_bytes(os.fsencode(origin) + b"\n")
    changes = {
        "PASS_TO_PASS that do not pass here, and are not required": chosen.dropped,
        "FAIL_TO_PASS that pass here before the fix": chosen.passed_before,
    }
    return [printable(f"{what}: {len(ids):,}, such as {ids[0]}") for what, ids in changes.items() if ids]
