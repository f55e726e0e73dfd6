"""Freezes one commit into a task: its parent's tree, its fix, its tests, and the ids that must pass."""

import dataclasses
import datetime
import functools
import os
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems.project import Project
from runner.errors import Refused
from runner.evidence.journal import scratch_journal
from runner.formats import task as names
from runner.formats.loading import dump_json, dump_toml, printable
from runner.formats.mining import SHALLOW
from runner.formats.prompts import cleaned, prompt_for, title_of
from runner.formats.task import Leaks, RequiredTests, Source, TaskSpec, Tree
from runner.formats.task_options import FreezeOptions
from runner.freezing.options import NO_PRESET, Commands, Preset, choose_commands
from runner.freezing.prepare import ensure_environment
from runner.freezing.protection import default_scope, make_exceptions
from runner.freezing.provision import Provisioner
from runner.freezing.split import Split, split_changes, split_paths
from runner.freezing.suite import Suite, errors_in
from runner.freezing.trial import Trial
from runner.freezing.type_tests import type_settings
from runner.freezing.validate import Validator
from runner.git.history import Commit, History, Listing, open_history
from runner.git.plumbing import SUBMODULE, Changes, tree_id
from runner.host.digests import file_sha256
from runner.host.files import new_folder, require_new
from runner.host.programs import default_jobs
from runner.host.waiting import Progress, in_thread, no_progress
from runner.leaks.exposure import answers_in, find_leaks
from runner.leaks.masking import describe_leak, mask_leaks, record_leaks
from runner.leaks.scan import QUOTED_FIX, quoted_in
from runner.review.reviewing import Running, budget_for, own_prompt, record_review, review_task
from runner.sandbox.grants import shipped_profile
from runner.sandbox.probes.canaries import SHIPPED_SECRET
from runner.scoring.scope import ScopeRules, literal_pattern
from runner.tasks.folder import Task, read_task
from runner.workspaces.bases import Base, open_base
from runner.workspaces.workspace import WorkspaceConfig, open_workspace

LEFT_OUT = "The base leaves out files that the clone lacks"


@dataclass(frozen=True)
class _CommitFacts:
    """What the history says about one commit."""

    commit: Commit
    parent: Commit
    base_listing: Listing
    fix: Changes
    hidden: Changes
    commands: Commands
    prompt: str
    project: Project
    split: Split
    absent: list[str]
    """Files that the clone lacks, and that the listing leaves out."""


class _DataMayBeTheFix(Refused):
    """No test shows the fix while some data is taken for part of the tests."""

    def __init__(self, refusal: Refused, paths: list[str]) -> None:
        super().__init__(refusal.code, refusal.message)
        self.paths = paths


async def freeze(
    repository: Path,
    revision: str,
    out: Path,
    options: FreezeOptions,
    progress: Progress = no_progress,
    preset: Preset = NO_PRESET,
) -> Task:
    """Write the task to `out`, whole or not at all."""
    require_new(out)
    try:
        return await _freeze(repository, revision, out, options, progress, preset)
    except _DataMayBeTheFix as doubt:
        progress(f"Trying again with {', '.join(doubt.paths[:3])} as part of the fix")
        patterns = [*(f"!{literal_pattern(path)}" for path in doubt.paths), *options.test_paths]
        return await _freeze(
            repository, revision, out, options.to(FreezeOptions, test_paths=patterns), progress, preset
        )


async def _freeze(
    repository: Path, revision: str, out: Path, options: FreezeOptions, progress: Progress, preset: Preset
) -> Task:
    started = time.monotonic()
    async with in_thread(scratch_journal()) as journal, in_thread(open_history(repository)) as history:
        if not (options.subdir or options.setup or options.test):
            options = options.to(FreezeOptions, subdir=history.folder_of(repository))
        facts = await run_sync(_read, history, revision, options)
        if facts.commands.detected:
            progress(str(facts.commands))
        async with in_thread(new_folder(out)) as folder:
            journal.remove_later([folder])
            try:
                await _fill(folder, history, facts, options, journal.work, progress, preset)
            except Refused as refusal:
                if refusal.code == "no-fail-to-pass" and facts.split.doubtful:
                    raise _DataMayBeTheFix(refusal, facts.split.doubtful) from None
                if refusal.code not in ("setup-failed", "reference-fails"):
                    raise
                advice = f"{facts.commands}\nOverride these with --setup and --test."
                lacking = (_absent_note(facts), _submodule_note(facts))
                lines = (refusal.message, *lacking, advice * bool(facts.commands.detected))
                raise Refused(refusal.code, "\n".join(filter(None, lines))) from None
            await review_frozen(read_task(folder), options, started, progress)
    return read_task(out)


async def review_frozen(task: Task, options: FreezeOptions, started: float, progress: Progress) -> None:
    """Review a task that is not yet in its place. Freezing it `started` then, on the monotonic clock."""
    if options.review:
        progress("Reviewing the task")
        budget = budget_for(options.review_seconds, time.monotonic() - started)
        running, prompt = Running(await ensure_environment(task, progress), budget), own_prompt(task)
        await run_sync(
            record_review, task, prompt, await review_task(task, prompt, running, mend=options.mend)
        )


def _read(history: History, revision: str, options: FreezeOptions) -> _CommitFacts:
    commit = history.commit(revision)
    if options.base is None and not commit.parents:
        raise Refused(
            "root-commit",
            f"{commit.id[:12]} has no parent here, so there is no base to start from."
            + f" {SHALLOW}" * history.is_shallow,
        )
    parent = history.commit(options.base or commit.parents[0])
    changes = history.changes(before := history.listing(parent.id), after := history.listing(commit.id))
    absent = [path for path in history.absent_files(parent.id, before) if path not in changes]
    for path in absent:
        del before[path], after[path]
    listing = {path: id for path, (mode, id) in after.items() if mode != SUBMODULE}
    project = Project(
        listing,
        functools.cache(lambda path: history.read(listing[path])),
        history.nearest_tag(parent.id),
        options.as_of
        or datetime.datetime.fromisoformat(commit.date).astimezone(datetime.UTC).date().isoformat(),
        {"python": options.python} if options.python else {},
    )
    removed = {path: before[path][1] for path in changes if path not in listing}
    both = Project(
        {*listing, *removed},
        lambda path: history.read(removed[path]) if path in removed else project.read(path),
    )
    split = split_paths(list(changes), options, both)
    fixed, hidden = split_changes(
        changes, split, lambda path: history.read(before[path][1]) if path in before else b""
    )
    tests, fix = list(hidden), list(fixed)
    commands = dataclasses.replace(choose_commands(options, project, tests, fix), doctests=split.doctests)
    # A merge's own message seldom says what was done.
    merged = history.messages(parent.id, commit.id) if len(commit.parents) > 1 else []
    prompt = (
        options.prompt or prompt_for(commit.id, options.prompts) or cleaned([commit.message, *merged])
    ).strip()
    if not prompt:
        raise Refused("no-prompt", f"{commit.id[:12]} has no message. Give a prompt with --prompt.")
    return _CommitFacts(commit, parent, before, fixed, hidden, commands, prompt, project, split, absent)


async def _fill(
    folder: Path,
    history: History,
    facts: _CommitFacts,
    options: FreezeOptions,
    work: Path,
    progress: Progress,
    preset: Preset,
) -> None:
    commands, commit = facts.commands, facts.commit
    progress("Archiving the base tree")
    tree, base = await run_sync(_archive, history, facts.base_listing, folder / names.BASE)
    if commands.subdir and f"{commands.subdir}/" not in base.folders:
        raise Refused("no-project", f"The base tree has no folder {commands.subdir}.")
    scope = await run_sync(default_scope, options, commands, base, facts.split, facts.project)
    secrets = [history.root, folder]
    started, cores = time.time(), options.jobs or default_jobs()
    provisioner = Provisioner(
        options, commands, facts.project, base, tree.id, secrets, work, progress, cores, preset
    )
    best = await provisioner.best(facts.fix, facts.hidden, ScopeRules(scope, base))
    config, setup_overlay, tests = best.config, best.overlay, best.tests
    scope.protect += [pattern for pattern in type_settings(tests) if pattern not in scope.protect]
    scope.import_roots = list(config.import_roots)
    scope.reserved_modules = config.environment.manifest.modules
    rules = ScopeRules(scope, base)
    async with in_thread(open_workspace(config, shipped_profile("verify"), work / "verify")) as workspace:
        validator = Validator(
            Suite(workspace, tests, facts.hidden, work, best.left_out), best.trial, progress, cores
        )
        fix = await validator.needed_part(facts.fix, rules)
        required = await validator.required_tests(fix, options.repeat, rules, started)
        leaks = await _leaks(config, validator, fix, required, facts.prompt, options, preset)
    await run_sync(make_exceptions, scope, base, fix, facts.fix | facts.hidden, options.protect)
    patcher = base.patcher(work / "git")
    files = {
        names.PROMPT: f"{facts.prompt}\n".encode(),
        names.REFERENCE: await run_sync(patcher.diff, fix),
        names.HIDDEN_TESTS: await run_sync(patcher.diff, facts.hidden),
        names.TEST_IDS: dump_json(required),
        names.CANARY: f"{SHIPPED_SECRET}\n".encode(),
        **({names.SETUP: await run_sync(patcher.diff, setup_overlay)} if setup_overlay else {}),
    }
    spec = TaskSpec(
        name=preset.name or f"{history.name}-{commit.id[:8]}",
        title=title_of(cleaned([commit.message]) or facts.prompt),
        bundled=preset.bundled,
        subdir=commands.subdir,
        detected=commands.detected,
        notes=list(filter(None, (_absent_note(facts), _poor_note(best.trial), best.trial.advice))),
        source=Source(
            repository=history.name, commit=commit.id, base_commit=facts.parent.id, created_at=commit.date
        ),
        tree=tree,
        scope=scope,
        tests=tests,
        environment=config.environment.manifest.spec,
        leaks=leaks,
        files={},
    )
    await run_sync(_write, folder, spec, files, history.root)


def _absent_note(facts: _CommitFacts) -> str:
    if not facts.absent:
        return ""
    return printable(f"{LEFT_OUT}: {', '.join(facts.absent)}.")


def _submodule_note(facts: _CommitFacts) -> str:
    empty = [path for path, (mode, _) in facts.base_listing.items() if mode == SUBMODULE]
    if not empty:
        return ""
    return printable(
        f"The clone lacks the submodules at {', '.join(empty)}. Run: git submodule update --init --recursive"
    )


def _poor_note(trial: Trial) -> str:
    if not trial.poor:
        return ""
    return printable(
        f"The environment is poor: {trial.failed:,} tests fail with the fix too, and {len(trial.after.passed):,} pass. "
        f"--setup, --python or --as-of may mend it.\n{errors_in(trial.output)}"
    )


def _archive(history: History, listing: Listing, path: Path) -> tuple[Tree, Base]:
    history.archive(listing, path)
    tree = Tree(
        id=tree_id(listing),
        submodules={name: id for name, (mode, id) in listing.items() if mode == SUBMODULE},
    )
    return tree, open_base(path, file_sha256(path), tree.id, tree.submodules)


async def _leaks(
    config: WorkspaceConfig,
    validator: Validator,
    fix: Changes,
    required: RequiredTests,
    prompt: str,
    options: FreezeOptions,
    preset: Preset,
) -> Leaks:
    validator.progress("Searching for copies of the fix")
    answers = await run_sync(answers_in, fix, config.base)
    of_tests = await run_sync(answers_in, validator.suite.hidden, config.base)
    found = await run_sync(find_leaks, config, answers + of_tests)
    masks, left = await mask_leaks(config, found, partial(validator.works_without, fix, required))
    lines = [describe_leak(config, leak) for leak in left]
    lines += config.environment.manifest.foretold
    accept = options.accept_leak or (preset.published_prompt and not lines)
    if quoted_in(prompt, answers):
        lines.append(QUOTED_FIX)
    return record_leaks(config, masks, lines, accept)


def _write(folder: Path, spec: TaskSpec, files: dict[str, bytes], source: Path) -> None:
    (folder / "private").mkdir(mode=0o700)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    spec.files = {name: file_sha256(folder / name) for name in (names.BASE, *files)}
    (folder / names.ORIGIN).write_bytes(os.fsencode(source) + b"\n")
    (folder / names.TASK_FILE).write_bytes(dump_toml(spec))
