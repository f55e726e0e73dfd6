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
    """None if they were not run."""
    size_ratio: float | None = None
    """Changed lines of source, over the reference's."""

    @property
    def failed_checks(self) -> list[str]:
        return [name for name, check in self.checks.items() if check.status == "fail"]
