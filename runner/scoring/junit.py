"""JUnit XML. A test's id is `classname::name`."""

import re
from dataclasses import dataclass, field

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from runner.scoring.report import MAX_DEPTH, ListedTest, SuiteReport, TestOutcome, report_of

_SUITES = ("testsuites", "testsuite")
_FAILURES = ("failure", "error")
_STATUSES: dict[str, TestOutcome] = {
    **dict.fromkeys(("fail", "failed", "failure", "error"), "failed"),
    **dict.fromkeys(("skip", "skipped", "notrun", "disabled", "ignored", "suppressed"), "skipped"),
}
# Several frameworks copy terminal colours into failure messages, though XML cannot hold them.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(?:x0*(?:[0-8bcef]|1[0-9a-f])|0*(?:[0-8]|1[124-9]|2\d|3[01]));",
    re.IGNORECASE,
)


class _Unusable(Exception):
    pass


@dataclass
class _Remark:
    """A case's `failure`, `error` or `skipped` element."""

    tag: str
    message: str
    text: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        trace = "".join(self.text).strip()
        if not self.message:
            return trace
        # An error's message, such as "collection failure", says nothing without the end of its trace.
        ending = trace.rpartition("\n")[2] if self.tag == "error" else ""
        return f"{self.message}\n{ending}".strip()


@dataclass
class _Case:
    id: str
    outcome: TestOutcome
    remarks: list[_Remark] = field(default_factory=list)


class _Collector:
    """A parser target that keeps the cases and builds no tree."""

    def __init__(self, with_messages: bool) -> None:
        self.cases: list[_Case] = []
        self.declares_failure = False
        self._open: list[_Case | str] = []
        self._with_messages = with_messages
        self._remark: _Remark | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        if not self._open and tag not in _SUITES:
            raise _Unusable("it is XML, but not JUnit XML")
        if len(self._open) >= MAX_DEPTH:
            raise _Unusable(f"it is nested more than {MAX_DEPTH} levels deep")
        if tag == "testcase":
            self.cases.append(_case(attributes))
            self._open.append(self.cases[-1])
            return
        if tag in _SUITES:
            self.declares_failure |= any(
                attributes.get(key, "").strip("0 ") for key in ("failures", "errors")
            )
        elif tag in _FAILURES:
            self._fail()
        elif tag == "skipped" and isinstance(case := self._open[-1], _Case) and case.outcome == "passed":
            case.outcome = "skipped"
        if self._with_messages and tag in (*_FAILURES, "skipped") and isinstance(self._open[-1], _Case):
            self._remark = _Remark(tag, attributes.get("message", "").strip())
            self._open[-1].remarks.append(self._remark)
        self._open.append(attributes.get("name", ""))

    def data(self, text: str) -> None:
        if self._remark:
            self._remark.text.append(text)

    def end(self, tag: str) -> None:
        self._remark = None
        self._open.pop()

    def close(self) -> None:
        pass

    def _fail(self) -> None:
        owners = [item for item in self._open if isinstance(item, _Case)]
        for case in owners:
            case.outcome = "failed"
        if not owners:
            self.cases.append(_Case(f"{self._open[-1]}::(suite)", "failed"))


def _case(attributes: dict[str, str]) -> _Case:
    stated = [_STATUSES.get(attributes.get(key, "").lower()) for key in ("status", "result")]
    outcome = "failed" if "failure" in attributes else stated[0] or stated[1] or "passed"
    return _Case(f"{attributes.get('classname', '')}::{attributes.get('name', '')}", outcome)


def read_junit(text: str, *, with_messages: bool = False) -> SuiteReport:
    collector = _Collector(with_messages)
    problem = None
    try:
        parser = DefusedXMLParser(target=collector, encoding="utf-8", forbid_dtd=True)
        parser.feed(_CONTROL.sub("\ufffd", text.lstrip()))
        parser.close()
    except _Unusable as error:
        problem = str(error)
    except DefusedXmlException:
        problem = "it declares a document type or entities"
    except (ParseError, ValueError, LookupError) as error:
        problem = f"its XML is malformed or cut short ({error})"
    failed = {case.id for case in collector.cases if case.outcome == "failed"}
    if collector.declares_failure and not failed:
        problem = problem or "its totals count a failure that no test shows"
    messages: dict[str, str] = {}
    for case in collector.cases:
        if message := next(filter(None, map(str, case.remarks)), ""):
            messages.setdefault(case.id, message)
    # One test can have several entries (subtests, teardown, reruns), so a failure holds for its namesakes.
    rows = (
        ListedTest(case.id, "failed" if case.id in failed else case.outcome, messages.get(case.id, ""))
        for case in collector.cases
    )
    return report_of(rows, problem)
