"""Judges one patch by the five gates."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from anyio.to_thread import run_sync

from runner.errors import Stop
from runner.formats.result import Gate, GateName
from runner.formats.task import RequiredTests, TaskSpec
from runner.git.plumbing import Changes
from runner.scoring import gates
from runner.scoring.scope import ScopeRules
from runner.scoring.suites import SuiteRun, run_suite
from runner.workspaces.workspace import Workspace, log_tail


@dataclass(frozen=True)
class Submission:
    changes: Changes = field(default_factory=dict)
    fault: str | None = None
    """Why there is no usable patch."""
    claim: bytes | None = None


@dataclass(frozen=True)
class AnswerKey:
    """The private part of a task."""

    required: RequiredTests
    hidden_tests: Changes
    reference: Changes


@dataclass(frozen=True)
class Decision:
    name: GateName
    gate: Gate
    limit_reason: str | None = None


@dataclass(frozen=True)
class Scorer:
    task: TaskSpec
    key: AnswerKey
    workspace: Workspace
    logs: Path
    require_evidence: bool

    async def judge(self, submission: Submission) -> AsyncGenerator[Decision]:
        """Yield each gate as soon as it is decided, so that a later stop cannot erase it."""
        applied = gates.apply_gate(submission.changes, submission.fault)
        yield Decision("apply", applied)
        if applied.status == "fail":
            unjudged = Gate(reason="There is no patch to judge.")
            skipped: tuple[GateName, ...] = ("scope", "visible", "hidden")
            for name in skipped:
                yield Decision(name, unjudged)
            yield Decision("evidence", gates.evidence_gate(submission.claim, unjudged, self.require_evidence))
            return
        rules = ScopeRules(self.task.scope, self.workspace.config.base)
        yield Decision("scope", gates.scope_gate(await run_sync(rules.violations, submission.changes)))
        counted, required = await run_sync(rules.counted, submission.changes), self.key.required
        visible = await self._suite("visible", required.visible, counted, {})
        yield visible
        yield Decision("evidence", gates.evidence_gate(submission.claim, visible.gate, self.require_evidence))
        hidden = required.fail_to_pass + required.pass_to_pass
        yield await self._suite("hidden", hidden, counted, self.key.hidden_tests)

    async def _suite(
        self, name: GateName, required: Sequence[str], changes: Changes, tests: Changes
    ) -> Decision:
        if name == "visible" and not required:
            return Decision(name, Gate(status="pass", reason="The base tree has no test that must pass."))
        run, gate = await self._try(name, required, [changes, tests], self.logs / name)
        lost = run.report.problem or not run.passed.intersection(required)
        absent = "absent" in run.plants.values() or not run.report.outcomes.keys() >= set(required)
        if gate.status == "fail" and (lost or absent):
            # A patch can wreck a test run, and so can this machine. The reference fix tells which it was.
            log = self.logs / f"{name}-witness"
            _, witness = await self._try(name, required, [self.key.reference, tests], log)
            # A patch that also fails a test which the reference passes has earned its rejection anyway.
            if witness.status == "fail" and (lost or set(witness.failing) >= set(gate.failing)):
                raise Stop(
                    "verifier-broken",
                    f"The reference fix fails the {name} tests here too. {witness.reason}\n{log_tail(log, 5)}\n",
                    "Mend the machine, then see `replay smoke TASK` accepted.",
                )
        return Decision(name, gate, run.limit_reason)

    async def _try(
        self, name: GateName, required: Sequence[str], overlays: Sequence[Changes], log: Path
    ) -> tuple[SuiteRun, Gate]:
        run = await run_suite(self.workspace, self.task.tests, overlays, log, plant=name == "hidden")
        return run, gates.suite_gate(required, run.report, run.plants.values())
