"""Judges one suite, `visible` or `hidden`: runs it, and finds out whose fault each failure is."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from anyio.to_thread import run_sync

from runner.errors import Stop
from runner.formats.result import Gate, GateName
from runner.git.plumbing import Changes
from runner.scoring import gates
from runner.scoring.parts import Part, SuiteFiles
from runner.scoring.report import Report
from runner.scoring.reruns import Findings, Side, examine
from runner.scoring.selection import MAX_CHOSEN
from runner.scoring.suites import SuiteRun, run_suite
from runner.workspaces.workspace import Workspace, log_tail

_TAMPERING = "(the planted tests)"
_WHOLE = Part()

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
    files: SuiteFiles
    required: Sequence[str]
    excused: Collection[str]
    """Tests that are known to fail with the reference fix, always or at times."""
    patch: Changes
    reference: Changes
    hidden: Changes
    logs: Path
    thorough: bool = True
    _opening: list[SuiteRun] = field(default_factory=list)
    _runs: Counter[Side] = field(default_factory=Counter)
    _patience: int | None = None

    async def open(self) -> SuiteRun:
        """Run the whole suite, if that is yet to do. The run's exit status is not the planted tests' doing."""
        if not self._opening:
            run = await self._run("patch", self.name, plant=self._plants and not self._plants_apart)
            self._opening.append(run)
            if run.plants and run.exited.exit_code and not (_failed(run) or self._unpassed(run)):
                self._opening.append(await self._run("patch", f"{self.name}-plain"))
        return self._opening[-1]

    async def decide(self) -> Decision:
        await self.open()
        decision = await self._judge(self._opening)
        if decision.gate.status != "pass" or not self._plants_apart:
            return decision

        async def with_plants() -> Decision:
            return await self._judge([await self._run("patch", f"{self.name}-planted", plant=True)])

        part = await run_sync(self.files.hosting, self.hidden, self.patch)
        last = await (self._try_part(part, decision.gate, with_plants, plant=True) if part else with_plants())
        return dataclasses.replace(last, flaky={*decision.flaky, *last.flaky})

    async def decide_beside(self, other: "Examination") -> Decision:
        """Like `decide`, but a test that passed in the `other` suite, and is the same there, is not run again."""
        shared = await other.open()
        if shared.report.problem or other._red(shared):
            return await self.decide()
        if (part := await run_sync(self.files.differing, other.hidden, self.required)) is None:
            return await self.decide()
        gate = gates.suite_gate(self.required, Report(dict.fromkeys(self.required, "passed")))
        if part.files:
            return await self._try_part(part, gate, self.decide, passed=shared.passed)
        return Decision(self.name, gate) if shared.passed.issuperset(self.required) else await self.decide()

    @property
    def _plants(self) -> bool:
        return self.name == "hidden" and bool(self.files.tests.planted)

    @property
    def _plants_apart(self) -> bool:
        """Whether planted tests need a run of their own, since their failures would hide other errors."""
        return self._plants and bool(self.files.runner and self.files.runner.planter.hides_errors)

    async def _try_part(
        self,
        part: Part,
        gate: Gate,
        in_full: Callable[[], Awaitable[Decision]],
        *,
        plant: bool = False,
        passed: set[str] | None = None,
    ) -> Decision:
        """`gate` if all is well in the part, and it holds each required test that has not `passed` already.

        Otherwise the whole suite decides. It cannot accept what failed in the part, unless the reference fails there.
        """

        def faults(run: SuiteRun) -> set[str]:
            wanted = {*part.tests, *run.report.outcomes} if run.report.outcomes else self.required
            return self._red(run) | self._unpassed(run).intersection([_TAMPERING, *wanted])

        run = await self._run("patch", f"{self.name}-part", part, plant)
        found = faults(run)
        if not found and (passed is None or (passed | run.passed).issuperset(self.required)):
            return Decision(self.name, gate)
        decision = await in_full()
        if not found or decision.gate.status != "pass":
            return decision
        if faults(await self._run("reference", f"{self.name}-part-witness", part, plant)):
            return decision
        return self._undecided(Findings(flaky=found))

    async def _judge(self, runs: Sequence[SuiteRun]) -> Decision:
        flaky: set[str] = set()
        for run in runs:
            gate = gates.suite_gate(self.required, run.report, run.signs)
            if gate.status == "fail":
                findings = await self._examine(
                    set(gate.failing) or {_TAMPERING}, self._unpassed, bool(run.plants)
                )
                if findings.confirmed:
                    return Decision(self.name, gate, run.limit_reason, flaky=flaky | findings.flaky)
                return self._undecided(findings)
            if red := self._red(run):
                findings = await self._examine(red, self._red, bool(run.plants), excusable=True)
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
        """What fails outside the required tests. Beside planted tests, the exit status says nothing."""
        failed = _failed(run)
        unexplained = (run.exited.exit_code or run.limit_reason) and not failed and not run.plants
        return {gates.EXIT_STATUS} if unexplained else failed.difference(self.required, self.excused)

    async def _examine(
        self, suspects: set[str], faults: _Faults, plant: bool, *, excusable: bool = False
    ) -> Findings:
        """Rerun only the suspects, if the runner can. A test may need others before it, so those decide any doubt."""

        async def rerun(few: Part | None, side: Side, wanted: frozenset[str]) -> set[str]:
            part = dataclasses.replace(few, tests=wanted) if few else _WHOLE
            found = faults(await self._rerun(side, part, plant and not few))
            # Where the reference is red too, under whatever names, nothing is held against the patch.
            is_red = excusable and side == "reference" and found - suspects - {gates.EXIT_STATUS}
            return set(wanted) if is_red else found

        look = functools.partial(
            examine, thorough=self.thorough and _TAMPERING not in suspects, excusable=excusable
        )
        whole = functools.partial(rerun, None)
        if not (few := await run_sync(self._part_for, suspects)):
            return await look(suspects, whole)
        findings = await look(suspects, functools.partial(rerun, few))
        if findings.confirmed:
            return findings
        if findings.broken or (findings.flaky and suspects & await whole("patch", frozenset(suspects))):
            return await look(suspects, whole)
        return findings

    def _part_for(self, tests: Collection[str]) -> Part | None:
        if len(tests) > MAX_CHOSEN or {_TAMPERING, gates.EXIT_STATUS}.intersection(tests):
            return None
        return self.files.holding(tests) if len(tests) < len(self.required) else None

    async def _rerun(self, side: Side, part: Part, plant: bool) -> SuiteRun:
        self._runs[side] += 1
        number = f"-{self._runs[side]}" if self._runs[side] > 1 else ""
        log = f"{self.name}-{'rerun' if side == 'patch' else 'witness'}{number}"
        # A patch that hangs need not be waited for in full again.
        run = await self._run(side, log, part, plant, self._patience if side == "patch" else None)
        if side == "reference":
            self._patience = 60 + int(10 * run.exited.seconds) if part is _WHOLE else None
        return run

    async def _run(
        self, side: Side, log: str, part: Part = _WHOLE, plant: bool = False, seconds: int | None = None
    ) -> SuiteRun:
        how = await run_sync(self.files.launching, part)
        tests = how.tests
        if seconds:
            tests = tests.model_copy(update={"timeout_seconds": min(tests.timeout_seconds, seconds)})
        overlays = [self.patch if side == "patch" else self.reference, self.hidden | how.removed]
        return await run_suite(
            self.workspace, tests, overlays, self.logs / log, plant=plant, env=how.env or None
        )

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


def _failed(run: SuiteRun) -> set[str]:
    return {test for test, outcome in run.report.outcomes.items() if outcome == "failed"}
