"""JUnit XML. A test's id is `classname::name`."""

import re
from dataclasses import dataclass

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from runner.scoring.report import MAX_DEPTH, Outcome, Report, report_of

_SUITES = ("testsuites", "testsuite")
_FAILURES = ("failure", "error")
_STATUSES: dict[str, Outcome] = {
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
class _Case:
    id: str
    outcome: Outcome


class _Collector:
    """A parser target that keeps the cases and builds no tree."""

    def __init__(self) -> None:
        self.cases: list[_Case] = []
        self.declares_failure = False
        self._open: list[_Case | str] = []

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
        self._open.append(attributes.get("name", ""))

    def end(self, tag: str) -> None:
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


def read_junit(text: str) -> Report:
    collector = _Collector()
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
    # One test can have several entries (subtests, teardown, reruns), so a failure holds for its namesakes.
    return report_of(((c.id, "failed" if c.id in failed else c.outcome) for c in collector.cases), problem)
