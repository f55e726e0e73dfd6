"""A run's quality, and the use of its configuration, as rows for the terminal and the page."""

from collections.abc import Iterator
from typing import NamedTuple

from runner.formats.quality import CheckFinding, Quality
from runner.formats.result import RunResult
from runner.formats.text import counted, listed

_OWN_TESTS = {
    "prove-fix": "They pass with the patch, and one fails without it.",
    "pass-anyway": "They pass without the patch too.",
    "fail": "They fail with the patch",
    "none": "The patch adds or changes no test.",
    None: "They could not be run.",
}


class QualityRow(NamedTuple):
    name: str
    status: str
    remark: str


def quality_rows(result: RunResult) -> list[QualityRow]:
    rows = list(_patch_rows(result.quality)) if result.quality else []
    for each in result.configuration_use:
        if not each.reached:
            status, remark = "never reached", "No request to the model held it."
        elif each.used is None:
            status, remark = "reached", "The model was sent it."
        elif each.used:
            status, remark = "used", "The model was offered it, and used it."
        else:
            status, remark = "never used", "The model was offered it."
        rows.append(QualityRow(each.title, status, remark))
    return rows


def named_findings(quality: Quality | None) -> list[tuple[str, CheckFinding]]:
    """Each finding after the name of its check, and then each newly silenced one."""
    if quality is None:
        return []
    found = [(name, finding) for name, check in quality.checks.items() for finding in check.findings]
    return found + [("silenced", finding) for finding in quality.silenced]


def finding_place(finding: CheckFinding) -> str:
    return f"{finding.path}:{finding.line}" if finding.line else finding.path


def finding_words(check: str, finding: CheckFinding) -> str:
    return f"{check} {finding.kind}".rstrip() + f": {finding.message}"


def readiness(result: RunResult) -> str:
    """What is said beside an acceptance. Empty for any other outcome, and if the quality was not measured."""
    if result.outcome != "accepted" or result.ready_to_merge is None:
        return ""
    return "ready to merge" if result.ready_to_merge else "not ready to merge"


def _patch_rows(quality: Quality) -> Iterator[QualityRow]:
    for name, check in quality.checks.items():
        found = f"{counted(len(check.findings), 'new finding')}." if check.findings else "No new finding."
        yield QualityRow(name, check.status, check.reason or found)
    if quality.silenced:
        yield QualityRow("silenced", "warn", f"{counted(len(quality.silenced), 'finding')} newly silenced.")
    remark = _OWN_TESTS[quality.own_tests]
    if quality.own_tests == "fail":
        remark += f": {listed(quality.own_tests_failing, 3)}."
    if quality.own_tests_pass_with_reference is not None:
        remark += f" They {'pass' if quality.own_tests_pass_with_reference else 'fail'} with the reference."
    if quality.own_tests_excused:
        remark += f" Left out as flaky or unable to run here: {listed(quality.own_tests_excused, 3)}."
    yield QualityRow("own tests", quality.own_tests or "not-run", remark)
    if quality.removed_tests:
        remark = f"It removes or skips tests that the commit kept: {listed(quality.removed_tests, 3)}."
        yield QualityRow("removed tests", "warn", remark)
    if quality.changed_lines is not None:
        remark = (
            f"{counted(quality.changed_lines, 'changed line')} of source, "
            f"against the reference's {quality.reference_lines or 0:,}."
        )
        if quality.extra_files:
            remark += f" The reference does not touch {listed(quality.extra_files, 5)}."
        yield QualityRow("size", "-" if quality.size_ratio is None else f"{quality.size_ratio:.2f}x", remark)
