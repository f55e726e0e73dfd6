"""Judges one suite, `visible` or `hidden`: runs it, and finds out whose fault each failure is."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems import TEST_RUNNERS
from runner.errors import Stop
from runner.formats.result import Gate, GateName
from runner.formats.task import Tests
from runner.git.plumbing import Changes
from runner.scoring import gates
from runner.scoring.reruns import Findings, Side, examine
from runner.scoring.selection import files_of, narrowed
from runner.scoring.suites import SuiteRun, run_suite
from runner.workspaces.workspace import Workspace, log_tail

_TAMPERING = "(the planted tests)"
_MAX_CHOSEN = 200
"""With more failures than this, the whole suite is run again."""

_Faults = Callable[[SuiteRun], set[str]]


@dataclass(frozen=True)
class Decision:
    name: GateName
    gate: Gate
    limit_reason: str | None = None
    doubt: Stop | None = None
    """Why the gate could not be decided."""
    flaky: Collection[str] = ()


@dataclass
class Examination:
    name: GateName
    workspace: Workspace
    tests: Tests
    required: Sequence[str]
    excused: Collection[str]
    """Tests that are known to fail with the reference fix, always or at times."""
    patch: Changes
    reference: Changes
    hidden: Changes
    is_test: Callable[[str], bool]
    logs: Path
    thorough: bool = True
    _runs: Counter[Side] = field(default_factory=Counter)
    _patience: int | None = None

    async def decide(self) -> Decision:
        plant = self.name == "hidden" and bool(self.tests.planted)
        first = await self._run(self.patch, self.tests, self.name, plant)
        gate = gates.suite_gate(self.required, first.report, first.signs)
        if gate.status == "fail":
            suspects = set(gate.failing) or {_TAMPERING}
            findings = await self._examine(suspects, self._unpassed, self.tests, plant)
            if findings.confirmed:
                return Decision(self.name, gate, first.limit_reason, flaky=findings.flaky)
            return self._undecided(findings)
        flaky: set[str] = set()
        for settings in (self.tests, *await run_sync(self._masked_part, plant)):
            run = (
                first
                if settings is self.tests
                else await self._run(self.patch, settings, f"{self.name}-plain")
            )
            if not (red := self._red(run)):
                continue
            findings = await self._examine(red, self._red, settings, plant and run is first, excusable=True)
            flaky |= findings.flaky
            if findings.confirmed:
                return Decision(self.name, gates.red_gate(sorted(findings.confirmed)), flaky=flaky)
            if unexcused := findings.flaky - findings.shaky:
                return self._undecided(Findings(flaky=unexcused))
        return Decision(self.name, gate, flaky=flaky)

    def _unpassed(self, run: SuiteRun) -> set[str]:
        tampered = set(run.signs) - {"failed"}
        return set(self.required) - run.passed | ({_TAMPERING} if tampered else set())

    def _red(self, run: SuiteRun) -> set[str]:
        """What fails outside the required tests. Planted tests fail the command, so then its status says nothing."""
        failed = {test for test, outcome in run.report.outcomes.items() if outcome == "failed"}
        unexplained = (run.exited.exit_code or run.limit_reason) and not failed and not run.plants
        return {gates.EXIT_STATUS} if unexplained else failed.difference(self.required, self.excused)

    def _masked_part(self, plant: bool) -> list[Tests]:
        """Settings for a run without plants, where the runner would not tell an error between tests from them."""
        runner = TEST_RUNNERS.get(self.tests.runner or "")
        if not (plant and runner and runner.hides_errors):
            return []
        changed = [path for path, blob in self.hidden.items() if blob and runner.holds_tests(path, blob.data)]
        return [self._narrowed({*changed, *self.tests.planted_in}).model_copy()]

    async def _examine(
        self, suspects: set[str], faults: _Faults, settings: Tests, plant: bool, *, excusable: bool = False
    ) -> Findings:
        """Rerun only the suspects, if the runner can. A test may need others before it, so those decide any doubt."""

        async def rerun(few: bool, side: Side, wanted: frozenset[str]) -> set[str]:
            run = await self._rerun(side, settings, plant and not few, wanted if few else None)
            found = faults(run)
            # Where the reference is red too, under whatever names, nothing is held against the patch.
            return (
                set(wanted)
                if excusable and side == "reference" and found - suspects - {gates.EXIT_STATUS}
                else found
            )

        look = functools.partial(
            examine, thorough=self.thorough and _TAMPERING not in suspects, excusable=excusable
        )
        whole = functools.partial(rerun, False)
        if not await run_sync(self._can_choose, suspects):
            return await look(suspects, whole)
        findings = await look(suspects, functools.partial(rerun, True))
        if findings.confirmed:
            return findings
        if (findings.broken and not excusable) or (
            findings.flaky and suspects & await whole("patch", frozenset(suspects))
        ):
            return await look(suspects, whole)
        return findings

    async def _rerun(
        self, side: Side, settings: Tests, plant: bool, only: Collection[str] | None
    ) -> SuiteRun:
        self._runs[side] += 1
        number = self._runs[side]
        log = f"{self.name}-{'rerun' if side == 'patch' else 'witness'}" + (
            f"-{number}" if number > 1 else ""
        )
        if only and (files := await run_sync(self._files_of, only)):
            settings = await run_sync(self._narrowed, files)
        if side == "patch" and self._patience:  # A patch that hangs need not be waited for in full again.
            settings = settings.model_copy(
                update={"timeout_seconds": min(settings.timeout_seconds, self._patience)}
            )
        run = await self._run(self.patch if side == "patch" else self.reference, settings, log, plant, only)
        if side == "reference":
            self._patience = None if only else 60 + int(10 * run.exited.seconds)
        return run

    async def _run(
        self,
        changes: Changes,
        settings: Tests,
        log: str,
        plant: bool = False,
        only: Collection[str] | None = None,
    ) -> SuiteRun:
        env = self._choosing(only) if only else None
        return await run_suite(
            self.workspace, settings, [changes, self.hidden], self.logs / log, plant=plant, env=env
        )

    def _can_choose(self, tests: Collection[str]) -> bool:
        if len(tests) > _MAX_CHOSEN or {_TAMPERING, gates.EXIT_STATUS}.intersection(tests):
            return False
        return len(tests) < len(self.required) and bool(self._choosing(tests) or self._files_of(tests))

    def _choosing(self, tests: Collection[str]) -> dict[str, str]:
        runner = TEST_RUNNERS.get(self.tests.runner or "")
        return dict(runner.only(tests)) if runner and runner.only else {}

    def _files_of(self, tests: Collection[str]) -> set[str] | None:
        if not self.tests.selecting_command:
            return None
        files = self.tests.selected or [path for path in self._paths if self.is_test(path)]
        return files_of(self.tests, tests, files, self.workspace.config.subdir)

    def _narrowed(self, files: Collection[str]) -> Tests:
        return narrowed(self.tests, files, self.workspace.config.subdir, self._paths)

    @functools.cached_property
    def _paths(self) -> set[str]:
        return {
            path
            for path in (*self.workspace.config.base.files(), *self.hidden)
            if self.hidden.get(path, True)
        }

    def _undecided(self, findings: Findings) -> Decision:
        if findings.broken:
            reason = (
                f"The reference fix fails the {self.name} tests here too: {gates.briefly(findings.broken)}."
            )
            fix = "Mend the machine, then see `replay smoke TASK` accepted."
            doubt = Stop(
                "verifier-broken", f"{reason}\n{log_tail(self.logs / f'{self.name}-witness', 5)}\n", fix
            )
        else:
            reason = f"With this patch, some {self.name} tests both pass and fail: {gates.briefly(findings.flaky)}."
            fix = "The test or the patch is flaky. `replay score` judges the stored patch again."
            doubt = Stop("tests-flaky", reason, fix)
        return Decision(self.name, Gate(reason=reason, since_protocol=2), doubt=doubt, flaky=findings.flaky)
