"""What a result says of a patch beyond the five gates. None of it changes the outcome."""

from typing import Literal

from pydantic import Field

from runner.formats.base import Record

OwnTests = Literal["prove-fix", "pass-anyway", "fail", "none"]


class CheckFinding(Record):
    """One complaint of a linter, formatter, type checker or build."""

    path: str = ""
    """From the repository's root. Empty if the check named no file."""
    line: int = 0
    """In the file as the patch leaves it. 0 if the check named none."""
    kind: str = ""
    """The rule, such as `F401`."""
    message: str


class CheckResult(Record):
    status: Literal["pass", "fail", "not-run"]
    reason: str = ""
    findings: list[CheckFinding] = Field(default_factory=list)
    """Those that the patch is blamed for."""


class Quality(Record):
    checks: dict[str, CheckResult] = Field(default_factory=dict)
    silenced: list[CheckFinding] = Field(default_factory=list)
    """The comments and attributes, such as `noqa`, with which the patch newly silences a check."""
    own_tests: OwnTests | None = None
    """Of the tests that the patch adds or changes. None if they could not be run."""
    own_tests_failing: list[str] = Field(default_factory=list)
    own_tests_excused: list[str] = Field(default_factory=list)
    """Those that failed by chance, or for want of something on this machine."""
    own_tests_pass_with_reference: bool | None = None
    removed_tests: list[str] = Field(default_factory=list)
    """Tests that the commit kept, and that the patch removes or skips."""
    size_ratio: float | None = None
    """`changed_lines` over `reference_lines`."""
    changed_lines: int | None = None
    """Lines of source that the patch adds or removes, leaving out tests."""
    reference_lines: int | None = None
    extra_files: list[str] = Field(default_factory=list)
    """What the patch touches and the reference does not, leaving out tests."""

    @property
    def failed_checks(self) -> list[str]:
        return [name for name, check in self.checks.items() if check.status == "fail"]
