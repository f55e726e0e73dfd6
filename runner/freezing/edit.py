"""Makes a new task from a frozen one, with another prompt, title or review, or other checks."""

import shutil
from pathlib import Path

from anyio.to_thread import run_sync

from runner.errors import BadInput
from runner.fairness.check import Running, accepted_leaks, budget_for, own_prompt, record_review, review_task
from runner.fairness.concerns import dismiss
from runner.formats import task as names
from runner.formats.loading import printable
from runner.formats.task_options import EditOptions
from runner.freezing.writing import apply_writer, pin_writer
from runner.host.files import new_folder, require_new
from runner.host.waiting import Progress, in_thread, no_progress
from runner.quality.check_freezing import add_checks
from runner.tasks.environment import ensure_environment
from runner.tasks.folder import Task, read_task


async def edit(task: Task, out: Path, options: EditOptions, progress: Progress = no_progress) -> Task:
    """Write the new task to `out`, whole or not at all. Tests run only for a review or a writer."""
    require_new(out)
    if out.is_relative_to(task.path):
        raise BadInput(f"The output {out} lies inside the task. Name a folder outside it.")
    await run_sync(task.require_intact)
    spec, earlier = task.spec.model_copy(deep=True), task.spec.review
    prompt = printable(options.prompt.strip()) if options.prompt else own_prompt(task)
    if changed := prompt != own_prompt(task):
        # With a writer, this prompt is checked only if it stays.
        accept = options.accept_leak or bool(options.writer)
        spec.leaks.accepted = await run_sync(lambda: accepted_leaks(task, prompt, accept=accept))
    writer, running = await pin_writer(options), None
    if options.review or writer:
        environment = await ensure_environment(task, progress)
        running = Running(environment, budget_for(options.review_seconds, 0))
    progress("Reviewing the task")
    # A new title or a dismissal alone leaves the prompt, and with it the digest, as it is.
    is_anew = bool(changed or options.prompt or options.review)
    if earlier and options.mend and not is_anew:
        review = earlier
    else:
        review = await review_task(
            task, prompt, running if options.review else None, mend=options.mend and is_anew
        )
    if absent := [code for code in options.dismiss if all(each.code != code for each in review.concerns)]:
        raise BadInput(f"The task has no concern {absent[0]} to dismiss.")
    review = dismiss(review, options.dismiss, printable((options.reason or "").strip()))
    if options.prompt:
        review.rewritten_by = review.writing = None
    spec.title = printable(options.title.strip()) if options.title else spec.title
    async with in_thread(new_folder(out)) as folder:
        await run_sync(_copy, task, folder)
        await run_sync(record_review, Task(folder, spec), prompt, review)
        if writer and running:
            await apply_writer(read_task(folder), writer, running, options, progress)
        await add_checks(read_task(folder), options, progress)
    return read_task(out)


def _copy(task: Task, folder: Path) -> None:
    (folder / "private").mkdir(mode=0o700)
    for name in (*task.spec.files, names.ORIGIN):
        if (task.path / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(task.path / name, folder / name)
