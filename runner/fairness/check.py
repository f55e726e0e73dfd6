"""Reviews a task that is still being written, and records the result in it."""

import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from runner.errors import Refused
from runner.evidence.journal import scratch_journal
from runner.fairness.changes import TaskCode
from runner.fairness.concerns import MAX_LISTED, decide, weaknesses
from runner.fairness.message import without_fix
from runner.fairness.mutants import mutants_of
from runner.fairness.names import needed_names
from runner.fairness.needs import Need
from runner.fairness.parts import unmentioned_parts
from runner.fairness.texts import needed_texts
from runner.fairness.trials import Budget, MutationFindings, MutationRunner
from runner.formats import task as names
from runner.formats.environment import Environment
from runner.formats.loading import dump_toml, printable
from runner.formats.review import NO_TEST_RUN, Concern, Fairness
from runner.formats.text import counted, listed
from runner.host.digests import file_sha256
from runner.host.files import write_atomic
from runner.host.waiting import in_thread
from runner.leaks.exposure import answers_in
from runner.leaks.scan import QUOTED_FIX, quoted_in
from runner.sandbox.grants import shipped_profile
from runner.tasks.folder import Task
from runner.workspaces.bases import project_of
from runner.workspaces.workspace import open_workspace

_SHARE = 1 / 3
"""Of the time that freezing took, installing aside."""
_LEAST_SECONDS = 3
_LEAST_TRIALS = 3


@dataclass(frozen=True)
class Running:
    """What a review needs in order to run tests."""

    environment: Environment
    budget: Budget
    only_new: bool = False
    """Whether to make only the trials that a new prompt calls for, after a review that ran."""
    work: Path | None = None
    """The scratch folder in which freezing ran the tests, where the runner's cache is warm."""


def budget_for(given_seconds: float | None, freezing_seconds: float) -> Budget:
    """The time for a review's test runs, from now."""
    if given_seconds is not None:
        return Budget(time.monotonic() + given_seconds)
    return Budget(time.monotonic() + max(_LEAST_SECONDS, _SHARE * freezing_seconds), _LEAST_TRIALS)


def own_prompt(task: Task) -> str:
    """The prompt without what mending added."""
    return task.prompt().strip().removesuffix(task.spec.review.added if task.spec.review else "").strip()


async def review_task(task: Task, prompt: str, running: Running | None, *, mend: bool) -> Fairness:
    """The review of the task with this prompt. Without `running`, it rests on the trials that the task records."""
    started = time.monotonic()
    review = task.spec.review or Fairness(not_run=[NO_TEST_RUN])
    code = await run_sync(read_code, task)
    unstated = await run_sync(unstated_needs, code, prompt)
    if running:
        review = await _with_trials(review, task, prompt, code, unstated, running)
    review = await run_sync(lambda: decide(review, prompt, code, unstated, mend=mend))
    if running and not running.only_new:
        review.seconds = round(time.monotonic() - started, 1)
    return review


async def review_message(task: Task, running: Running) -> tuple[str, Fairness]:
    """The prompt of a task that has its commit's own words, less those that tell the fix, and its review."""
    prompt, cut = await run_sync(lambda: without_fix(own_prompt(task), read_code(task)))
    review = await review_task(task, prompt, running, mend=True)
    if cut:
        message = printable(f"These words tell how the fix works, and were left out: {' '.join(cut)}")
        review.concerns.append(Concern(code="prompt-gives-fix", message=message, mended=True))
    return prompt, review


async def failures_on_base(task: Task, running: Running) -> dict[str, str]:
    """What the fail-to-pass tests say without the fix, for a task that does not record it."""
    async with open_trials(task, await run_sync(read_code, task), running) as trials:
        return await trials.failures_on_base()


def quotes_fix(task: Task, prompt: str) -> bool:
    """Whether the leak scan finds most of the task's fix in a prompt."""
    base = task.base()
    with scratch_journal() as journal:
        fix = base.patcher(journal.work / "git").apply(task.reference_patch())
    return quoted_in(prompt, answers_in(fix, base))


def accepted_leaks(task: Task, prompt: str, *, accept: bool) -> list[str]:
    """The task's accepted leaks once it has this prompt. Refuses one that quotes the fix, unless accepted."""
    others = [leak for leak in task.spec.leaks.accepted if leak != QUOTED_FIX]
    if not quotes_fix(task, prompt):
        return others
    if not accept:
        raise Refused("leak", "The prompt spells out most of the fix. Give another, or pass --accept-leak.")
    return [*others, QUOTED_FIX]


def check_prompt(task: Task, accept: bool) -> None:
    """Refuse a task whose prompt quotes the fix even after mending, or record that this was accepted."""
    task.spec.leaks.accepted = accepted_leaks(task, own_prompt(task), accept=accept)
    write_atomic(task.path / names.TASK_FILE, dump_toml(task.spec))


def record_review(task: Task, prompt: str, review: Fairness) -> None:
    """Write the prompt, with what mending adds, and `task.toml`."""
    write_atomic(task.path / names.PROMPT, "\n\n".join(filter(None, [prompt, review.added])).encode() + b"\n")
    task.spec.files[names.PROMPT], task.spec.review = file_sha256(task.path / names.PROMPT), review
    write_atomic(task.path / names.TASK_FILE, dump_toml(task.spec))


def read_code(task: Task) -> TaskCode:
    base = task.base()
    key = task.answer_key()
    failures = task.spec.review.failures if task.spec.review else {}
    return TaskCode(
        project_of(base, {}), key.reference, key.hidden_tests, key.required.fail_to_pass, failures
    )


@contextlib.asynccontextmanager
async def open_trials(task: Task, code: TaskCode, running: Running) -> AsyncIterator[MutationRunner]:
    config = await run_sync(task.local_config, running.environment)
    async with (
        in_thread(scratch_journal()) as journal,
        in_thread(
            open_workspace(config, shipped_profile("verify"), (running.work or journal.work) / "verify")
        ) as workspace,
    ):
        log = journal.work / "tests"
        yield MutationRunner(workspace, task.spec.tests, task.required(), code, running.budget, log)


def unstated_needs(code: TaskCode, prompt: str) -> list[Need]:
    found = needed_names(code) + needed_texts(code)
    needs = [need for need in found if not need.stated_in(prompt)]
    return sorted(needs, key=lambda need: not need.is_free_choice)


async def _with_trials(
    earlier: Fairness,
    task: Task,
    prompt: str,
    code: TaskCode,
    needs: list[Need],
    running: Running,
) -> Fairness:
    mutants, unclear = await run_sync(mutants_of, code, prompt)
    parts, found = await run_sync(unmentioned_parts, code, prompt), MutationFindings()
    if running.only_new:
        tried = {each.value for each in earlier.trials}
        needs = [need for need in needs if need.value not in tried]
        parts, mutants = [part for part in parts if part.place not in tried], []
    if needs or mutants or parts:
        async with open_trials(task, code, running) as trials:
            found = await trials.run(needs, mutants, parts)
    if unclear:
        places = listed([hunk.place for hunk in unclear], MAX_LISTED)
        found.not_tried.append(f"Dropping {counted(len(unclear), 'hunk')} that may be refactoring: {places}.")
    if not code.sources:
        found.not_tried.append("Any change to the reference, which has no source file in a known language.")
    trials_by_key = {(each.code, each.value): each for each in (*earlier.trials, *found.trials)}
    # What an earlier review showed stays true when this one runs out of time.
    known = weaknesses(earlier)
    return earlier.model_copy(
        update={
            "trials": list(trials_by_key.values()),
            "concerns": earlier.concerns
            if known or not found.weakness
            else [*earlier.concerns, found.weakness],
            "not_run": earlier.not_run if running.only_new else list(map(printable, found.not_tried)),
        }
    )
