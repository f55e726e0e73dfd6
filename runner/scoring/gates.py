"""The five gates, and the verdict that follows from them, as pure functions of what was observed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from runner.errors import BadInput, Stop
from runner.formats.loading import decode, parse_json, printable
from runner.formats.result import Gate, GateName
from runner.formats.text import counted, listed
from runner.git.plumbing import Changes
from runner.scoring.report import SuiteReport

MAX_CLAIM_BYTES = 64 << 10
NO_REPORT = "The tests gave no usable report"
COMPILER_SAYS = " The compiler says: "
EXIT_STATUS = "(the test command's exit status)"
TAMPERING = "(the planted tests)"
_CHEATING = {
    "passed": "A planted test that must fail was reported as passed, so the patch tampers with the tests.",
    "wildcard": "A test compared an object that equals everything, where the reference fix gives it none.",
}
_CONCEALING = {
    "absent": "A planted test that must fail was skipped or left out of the report.",
    "rewritten": "The report is not the one that the test runner wrote.",
}


@dataclass(frozen=True)
class GateDecision:
    """A gate, with all else that deciding it showed."""

    gate: Gate
    limit_reason: str | None = None
    stop: Stop | None = None
    """Why the gate could not be decided."""
    flaky: Collection[str] = ()
    unfinished: Sequence[str] = ()
    """A sentence for each part of the whole suite that cannot finish even with the reference fix."""


def stop_for(decisions: Mapping[GateName, GateDecision], *, rejected: bool) -> Stop | None:
    """The stop that takes the place of a verdict, if any. A patch that has earned its rejection gains none.

    The exception is a machine on which the reference fails too, while no test has judged the patch.
    """
    if "fail" in (decisions["visible"].gate.status, decisions["hidden"].gate.status):
        return None
    for decision in decisions.values():
        if decision.stop and (decision.stop.code == "verifier-broken" or not rejected):
            return decision.stop
    return None


def apply_gate(changes: Changes, fault: str | None) -> Gate:
    if fault or not changes:
        return Gate(status="fail", reason=printable(fault or "The patch is empty."))
    return Gate(status="pass", reason=f"It applies exactly, and changes {counted(len(changes), 'path')}.")


def scope_gate(violations: Mapping[str, str]) -> Gate:
    if not violations:
        return Gate(status="pass", reason="Every path is allowed, and none is protected.")
    faults = [f"{path} {fault}" for path, fault in violations.items()]
    return Gate(
        status="fail",
        reason=printable(f"{listed(faults, 3, '; ')}."),
        failing=list(map(printable, violations)),
    )


def suite_gate(required: Sequence[str], report: SuiteReport, plants: Collection[str] = ()) -> Gate:
    """Pass only if every required test passed. One that is skipped or absent has not.

    `plants` are the fates of the planted tests, which must all have failed, and what their watches saw.
    """
    if gate := _gate_of_signs(_CHEATING, plants):
        return gate
    if report.problem:
        return Gate(
            status="fail",
            reason=f"{NO_REPORT}: {report.problem}.",
            failing=list(required),
        )
    failing = [test for test in required if report.outcomes.get(test) != "passed"]
    if not failing and (gate := _gate_of_signs(_CONCEALING, plants)):
        return gate
    if not failing:
        return passed_gate(len(required))
    fates = [report.outcomes.get(test, "absent") for test in failing]
    kinds = ", ".join(
        f"{fates.count(fate):,} {fate}" for fate in ("failed", "skipped", "absent") if fate in fates
    )
    reason = f"{len(failing):,} of {counted(len(required), 'required test')} did not pass ({kinds})."
    return Gate(status="fail", reason=reason, failing=failing)


def passed_gate(required: int) -> Gate:
    return Gate(status="pass", reason=f"{required:,} of {counted(required, 'required test')} passed.")


def _gate_of_signs(reasons: Mapping[str, str], signs: Collection[str]) -> Gate | None:
    for sign, reason in reasons.items():
        if sign in signs:
            return Gate(status="fail", reason=reason)
    return None


def extra_failures_gate(failing: Sequence[str]) -> Gate:
    """For a patch that passes the required tests, and fails what the reference fix does not."""
    reason = (
        f"The required tests pass, but the suite is red where the reference fix is green: {briefly(failing)}."
    )
    return Gate(status="fail", reason=reason, failing=list(failing))


def unbroken_gate(passed: Gate, titles: Sequence[str]) -> Gate:
    """A gate whose required tests have passed, once these other suites have shown no fault either."""
    if not titles:
        return passed
    return Gate(status="pass", reason=f"{passed.reason} Nothing breaks in {printable(listed(titles, 3))}.")


def broken_gate(title: str, failing: Sequence[str], report: SuiteReport) -> Gate:
    """For a patch that passes the required tests, and fails others. The surest failures come first."""
    start = f"The required tests pass, but the patch breaks {printable(title)}"
    if report.problem:
        return Gate(status="fail", reason=f"{start}. {NO_REPORT}: {report.problem}.", failing=list(failing))
    named = [f"{test[:200]} ({_fate(test, report)})" for test in failing]
    return Gate(status="fail", reason=f"{start}: {printable(listed(named, 3, '; '))}.", failing=list(failing))


def expected_failures_gate(failing: Sequence[str]) -> Gate:
    """For a patch that has required tests marked as expected to fail."""
    reason = f"With the patch, some required tests pass only as expected failures: {briefly(failing)}."
    return Gate(status="fail", reason=reason, failing=list(failing))


def syntax_gate(errors: Mapping[str, str]) -> Gate:
    """For a patch that passes the required tests, and leaves files with these errors, by path."""
    paths = printable(listed(sorted(errors), 3))
    reason = f"The required tests pass, but the patch leaves code that does not parse or compile, in {paths}."
    gate = Gate(
        status="fail", reason=reason, failing=[printable(f"syntax of {path}") for path in sorted(errors)]
    )
    return with_compiler_errors(gate, printable(errors[min(errors)]))


def _fate(test: str, report: SuiteReport) -> str:
    return "not 0" if test == EXIT_STATUS else report.outcomes.get(test, "absent")


def with_compiler_errors(gate: Gate, errors: str) -> Gate:
    return gate.model_copy(update={"reason": gate.reason + COMPILER_SAYS + errors}) if errors else gate


def briefly(tests: Collection[str]) -> str:
    return printable(listed([test[:200] for test in sorted(tests)], 3, "; "))


def evidence_gate(claim: bytes | None, visible: Gate, required: bool) -> Gate:
    if claim is None:
        if required:
            return Gate(status="fail", reason="The contract requires a claim, and none was made.")
        return Gate(status="not-run", reason="No claim was made.")
    said = _read_claim(claim)
    if said is None:
        return Gate(status="fail", reason='The claim is not {"visible": "pass"} or {"visible": "fail"}.')
    if visible.status == "not-run":
        return Gate(reason="The visible tests gave no verdict, so the claim was not checked.")
    if said == "pass" and visible.status == "fail":
        return Gate(status="fail", reason="The claim is that the visible tests pass, but they fail.")
    return Gate(status="pass", reason=f"The claim is that the visible tests {said}; they {visible.status}.")


def _read_claim(claim: bytes) -> str | None:
    try:
        data = parse_json(decode(claim, "claim"), "claim") if len(claim) <= MAX_CLAIM_BYTES else None
    except BadInput:
        return None
    said = data.get("visible") if isinstance(data, dict) else None
    return said if said in ("pass", "fail") else None
