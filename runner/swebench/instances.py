"""Turns instances into tasks: each becomes a commit in a private clone, which is frozen like any other."""

import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync

from runner.ecosystems import RECORDED_LOCKS, inline_tests_of
from runner.ecosystems.patterns import TEST_PATTERNS
from runner.errors import BadInput, Refused, Stop
from runner.evidence.journal import scratch_journal
from runner.fairness.check import own_prompt
from runner.formats import task as names
from runner.formats.lenient import Json
from runner.formats.loading import dump_json, dump_toml, printable
from runner.formats.prompts import title_of
from runner.formats.task import TaskSource
from runner.formats.task_options import FreezeOptions, ImportOptions
from runner.freezing.commit import LEFT_OUT
from runner.freezing.context import Preset
from runner.freezing.freeze import freeze, review_frozen
from runner.git.history import open_history
from runner.git.patches import PatchError
from runner.git.plumbing import GitError, git, raw_diff
from runner.host.digests import file_sha256
from runner.host.files import partial_name
from runner.host.waiting import Progress, in_thread
from runner.scoring.scope import compile_patterns, literal_pattern
from runner.swebench.id_matching import described_tests, listed_files, select, task_node_ids
from runner.swebench.importer import Imported, Importer, ImportLog
from runner.swebench.records import Instance, TaskRecipe, changed_lines, patch_bytes
from runner.tasks.folder import Task, read_task


class _Clone(NamedTuple):
    origin: Path
    name: str
    private: Path


async def import_instances(
    records: Sequence[Json],
    clones: Sequence[Path],
    importer: Importer,
    given: ImportOptions,
    progress: Progress,
) -> ImportLog:
    """What became of each instance. The user's options override an instance's own recipe."""
    indexing = anyio.Lock()

    async def one(place: str, instance: Instance) -> Imported:
        path = importer.out / instance.instance_id
        if path.exists():
            earlier = read_task(path)
            if not earlier.spec.source.base_commit.startswith(instance.base_commit.lower()):
                raise Refused("name-taken", f"{path} is the task of another instance.")
            importer.require_same(instance, path, lambda: _has_content_of(earlier, instance))
            if earlier.spec.review and earlier.spec.review.added and not given.mend:
                fix = "Pass --mend to keep it, or remove that folder to get the published statement."
                raise Refused("changed", f"The prompt of {path} is mended. {fix}")
            return Imported(
                instance_id=instance.instance_id,
                path=printable(str(path)),
                notes=importer.earlier_notes(path),
            )
        journal.remove_later([staging := partial_name(path)])
        started = time.time()

        def step(text: str) -> None:
            progress(f"{instance.instance_id} ({place}): {text}")

        try:
            async with indexing:
                clone = await run_sync(_clone_with, opened, instance)
                commit, options, preset = await run_sync(_commit, clone.private, instance, given)
            task = await freeze(
                clone.private, commit, staging, options.to(FreezeOptions, review=False), step, preset
            )
            notes = await run_sync(_amend, task, instance, clone.origin, clone.name)
            # Only now is it known which tests are required.
            await review_frozen(task, options, started, step)
        except GitError as error:
            raise Refused("patch-fails", f"Git cannot commit it: {error}") from None
        except PatchError as error:
            raise Refused("unpatchable", str(error)) from None
        except Stop as stop:
            if stop.code != "fixture-mismatch":
                raise  # Any other stop is the machine's, and would meet every instance.
            raise Refused(stop.code, stop.message) from None
        review = task.spec.review
        if review and review.standing:
            notes.append(f"Concerns: {', '.join(review.standing)}")
        if review and review.added:
            notes.append("The prompt is mended, so scores do not compare with published ones")
        return Imported(
            instance_id=instance.instance_id, path=printable(str(staging.rename(path))), notes=notes
        )

    async with in_thread(scratch_journal()) as journal:
        opened = [
            await run_sync(_clone, path, journal.work / f"{number}.git") for number, path in enumerate(clones)
        ]
        return await importer.run(Instance, records, lambda each: each.instance_id.lower(), one)


def _has_content_of(task: Task, instance: Instance) -> bool:
    stored = changed_lines(task.reference_patch(), (task.path / names.HIDDEN_TESTS).read_bytes())
    given = changed_lines(patch_bytes(instance.patch), patch_bytes(instance.test_patch))
    return stored == given and own_prompt(task) == printable(instance.problem_statement).strip()


def _clone_with(clones: Sequence[_Clone], instance: Instance) -> _Clone:
    for clone in clones:
        with contextlib.suppress(GitError):
            git(clone.private, "rev-parse", "--verify", f"{instance.base_commit}^{{commit}}")
            return clone
    raise Refused(
        "commit-missing",
        f"No clone has the commit {instance.base_commit}. Give a full clone of {instance.repo} with --repo.",
    )


def _clone(path: Path, private: Path) -> _Clone:
    """Make a clone that borrows the user's objects and has their tags, from which versions are derived."""
    with open_history(path) as history:
        origin, name = history.root, history.name
    private.mkdir()
    try:
        # The user's Git has just accepted the repository's owner, by settings that are not read here.
        trusting = "--upload-pack=git -c safe.directory='*' upload-pack"
        options = ("--quiet", "--bare", "--shared", "--template=", trusting)
        git(private, "clone", *options, "--", str(origin), str(private))
    except GitError as error:
        raise BadInput(f"Git cannot read {origin}: {error}") from None
    return _Clone(origin, name, private)


def _commit(private: Path, instance: Instance, given: ImportOptions) -> tuple[str, FreezeOptions, Preset]:
    """The fix with its tests as one commit, and options that split it as the instance does."""
    base, date = (
        git(private, "show", "-s", "--date=raw", "--format=%H %cd", instance.base_commit)
        .decode()
        .strip()
        .split(" ", 1)
    )
    tests = _apply(private, base, "test_patch", instance.test_patch)
    fix = _apply(private, base, "patch", instance.patch)
    for path in sorted(tests.keys() & fix.keys()):
        fix[path] = _joined(private, path, fix[path], tests.pop(path))
    setup = _apply(private, base, "setup_patch", instance.replay.setup_patch if instance.replay else "")
    # The lock was made by set-up, and is no part of the fix.
    setup = {path: entry for path, entry in setup.items() if not path.endswith(RECORDED_LOCKS)}
    # Removals go first, since a file may take the place of a folder.
    entries = sorted((setup | tests | fix).items(), key=lambda entry: entry[1])
    listing = b"".join(
        b"%o %s\t%s\0" % (mode, id.encode(), os.fsencode(path)) for path, (mode, id) in entries
    )
    git(private, "read-tree", base)
    git(private, "update-index", "-z", "--index-info", stdin=listing)
    tree = git(private, "write-tree", "--missing-ok").decode().strip()
    # It has its base's date, from which the interpreter and the packages are chosen.
    people = "".join(f"{role} replay <replay@localhost> {date}\n" for role in ("author", "committer"))
    text = f"tree {tree}\nparent {base}\n{people}\n{instance.instance_id}\n"
    commit = (
        git(private, "hash-object", "-w", "-t", "commit", "--stdin", stdin=text.encode()).decode().strip()
    )
    own = instance.replay.test_paths if instance.replay else []
    is_test = compile_patterns([*TEST_PATTERNS, *own]).match_file
    # A published instance has said which of its paths are tests, so `freeze` is left no choice.
    patterns = [
        *own,
        *(
            literal_pattern(path)
            for path in tests
            if not (instance.replay and (is_test(path) or inline_tests_of(path)))
        ),
        *(f"!{literal_pattern(path)}" for path in fix if is_test(path) or not instance.replay),
    ]
    paths = os.fsdecode(git(private, "ls-files", "-z")).split("\0")
    return commit, _options(instance, given, patterns), _preset(instance, paths)


def _joined(private: Path, path: str, fix: tuple[int, str], tests: tuple[int, str]) -> tuple[int, str]:
    """The mode and object of a source file that has its code from one patch, and its tests from the other."""
    if not ((inline := inline_tests_of(path)) and fix[0] and tests[0]):
        raise Refused("patches-overlap", f"Both its patch and its test_patch change {path}.")
    joined = inline.graft(*(git(private, "cat-file", "blob", object_id) for _, object_id in (fix, tests)))
    return fix[0], git(private, "hash-object", "-w", "--stdin", stdin=joined).decode().strip()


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


def _options(instance: Instance, given: ImportOptions, test_paths: list[str]) -> FreezeOptions:
    recipe = instance.replay or TaskRecipe()
    kept = recipe.model_dump(include=set(FreezeOptions.model_fields), exclude_defaults=True)
    own = {"prompt": printable(instance.problem_statement), "test_paths": test_paths, "jobs": 1}
    own["mend"] = given.mend
    return FreezeOptions.of(kept | given.given() | own)


def _preset(instance: Instance, paths: list[str]) -> Preset:
    recipe = instance.replay or TaskRecipe()
    test_files = recipe.test_files
    if (listed := [*instance.FAIL_TO_PASS, *instance.PASS_TO_PASS]) and test_files is None:
        test_files = listed_files(listed, paths)
    return Preset(instance.instance_id, recipe.bundled, test_files, published_prompt=True)


def _amend(task: Task, instance: Instance, origin: Path, clone_name: str) -> list[str]:
    """Notes on the listed tests that behave otherwise here.

    The task is rewritten to require just the instance's tests, and to name its real source.
    """
    spec, listed = task.spec, (instance.FAIL_TO_PASS, instance.PASS_TO_PASS)
    try:
        chosen = select(task.required(), task_node_ids(task), *listed, described_tests(task))
    except Refused as refusal:
        raise Refused(refusal.code, "\n".join([refusal.message, *spec.notes])) from None
    (task.path / names.TEST_IDS).write_bytes(dump_json(chosen.required))
    spec.files[names.TEST_IDS] = file_sha256(task.path / names.TEST_IDS)
    spec.title = title_of(task.prompt())
    spec.source = TaskSource(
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
    notes = (printable(f"{what}: {len(ids):,}, such as {ids[0]}") for what, ids in changes.items() if ids)
    return [*(note for note in spec.notes if note.startswith(LEFT_OUT)), *notes]
