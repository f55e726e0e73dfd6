"""The step of freezing that finds copies of the fix, and masks those that the tests can do without."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from runner.errors import ungrouped
from runner.formats.task import Leaks, RequiredTests
from runner.freezing.context import FreezeContext
from runner.freezing.validate.suite import Suite, open_suite
from runner.git.plumbing import Changes
from runner.leaks.exposure import answers_in, find_leaks
from runner.leaks.masking import describe_leak, mask_leaks, record_leaks
from runner.leaks.scan import Leak


@contextlib.asynccontextmanager
async def searching(context: FreezeContext, suite: Suite, fix: Changes) -> AsyncIterator[list[Leak]]:
    """Search for copies of the fix and its tests while the block waits for tests. The list is filled by its end."""
    config, found = suite.workspace.config, list[Leak]()

    def search() -> None:
        found.extend(find_leaks(config, answers_in(fix, config.base) + answers_in(suite.hidden, config.base)))

    with ungrouped():
        async with anyio.create_task_group() as group:
            group.start_soon(run_sync, search)
            yield found
            context.progress("Searching for copies of the fix")


async def settle_leaks(
    context: FreezeContext, suite: Suite, fix: Changes, required: RequiredTests, found: Sequence[Leak]
) -> Leaks:
    """The copies that are masked, and those that the user accepted. Raises Refused if any other is left."""
    config = suite.workspace.config
    masks, left = await mask_leaks(config, found, partial(_passes_without, context, suite, fix, required))
    lines = [describe_leak(config, leak) for leak in left]
    lines += config.environment.manifest.foretold
    return record_leaks(config, masks, lines, context.options.accept_leak)


async def _passes_without(
    context: FreezeContext, suite: Suite, fix: Changes, required: RequiredTests, paths: list[Path]
) -> bool:
    """Whether the required tests pass with some paths hidden."""
    context.progress("Trying the tests with a copy of the fix hidden")
    config = suite.workspace.config
    config = dataclasses.replace(config, secrets=[*config.secrets, *paths])
    wanted = [(required.fail_to_pass + required.pass_to_pass, suite.hidden), (required.visible, {})]
    async with open_suite(config, suite.tests, suite.hidden, suite.scope, suite.logs / "masked") as masked:
        for ids, tests in wanted:
            missing = set(ids)
            for _ in range(2):  # On a busy machine a test can time out, which is not the mask's doing.
                if missing:
                    missing -= (await masked.run(fix, tests)).passed
            if missing:
                return False
    return True
