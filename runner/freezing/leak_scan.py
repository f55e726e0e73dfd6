"""The step of freezing that finds copies of the fix, and masks those that the tests can do without."""

import dataclasses
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from runner.formats.task import Leaks, RequiredTests
from runner.freezing.context import FreezeContext
from runner.freezing.validate.suite import Suite, open_suite
from runner.git.plumbing import Changes
from runner.leaks.exposure import answers_in, find_leaks
from runner.leaks.masking import describe_leak, mask_leaks, record_leaks


async def scan_leaks(context: FreezeContext, suite: Suite, fix: Changes, required: RequiredTests) -> Leaks:
    """The copies that are masked, and those that the user accepted. Raises Refused if any other is left."""
    context.progress("Searching for copies of the fix")
    config = suite.workspace.config
    answers = await run_sync(answers_in, fix, config.base)
    of_tests = await run_sync(answers_in, suite.hidden, config.base)
    found = await run_sync(find_leaks, config, answers + of_tests)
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
