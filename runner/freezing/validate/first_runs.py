"""The first runs of a test command: do the changed tests show the fix, and which files should the task run?"""

import dataclasses
import posixpath
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from anyio.to_thread import run_sync

from runner.ecosystems import ecosystem_of, roles_of
from runner.errors import Refused
from runner.formats.command_output import explained
from runner.formats.task import Tests
from runner.formats.text import counted
from runner.freezing.context import FreezeContext
from runner.freezing.refusals import FixNotShown, ReferenceFails, add_lines
from runner.freezing.validate.planting import Planting, run_planted
from runner.freezing.validate.required import clock_pattern
from runner.freezing.validate.suite import Observed, Suite
from runner.git.plumbing import Changes
from runner.scoring.generated_tests import Outcomes, passed_in
from runner.scoring.related_tests import changed_test_files, related_test_files
from runner.scoring.selection import choosing_variables
from runner.scoring.suites import SuiteRun, hang_limit

QUICK_SECONDS = 60
"""A suite that takes longer is narrowed to the tests that matter."""
_MAX_QUICK_FILES = 400
"""A suite with more test files is taken to be slow without being tried."""
_POOR_SHARE = 0.2
_SOCKET_CALL = r"\b(?:bind|listen|connect|SocketException)"
_REFUSED = r"(?:EPERM|operation not permitted)"
_REFUSED_PORT = re.compile(rf"(?is){_SOCKET_CALL}.{{0,200}}{_REFUSED}|{_REFUSED}.{{0,200}}{_SOCKET_CALL}")
_NO_NETWORK = re.compile(
    r"Network is unreachable|Name or service not known|Temporary failure in name resolution|nodename nor servname"
    r"|\b(?:ENOTFOUND|EAI_AGAIN|ENETUNREACH)\b|dial tcp: lookup"
    r"|Connection refused|ECONNREFUSED|Is the server running|Can't connect to (?:local )?\w+ server"
)


@dataclass(frozen=True)
class FirstRuns:
    tests: Tests
    """The command, with the files that were chosen for it."""
    observed: Observed
    runnable: Sequence[str]
    """The files that the command can be told to run."""
    after: SuiteRun
    """The chosen tests with the fix."""
    output: str
    before: Outcomes | None = None
    """The same tests without the fix, if they have been run."""
    changed: "FirstRuns | None" = None
    """The runs of the changed tests alone, if more were chosen."""
    only: Mapping[str, str] | None = None
    """The variables by which only some tests of the files ran."""
    planting: Planting | None = None
    """What `after` showed of planted tests, if it had them."""
    refusal: Refused | None = None
    advice: str = ""
    """What would let more of the tests pass."""

    @property
    def failed(self) -> int:
        """How many tests fail with the fix."""
        return len(self.after.failed)

    @property
    def poor(self) -> bool:
        """Whether so many tests fail with the fix that the environment must lack something."""
        return self.failed >= 3 and self.failed > _POOR_SHARE * (self.failed + len(self.after.passed))

    @property
    def needs_network(self) -> bool:
        return bool(self.failed and _NO_NETWORK.search(self.output))

    @property
    def merit(self) -> tuple[bool, int]:
        """A key by which the better of two commands or environments is the greater."""
        return self.refusal is None, len(self.after.passed)

    def time_limit(self, context: FreezeContext) -> int:
        """The seconds for one run. The default is shortened where tests have hung, as they will with some patches."""
        if self.observed.hung and context.options.test_timeout_seconds is None:
            return hang_limit(self.tests, self.after.exited.seconds)
        return self.tests.timeout_seconds


async def run_first(context: FreezeContext, suite: Suite, fix: Changes) -> FirstRuns:
    """The runs of the files that the task should take, or those that failed to show the fix, with a refusal."""
    chooser = _FileChooser(context, suite, fix, await run_sync(_runnable, suite))
    runs = await chooser.choose()
    advice = _advice(suite, runs)
    if runs.refusal:
        add_lines(runs.refusal, advice)
    return dataclasses.replace(runs, advice=advice)


@dataclass(frozen=True)
class _FileChooser:
    context: FreezeContext
    suite: Suite
    fix: Changes
    runnable: list[str]

    async def choose(self) -> FirstRuns:
        suite, listed = self.suite, self.context.preset.test_files or ()
        found = await run_sync(changed_test_files, suite.hidden, self.runnable, suite.tree)
        changed = sorted(set(found) | set(listed).intersection(self.runnable))
        if not changed:
            self.context.progress("Running the tests")
            return await self._compare([])
        self.context.progress("Running the changed tests")
        only = (
            None
            if self.context.preset.test_files is not None
            else await run_sync(self._only_written, changed)
        )
        narrow = await self._compare(changed, only=only)
        if only and narrow.refusal and (narrow.failed or not narrow.after.passed):
            narrow = await self._compare(changed)  # They may need the other tests of their files.
        if narrow.refusal is None:
            return await self._whole_suite(narrow) or await self._with_related(narrow, changed)
        if narrow.after.report.problem or suite.hidden.keys().isdisjoint(changed):
            # The runner may not take these arguments, or the changed data may serve other files.
            wide = await self._compare([], QUICK_SECONDS)
            if wide.refusal is None:
                return wide
        return narrow

    def _only_written(self, files: list[str]) -> dict[str, str] | None:
        """Variables with which only the tests run that the commit wrote, if it changes nothing else for these files."""
        suite, names = self.suite, set[str]()
        for path, blob in suite.hidden.items():
            old = suite.workspace.config.base.read(path)
            if not (blob and path in files):
                return None
            if not (written := roles_of(path).written_tests(old.data if old else b"", blob.data)):
                return None
            names |= written
        return choosing_variables(suite.tests, [f"::{name}" for name in names]) or None

    async def _compare(
        self, files: list[str], seconds: float | None = None, only: Mapping[str, str] | None = None
    ) -> FirstRuns:
        """The runs of some files, or with none of all, with and without the fix."""
        suite, tests = self.suite, self.suite.narrowed(files)
        settings = _within(tests, seconds)
        runs = self._runs(tests, await suite.run(self.fix, suite.hidden, settings, only))
        if not runs.after.passed:
            return dataclasses.replace(runs, refusal=_none_passes(runs))
        before = await suite.run_unfixed(runs.after, settings, only)
        if self._gained(runs.after, before):
            return dataclasses.replace(runs, before=before, only=only)
        failed = runs.after.failed
        if failed and not only and (new := failed - (await suite.run(self.fix, {}, settings)).failed):
            return dataclasses.replace(runs, refusal=_changed_tests_fail(runs, min(new)))
        return dataclasses.replace(runs, refusal=_nothing_gained(runs))

    async def _whole_suite(self, narrow: FirstRuns) -> FirstRuns | None:
        """The run of the whole suite, if the user demands it or it is quick and still shows the fix."""
        suite, preset, demanded = self.suite, self.context.preset, self.context.options.whole_suite
        slow, name = self.context.neighbours.slow_suites, (suite.subdir, suite.tests.command)
        is_slow = len(self.runnable) > _MAX_QUICK_FILES or name in slow
        if not demanded and (is_slow or preset.test_files is not None):
            return None
        self.context.progress("Running the whole suite")
        started = time.monotonic()
        if whole := await self._widened(narrow, suite.tests, None if demanded else QUICK_SECONDS):
            return whole
        if time.monotonic() - started >= QUICK_SECONDS:
            slow.add(name)
        return await self._compare([]) if demanded else None

    async def _with_related(self, narrow: FirstRuns, changed: list[str]) -> FirstRuns:
        """The run of the changed files, with as many related ones as are quick and still show the fix."""
        suite = self.suite
        if self.context.preset.test_files is not None:
            return narrow
        related = await run_sync(related_test_files, self.fix, changed, self.runnable, suite.tree)
        while related:
            self.context.progress(f"Running {counted(len(related), 'related test file')}")
            seconds = QUICK_SECONDS + narrow.after.exited.seconds
            if wider := await self._widened(narrow, suite.narrowed([*changed, *related]), seconds):
                return wider
            related = related[: len(related) // 4]
        if narrow.only:
            return await self._widened(narrow, narrow.tests, None) or await self._compare(changed)
        return narrow

    async def _widened(self, narrow: FirstRuns, tests: Tests, seconds: float | None) -> FirstRuns | None:
        """The run of more tests, if those that need the fix still pass among them."""
        suite = dataclasses.replace(self.suite, tests=_within(tests, seconds))
        gained = self._gained(narrow.after, narrow.before or {})
        after, planting = await run_planted(self.context, suite, self.fix, gained)
        plain = suite.runner.plain_id if suite.runner else str
        if not set(map(plain, gained)) <= set(map(plain, after.passed)):
            return None
        before = narrow.before if after.report.outcomes == narrow.after.report.outcomes else None
        return dataclasses.replace(self._runs(tests, after), before=before, changed=narrow, planting=planting)

    def _runs(self, tests: Tests, after: SuiteRun) -> FirstRuns:
        return FirstRuns(tests, self.suite.observed, self.runnable, after, self.suite.output())

    def _gained(self, after: SuiteRun, before: Outcomes) -> set[str]:
        """What passes only with the fix. An id that holds the present time is new in every run, and shows nothing."""
        clock = clock_pattern(self.suite.observed.since, time.time())
        return {test for test in after.passed - passed_in(before) if not clock.search(test)}


def _runnable(suite: Suite) -> list[str]:
    if not suite.tests.selecting_command:
        return []
    prefix, runner = f"{suite.subdir}/" if suite.subdir else "", suite.runner
    tests = [path for path in suite.test_files() if path.startswith(prefix)]
    if runner is None:
        # Only the user knows what the command takes, so the changed files are passed as they are.
        return [path for path in tests if path in suite.hidden]
    return [
        path
        for path in filter(ecosystem_of, tests)
        if runner.holds_tests(posixpath.relpath(path, suite.subdir or "."), suite.tree.read(path))
    ]


def _advice(suite: Suite, runs: FirstRuns) -> str:
    config = suite.workspace.config
    # Some sandboxes must give up a capability to let tests listen, and so wait to be told.
    must_be_told = config.backend.capabilities(True) != config.backend.capabilities(config.local_ports)
    if must_be_told and _REFUSED_PORT.search(runs.output):
        return (
            "The sandbox refused the tests a network port. If they start a server, freeze with --local-ports."
        )
    if runs.needs_network:
        return (
            "Some failing tests seem to need a server, and tests have no network. "
            "Name it with --service, or start it in their command."
        )
    return ""


def _none_passes(runs: FirstRuns) -> Refused:
    problem = runs.after.report.problem
    what = f"gave no usable report ({problem})" if problem else "all fail or are skipped"
    return ReferenceFails(explained(f"With the fix, the tests {what}", runs.output))


def _changed_tests_fail(runs: FirstRuns, test: str) -> Refused:
    refusal = ReferenceFails(explained("The changed tests fail with the fix too", runs.output))
    add_lines(refusal, f"One of them is {test}. The environment may lack something.")
    return refusal


def _nothing_gained(runs: FirstRuns) -> Refused:
    outcomes = list(runs.after.report.outcomes.values())
    counts = ", ".join(f"{outcomes.count(each):,} {each}" for each in ("passed", "failed", "skipped"))
    refusal = FixNotShown(f"No test fails before the fix and passes after it. With the fix: {counts}.")
    if runs.failed:
        add_lines(refusal, explained("Of those that failed", runs.output))
    return refusal


def _within(tests: Tests, seconds: float | None) -> Tests:
    """The same settings with a time limit of at most so many seconds, if any are given."""
    if seconds is None:
        return tests
    return tests.model_copy(update={"timeout_seconds": min(tests.timeout_seconds, int(seconds))})
