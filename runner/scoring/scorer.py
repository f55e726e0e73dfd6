"""Judges one patch by the five gates."""

from collections.abc import AsyncGenerator, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from anyio.to_thread import run_sync

from runner.formats.result import Gate, GateName
from runner.formats.task import RequiredTests, TaskSpec
from runner.git.plumbing import Changes
from runner.scoring import gates
from runner.scoring.examination import Decision, Examination
from runner.scoring.parts import SuiteFiles
from runner.scoring.scope import ScopeRules
from runner.workspaces.bases import project_of
from runner.workspaces.workspace import Workspace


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

        def examination(
            name: GateName, tests: Sequence[str], excused: Collection[str], laid: Changes
        ) -> Examination:
            config = self.workspace.config
            files = SuiteFiles(project_of(config.base, laid), self.task.tests, rules, config.subdir)
            return Examination(
                name, self.workspace, files, tests, excused, counted, self.key.reference, laid, self.logs
            )

        excused = {*required.still_failing, *required.unstable}
        hidden = await run_sync(
            examination,
            "hidden",
            required.fail_to_pass + required.pass_to_pass,
            excused.union(required.waived),
            self.key.hidden_tests,
        )
        visible = Decision("visible", Gate(status="pass", reason="The base tree has no test that must pass."))
        if required.visible:
            suite = await run_sync(
                examination, "visible", required.visible, excused.union(required.outdated), Changes()
            )
            visible = await suite.decide_beside(hidden)
        yield visible
        yield Decision("evidence", gates.evidence_gate(submission.claim, visible.gate, self.require_evidence))
        hidden.thorough = visible.gate.status != "fail"  # No rejection rests on this gate then.
        yield await hidden.decide()
