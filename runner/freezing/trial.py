"""The first runs in an environment: do the changed tests show the fix, and which tests should the task run?"""

import dataclasses
import posixpath
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

import anyio
from anyio.to_thread import run_sync

from runner.ecosystems import ecosystem_of
from runner.errors import Refused, ungrouped
from runner.formats.task import Tests
from runner.formats.task_options import FreezeOptions
from runner.formats.text import counted
from runner.freezing.choosing import changed_test_files, related_test_files
from runner.freezing.lanes import lanes_for, open_lane
from runner.freezing.options import Preset
from runner.freezing.required import Outcomes, clock_pattern, passed_in
from runner.freezing.suite import Suite, errors_in
from runner.git.plumbing import Changes
from runner.host.waiting import Progress
from runner.scoring.scope import ScopeRules
from runner.scoring.suites import SuiteRun

QUICK_SECONDS = 60
"""A suite that takes longer is narrowed to the tests that matter."""
_MAX_QUICK_FILES = 400
"""A suite with more test files is taken to be slow without being tried."""
_POOR_SHARE = 0.2
_SOCKET_CALL = r"\b(?:bind|listen|connect)"
_REFUSED = r"(?:EPERM|operation not permitted)"
_REFUSED_PORT = re.compile(rf"(?is){_SOCKET_CALL}.{{0,200}}{_REFUSED}|{_REFUSED}.{{0,200}}{_SOCKET_CALL}")
_NO_NETWORK = re.compile(
    r"Network is unreachable|Name or service not known|Temporary failure in name resolution|nodename nor servname"
    r"|\b(?:ENOTFOUND|EAI_AGAIN|ENETUNREACH)\b|dial tcp: lookup"
    r"|Connection refused|ECONNREFUSED|Is the server running|Can't connect to (?:local )?\w+ server"
)
_NETWORK_ADVICE = (
    "Some failing tests seem to need a server. As tests have no network, their command must start it."
)


@dataclass(frozen=True)
class Trial:
    after: SuiteRun
    """The task's tests with the fix."""
    output: str
    before: Outcomes | None = None
    """The same tests without the fix, if they have been run."""
    runnable: Sequence[str] = ()
    refusal: Refused | None = None
    advice: str = ""
    """What would let more of the tests pass."""

    @property
    def failed(self) -> int:
        return len(_failed(self.after))

    @property
    def poor(self) -> bool:
        return self.failed >= 3 and self.failed > _POOR_SHARE * (self.failed + len(self.after.passed))

    @property
    def needs_network(self) -> bool:
        return bool(self.failed and _NO_NETWORK.search(self.output))

    @property
    def merit(self) -> tuple[bool, int]:
        return self.refusal is None, len(self.after.passed)


async def try_tests(
    suite: Suite,
    fix: Changes,
    rules: ScopeRules,
    options: FreezeOptions,
    preset: Preset,
    progress: Progress,
    cores: int,
) -> Trial:
    """Run the changed tests with and without the fix. If they show it, choose the task's tests, and run those."""
    runnable = await run_sync(_runnable, suite, rules)
    changed = await run_sync(changed_test_files, suite.hidden, runnable, suite.tree)
    changed = sorted({*changed, *(path for path in preset.test_files or () if path in runnable)})
    progress("Running the changed tests" if changed else "Running the tests")
    trial = await _compare(suite, fix, suite.narrowed(changed))
    if changed and trial.refusal and (trial.after.report.problem or not set(changed) & suite.hidden.keys()):
        # The runner may not take these arguments, or the changed data may serve other files.
        changed, wide = [], await _compare(suite, fix, _hurried(suite.tests, QUICK_SECONDS))
        trial = trial if wide.refusal else wide
    if changed and not trial.refusal:
        trial = await _widen(suite, fix, trial, changed, runnable, options, preset, progress, cores)
    advice = _port_advice(suite, trial) or _NETWORK_ADVICE * trial.needs_network
    if advice and (refusal := trial.refusal):
        trial = dataclasses.replace(trial, refusal=Refused(refusal.code, f"{refusal.message}\n{advice}"))
    return dataclasses.replace(trial, runnable=runnable, advice=advice)


def _port_advice(suite: Suite, trial: Trial) -> str:
    """For a sandbox that must give up a capability to let tests listen, and so waits to be told."""
    config = suite.workspace.config
    must_be_told = config.backend.capabilities(True) != config.backend.capabilities(config.local_ports)
    if must_be_told and _REFUSED_PORT.search(trial.output):
        return (
            "The sandbox refused the tests a network port. If they start a server, freeze with --local-ports."
        )
    return ""


def _runnable(suite: Suite, rules: ScopeRules) -> list[str]:
    subdir, tree, runner = suite.workspace.config.subdir, suite.tree, suite.runner
    if not suite.tests.selecting_command:
        return []
    tests = [path for path in sorted(tree.paths) if path.startswith(f"{subdir}/" if subdir else "")]
    tests = [path for path in tests if rules.is_test(path) or path in suite.hidden]
    if (
        runner is None
    ):  # Only the user knows what the command takes, so the changed files are passed as they are.
        return [path for path in tests if path in suite.hidden]
    sources = filter(ecosystem_of, tests)
    return [
        path
        for path in sources
        if runner.holds_tests(posixpath.relpath(path, subdir or "."), tree.read(path))
    ]


async def _compare(suite: Suite, fix: Changes, settings: Tests) -> Trial:
    after = await suite.run(fix, suite.hidden, settings)
    output = suite.output()
    if not after.passed:
        problem = (
            f"gave no usable report: {after.report.problem}"
            if after.report.problem
            else "all fail or are skipped"
        )
        return Trial(
            after,
            output,
            refusal=Refused("reference-fails", f"With the fix, the tests {problem}.\n{errors_in(output)}"),
        )
    before = await suite.run_unfixed(after, settings)
    if _gained(suite, after, before):
        return Trial(after, output, before)
    failed = _failed(after)
    if failed and (new := failed - _failed(await suite.run(fix, {}, settings))):
        message = f"The changed tests fail with the fix too, such as {min(new)}, so the environment may lack something."
        return Trial(after, output, refusal=Refused("reference-fails", f"{message}\n{errors_in(output)}"))
    fates = list(after.report.outcomes.values())
    counts = ", ".join(f"{fates.count(fate):,} {fate}" for fate in ("passed", "failed", "skipped"))
    message = f"No test fails before the fix and passes after it. With the fix: {counts}."
    message += f"\n{errors_in(output)}" if failed else ""
    return Trial(after, output, refusal=Refused("no-fail-to-pass", message))


async def _widen(
    suite: Suite,
    fix: Changes,
    narrow: Trial,
    changed: list[str],
    runnable: list[str],
    options: FreezeOptions,
    preset: Preset,
    progress: Progress,
    cores: int,
) -> Trial:
    """Set `suite.tests` to the whole suite if that is quick, and else to the changed and the related tests."""
    gained = _gained(suite, narrow.after, narrow.before or {})
    given = preset.test_files is not None
    if options.whole_suite or (not given and len(runnable) <= _MAX_QUICK_FILES):
        progress("Running the whole suite")
        settings = suite.tests if options.whole_suite else _hurried(suite.tests, QUICK_SECONDS)
        spare = runnable != changed and lanes_for(suite, narrow.after.exited.seconds, cores) > 1
        whole, before = await _run_both(suite, fix, settings, gained, spare=spare)
        if _shows(suite, whole, gained):
            return Trial(
                whole, suite.output(), narrow.before if whole.report == narrow.after.report else before
            )
        if options.whole_suite:
            return await _compare(suite, fix, suite.tests)
    related = [] if given else await run_sync(related_test_files, fix, changed, runnable, suite.tree)
    while related:
        progress(f"Running {counted(len(related), 'related test file')}")
        settings = suite.narrowed([*changed, *related])
        wider = await suite.run(
            fix, suite.hidden, _hurried(settings, QUICK_SECONDS + narrow.after.exited.seconds)
        )
        if _shows(suite, wider, gained):
            suite.tests.selected = settings.selected
            return Trial(wider, suite.output())
        related = related[: len(related) // 4]
    suite.tests.selected = suite.narrowed(changed).selected
    return narrow


async def _run_both(
    suite: Suite, fix: Changes, settings: Tests, gained: set[str], *, spare: bool
) -> tuple[SuiteRun, Outcomes | None]:
    """The run with the fix. A `spare` core runs the same without it meanwhile, which counts if it reaches its end."""
    before = None

    async def run_unfixed() -> None:
        nonlocal before
        async with open_lane(suite, 1) as lane:
            report, culprit = await lane.try_unfixed(settings)
        before = None if culprit or report.problem or report.partial else report.outcomes

    with ungrouped():
        async with anyio.create_task_group() as group:
            if spare:
                group.start_soon(run_unfixed)
            after = await suite.run(fix, suite.hidden, settings)
            if not _shows(suite, after, gained):
                group.cancel_scope.cancel()
    return after, before


def _gained(suite: Suite, after: SuiteRun, before: Outcomes) -> set[str]:
    """What passes only with the fix. An id that holds the present time is new in every run, and shows nothing."""
    clock = clock_pattern(suite.started, time.time())
    return {test for test in after.passed - passed_in(before) if not clock.search(test)}


def _shows(suite: Suite, run: SuiteRun, gained: set[str]) -> bool:
    """Whether tests that passed in a few files pass in a run of more."""
    plain = suite.runner.plain_id if suite.runner else str
    return set(map(plain, gained)) <= set(map(plain, run.passed))


def _hurried(tests: Tests, seconds: float) -> Tests:
    return tests.model_copy(update={"timeout_seconds": min(tests.timeout_seconds, int(seconds))})


def _failed(run: SuiteRun) -> set[str]:
    return {test for test, outcome in run.report.outcomes.items() if outcome == "failed"}
