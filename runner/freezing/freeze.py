"""Freezes one commit into a task: its parent's tree, its fix, its tests, and the ids that must pass.

`_make_task` lists the steps. Each returns what it learned, and `write_task` puts the task together.

Four things are tried again, each in one place. `freeze` takes data that seemed to belong to the tests for the fix.
`_make_in_some_package` tries the other packages that hold changed tests. `find_environment` tries other set-ups.
`choose_tests` tries other test commands in one environment.
"""

import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path

from anyio.to_thread import run_sync

from runner.evidence.journal import scratch_journal
from runner.fairness.check import (
    Running,
    budget_for,
    check_prompt,
    own_prompt,
    record_review,
    review_message,
    review_task,
)
from runner.fairness.failures import failures_among
from runner.fairness.whole_suite import check_whole_suite
from runner.formats.review import Fairness
from runner.formats.task_options import FreezeOptions
from runner.freezing.classify.protection import default_scope
from runner.freezing.commit import FixCommit, archive_base, given_prompt, read_commit
from runner.freezing.context import NO_PRESET, FreezeContext, Preset
from runner.freezing.environment import find_environment
from runner.freezing.leak_scan import searching, settle_leaks
from runner.freezing.refusals import FixNotShown, ReferenceFails
from runner.freezing.validate.reference import needed_part, prove_imports
from runner.freezing.validate.repeats import find_required_tests
from runner.freezing.write import Learned, scope_in, write_task
from runner.freezing.writing import apply_writer, pin_writer
from runner.git.history import open_history
from runner.host.files import new_folder, require_new
from runner.host.waiting import Progress, in_thread, no_progress
from runner.quality.check_freezing import add_checks
from runner.tasks.environment import ensure_environment
from runner.tasks.folder import Task, read_task


async def freeze(
    repository: Path,
    revision: str,
    out: Path,
    options: FreezeOptions,
    progress: Progress = no_progress,
    preset: Preset = NO_PRESET,
) -> Task:
    """Write the task to `out`, whole or not at all. Raises Refused if the commit cannot become one."""
    require_new(out)
    async with in_thread(open_history(repository)) as history:
        if not (options.subdir or options.setup or options.test):
            options = options.to(FreezeOptions, subdir=history.folder_of(repository))
        commit = await run_sync(read_commit, history, revision, options)
        try:
            await _make_in_some_package(commit, out, options, preset, progress)
        except FixNotShown:
            if not (data := commit.split.data_files):
                raise
            progress(f"Trying again with {', '.join(data[:3])} as part of the fix")
            commit = await run_sync(read_commit, history, revision, options, data)
            await _make_in_some_package(commit, out, options, preset, progress)
    return read_task(out)


async def _make_in_some_package(
    commit: FixCommit, out: Path, options: FreezeOptions, preset: Preset, progress: Progress
) -> None:
    refusals = []
    for commands in (commit.commands, *commit.elsewhere):
        try:
            return await _make_task(
                dataclasses.replace(commit, commands=commands), out, options, preset, progress
            )
        except (FixNotShown, ReferenceFails) as refusal:
            refusals.append(refusal)
    raise refusals[0]


async def _make_task(
    commit: FixCommit, out: Path, options: FreezeOptions, preset: Preset, progress: Progress
) -> None:
    writer = await pin_writer(options)
    if commit.commands.detected:
        progress(str(commit.commands))
    async with in_thread(scratch_journal()) as journal, in_thread(new_folder(out)) as folder:
        journal.remove_later([folder])
        context = FreezeContext(options, preset, progress, journal.work, folder)

        base = await archive_base(context, commit)
        scope = await run_sync(
            default_scope, options, commit.commands, base.files, commit.split, commit.project
        )
        provision = await find_environment(context, commit, base, scope)
        async with provision.open_suite(context, commit.hidden, scope_in(provision, scope)) as suite:
            fix = await needed_part(context, suite, commit.fix, provision.runs)
            await prove_imports(suite, fix)
            async with searching(context, suite, fix) as copies:
                required, planting = await find_required_tests(context, suite, fix, provision.runs)
            leaks = await settle_leaks(context, suite, fix, required, copies)
        task = await write_task(
            context, commit, Learned(base, scope, provision, fix, required, planting, leaks)
        )
        failures = failures_among(provision.runs.observed.messages, required.fail_to_pass)
        await review_frozen(task, options, provision.runs.observed.since, progress, failures, context.work)
        if writer:
            running = Running(provision.config.environment, budget_for(options.review_seconds, 0))
            await apply_writer(task, writer, running, options, progress)
        else:
            await run_sync(check_prompt, task, options.accept_leak or preset.published_prompt)
        if not preset.published_prompt:  # A published instance is judged by its own list of tests.
            await check_whole_suite(task, provision.config.environment, progress)
            await add_checks(task, options, progress)


async def review_frozen(
    task: Task,
    options: FreezeOptions,
    started: float,
    progress: Progress,
    failures: Mapping[str, str] | None = None,
    work: Path | None = None,
) -> None:
    """Review a task that is not yet in its place. `started` is when its tests first ran."""
    if not options.review:
        return
    progress("Reviewing the task")
    task.spec.review = Fairness(failures=dict(failures or {}))
    budget = budget_for(options.review_seconds, time.time() - started)
    running, prompt = Running(await ensure_environment(task, progress), budget, work=work), own_prompt(task)
    if options.mend and not given_prompt(task.spec.source.commit or "", options):
        prompt, review = await review_message(task, running)
    else:
        review = await review_task(task, prompt, running, mend=options.mend)
    await run_sync(record_review, task, prompt, review)
