"""Runs failed tests again, as few as will do, to learn whose fault they are. `flaky.py` has the rule."""

import dataclasses
import functools
from collections.abc import Callable, Collection

from anyio.to_thread import run_sync

from runner.scoring.flaky import Blame, Side, find_blame
from runner.scoring.gates import EXIT_STATUS, TAMPERING
from runner.scoring.parts import Part
from runner.scoring.patched_suite import WHOLE, PatchedSuite
from runner.scoring.selection import MAX_CHOSEN
from runner.scoring.suites import SuiteRun


async def blame_for_missed(
    suite: PatchedSuite,
    tests: set[str],
    *,
    plant: bool = False,
    rejected: bool = False,
    optional: bool = False,
) -> Blame:
    """The blame for tests that should have passed. The flags are those of `find_blame`."""
    rejected = rejected or TAMPERING in tests  # Tampering is never chance.
    return await _blame(suite, tests, lambda side, run: suite.missed(run), plant, rejected, optional)


async def blame_for_extra(
    suite: PatchedSuite, tests: set[str], *, plant: bool = False, rejected: bool = False
) -> Blame:
    """The blame for failures outside the required tests."""

    def failures(side: Side, run: SuiteRun) -> set[str]:
        found = suite.extra_failures(run)
        # Such ids can differ in each run. Where the reference has any others, it is taken to share these.
        if side == "reference" and found - tests - {EXIT_STATUS}:
            return tests
        return found

    return await _blame(suite, tests, failures, plant, rejected, optional=True)


async def _blame(
    suite: PatchedSuite,
    suspects: set[str],
    failures: Callable[[Side, SuiteRun], set[str]],
    plant: bool,
    rejected: bool,
    optional: bool,
) -> Blame:
    """The blame from runs of the suspects alone. A test may need others before it, so the whole suite settles doubt."""

    async def run_whole(side: Side, wanted: frozenset[str]) -> set[str]:
        return failures(side, await suite.run_again(side, WHOLE, plant=plant))

    async def run_part(part: Part, side: Side, wanted: frozenset[str]) -> set[str]:
        return failures(
            side, await suite.run_again(side, dataclasses.replace(part, tests=wanted), plant=False)
        )

    find = functools.partial(find_blame, suspects, rejected=rejected, optional=optional)
    part = await run_sync(_part_holding, suite, suspects)
    if part is None:
        return await find(run_whole)
    blame = await find(functools.partial(run_part, part))
    if blame.caused:
        return blame
    if blame.shared or (blame.flaky and suspects & await run_whole("patch", frozenset(suspects))):
        return await find(run_whole)
    return blame


def _part_holding(suite: PatchedSuite, tests: Collection[str]) -> Part | None:
    if len(tests) > MAX_CHOSEN or len(tests) >= len(suite.required):
        return None
    if TAMPERING in tests or EXIT_STATUS in tests:
        return None
    return suite.files.holding(tests)
