"""The commands that make tasks."""

from typing import Annotated

import anyio

from runner.cli.frame import FAULT, OK
from runner.cli.options import Jobs, Json, NewFolder, TaskArgument, argument, flag, option
from runner.cli.task_flags import CommitFlags, Commits, Mend, Repository, Revisions
from runner.cli.views.mining import mining_progress, show_mined
from runner.cli.views.output import print_json, print_progress, print_result, working
from runner.cli.views.tasks import show_task
from runner.formats.loading import read_text, user_path
from runner.freezing.bundled import open_task
from runner.freezing.edit import REVIEW_SECONDS, EditOptions, edit
from runner.freezing.freeze import freeze
from runner.freezing.mine import mine
from runner.freezing.prepare import prepare
from runner.freezing.settings import mining_options
from runner.host.programs import default_jobs
from runner.providers import PROVIDERS


async def freeze_command(
    repository: Repository,
    commit: Annotated[str, argument("COMMIT", "The fix, with its tests.")],
    out: Annotated[str, option("TASK", "The new folder to write.")],
    base: Annotated[str | None, option("COMMIT", "[default: the first parent]")] = None,
    prompt: Annotated[str | None, option("FILE", "[default: the commit message]")] = None,
    jobs: Jobs = None,
    *,
    flags: CommitFlags,
    as_json: Json = False,
) -> None:
    own = {"base": base, "prompt": read_text(user_path(prompt)) if prompt else None}
    options, _ = mining_options(user_path(repository), flags.given() | own, print_progress)
    with working() as progress:
        task = await freeze(
            user_path(repository), commit, user_path(out), options, progress, jobs or default_jobs()
        )
    show_task(task, as_json)


async def mine_command(
    repository: Repository,
    out: Annotated[str, option("DIR", "A new folder, or an earlier one to resume.")],
    limit: Annotated[int | None, option("N", "Stop at N tasks.", min=1)] = None,
    revision: Revisions = None,
    commit: Commits = None,
    retry: Annotated[bool, flag("Try refused commits again.", "--retry")] = False,
    jobs: Jobs = None,
    *,
    flags: CommitFlags,
    as_json: Json = False,
) -> None:
    chosen = {"revisions": revision or None, "commits": commit or None, "limit": limit, "retry": retry}
    options, selection = mining_options(user_path(repository), flags.given() | chosen, print_progress)
    folder = user_path(out)
    try:
        with mining_progress() as (observer, on_step):
            mined = await mine(
                user_path(repository),
                folder,
                options,
                selection,
                jobs=jobs,
                observer=observer,
                on_step=on_step,
            )
    except anyio.get_cancelled_exc_class():
        print_progress("The tasks so far are kept. Run the same command to go on.")
        raise
    show_mined(mined, folder, as_json)


async def edit_command(
    task: TaskArgument,
    out: Annotated[str, option("NEW", "The new folder to write.")],
    prompt: Annotated[str | None, option("FILE", "The new prompt.")] = None,
    title: Annotated[str | None, option("TEXT", "What reports call the task.")] = None,
    dismiss: Annotated[list[str] | None, option("CODE", "A concern that does not hold.")] = None,
    reason: Annotated[str | None, option("TEXT", "Why it does not.")] = None,
    rewrite: Annotated[bool, flag("Have --model restate the prompt as a bug report.", "--rewrite")] = False,
    model: Annotated[str | None, option("NAME", "For --rewrite.")] = None,
    model_url: Annotated[str | None, option("URL", "Its server's root. [default: local Ollama]")] = None,
    provider: Annotated[str | None, option("KIND", f"One of {', '.join(PROVIDERS)}.")] = None,
    api_key_env: Annotated[str | None, option("NAME", "The variable with a hosted key.")] = None,
    review: Annotated[bool, flag("Run the review's tests again.", "--review")] = False,
    review_seconds: Annotated[
        int | None, option("N", f"For those. [default: {REVIEW_SECONDS}]", min=0)
    ] = None,
    mend: Mend = True,
    accept_leak: Annotated[bool, flag("Take a prompt that spells out the fix.", "--accept-leak")] = False,
    as_json: Json = False,
) -> None:
    options = EditOptions(
        prompt=None if prompt is None else read_text(user_path(prompt)),
        title=title,
        dismiss=dismiss or (),
        reason=reason,
        rewrite=rewrite,
        model=model,
        model_url=model_url,
        provider=provider,
        api_key_env=api_key_env,
        review=review,
        review_seconds=review_seconds,
        mend=mend,
        accept_leak=accept_leak,
    )
    with working() as progress:
        new = await edit(await open_task(task), user_path(out), options, progress)
    show_task(new, as_json)


async def prepare_command(
    task: TaskArgument,
    out: NewFolder,
    as_json: Json = False,
) -> int:
    folder = user_path(out)
    with working() as progress:
        manifest = await prepare(await open_task(task), folder, progress)
    if as_json:
        print_json(manifest)
    else:
        print_result(
            f"The fixture of {manifest.task}, with tree {manifest.tree}, is in {folder / manifest.repository}"
        )
    for leak in manifest.unmasked_leaks:
        print_progress(f"On this machine {leak}. Remove it, or freeze the task again here.", "red")
    return FAULT if manifest.unmasked_leaks else OK
