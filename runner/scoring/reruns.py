"""Decides whether a failure is the patch's, from runs of the failed tests with the patch and with the reference fix.

A rerun can turn a rejection into a stop, and never into an acceptance: a test that fails by chance looks just like
a patch that works by chance.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

Side = Literal["patch", "reference"]
Rerun = Callable[[Side, frozenset[str]], Awaitable[Collection[str]]]
"""Runs at least these tests, and gives those that did not pass."""

MAX_RERUNS = 7
_IN_A_ROW = 2
"""Failed reruns that settle it, while neither side has shown that the test can go both ways."""
_IN_ALL = 3
"""Failed reruns that settle it for a test which the patch has also passed, and the reference has never failed."""


@dataclass
class Findings:
    """What became of each test that failed in the first run."""

    confirmed: set[str] = field(default_factory=set)
    """The patch fails it, and the reference does not. Once there is one, the others are not looked into."""
    broken: set[str] = field(default_factory=set)
    """The reference never passed it either."""
    flaky: set[str] = field(default_factory=set)
    """It both passed and failed on the same code."""
    shaky: frozenset[str] = frozenset()
    """The reference failed it at least once."""


async def examine(
    failed: Collection[str], rerun: Rerun, *, thorough: bool = True, excusable: bool = False
) -> Findings:
    """Unless it is `thorough`, only the reference is asked.

    Tests that are `excusable` are not required, so one failure of the reference clears the patch of each.
    """
    findings, suspects = Findings(), frozenset(failed)
    findings.shaky = broken = suspects.intersection(await rerun("reference", suspects))
    if (
        broken == suspects and not excusable
    ):  # A wrong patch must not gain a stop by the reference's bad luck.
        broken = broken.intersection(await rerun("reference", broken))
    findings.broken, findings.flaky, suspects = set(broken), set(findings.shaky - broken), suspects - broken
    if not thorough:
        findings.confirmed = set(suspects)
        return findings
    failures: Counter[str] = Counter()
    for number in range(1, MAX_RERUNS + 1):
        if doubtful := suspects.intersection(findings.flaky) - findings.shaky:
            findings.shaky |= doubtful.intersection(await rerun("reference", doubtful))
            suspects -= findings.shaky if excusable else frozenset()
        if not suspects:
            break
        again = suspects.intersection(await rerun("patch", suspects))
        failures.update(again)
        findings.flaky |= suspects - again
        needed = {
            test: MAX_RERUNS if test in findings.shaky else _IN_ALL if test in findings.flaky else _IN_A_ROW
            for test in suspects
        }
        findings.confirmed = {test for test in suspects if failures[test] >= needed[test]}
        if findings.confirmed:
            break
        suspects = frozenset(
            test for test in suspects if failures[test] + MAX_RERUNS - number >= needed[test]
        )
    return findings
