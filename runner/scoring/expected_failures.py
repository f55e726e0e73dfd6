"""An expected failure has not passed. These are the cases in which only a run of the reference fix can tell."""

from anyio.to_thread import run_sync

from runner.scoring.patched_suite import PatchedSuite
from runner.scoring.rewriting import runner_of
from runner.scoring.suites import SuiteRun
from runner.scoring.tap import EXPECTED_FAILURE


async def waive_expected_failures(suite: PatchedSuite, run: SuiteRun) -> None:
    """Stop requiring each test that is an expected failure with the reference fix too.

    A stored task can require one, since its runner reported it as passed when the task was frozen.
    """
    if not (suspects := _skipped(run).intersection(suite.waivable, suite.required)):
        return
    runner = await run_sync(runner_of, suite.files.tests, suite.bench.workspace.config.base)
    if not (runner and runner.rewrites):
        suspects = set(filter(EXPECTED_FAILURE.search, suspects))
    if suspects:
        shared = suspects & _skipped(await suite.run("reference", f"{suite.name}-skips-witness"))
        suite.required = [test for test in suite.required if test not in shared]


def _skipped(run: SuiteRun) -> set[str]:
    return {test for test, outcome in run.report.outcomes.items() if outcome == "skipped"}
