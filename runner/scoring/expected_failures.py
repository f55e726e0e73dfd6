"""An expected failure has not passed. These are the cases in which only a run of the reference fix can tell."""

from anyio.to_thread import run_sync

from runner.scoring.patched_suite import PatchedSuite
from runner.scoring.suites import SuiteRun
from runner.scoring.tap import EXPECTED_FAILURE
from runner.scoring.tree_rewrites import runner_of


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


async def passed_by_failing(suite: PatchedSuite, run: SuiteRun) -> set[str]:
    """The required tests that are expected to fail with the patch, and are plain tests with the reference fix.

    To expect a panic is a true test in itself. But a macro of the patch's can add that mark to any test that uses it.
    """
    suspects, runner = run.report.should_fail.intersection(suite.required), suite.files.runner
    if not (suspects and runner):
        return set()
    declared = await run_sync(runner.declared_to_fail, suite.files.tree)
    unexplained = {test for test in suspects if test.rpartition("::")[2] not in declared}
    if not unexplained:
        return set()
    witness = await suite.run("reference", f"{suite.name}-panics-witness")
    return (unexplained & witness.passed) - witness.report.should_fail


def _skipped(run: SuiteRun) -> set[str]:
    return {test for test, outcome in run.report.outcomes.items() if outcome == "skipped"}
