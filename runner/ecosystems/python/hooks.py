"""Runs inside a task's tests, as `replay_hooks`, on any Python from 3.6. It uses only the standard library.

With `$REPLAY_UNITTEST_REPORT` it writes unittest's results there as JUnit XML, whatever command runs them.
It is also a pytest plugin. Under both it names the running test in `$REPLAY_RUNNING`, and skips those in
`$REPLAY_LEAVE_OUT`, so that a test which crashes the base does not take the others with it. `$REPLAY_ONLY`
lists the last names of the only tests to run.
"""

import atexit
import json
import os
import sys
import unittest
from typing import Any
from xml.etree import ElementTree

_VARIABLES = ("REPLAY_UNITTEST_REPORT", "REPLAY_RUNNING", "REPLAY_LEAVE_OUT", "REPLAY_ONLY")
_REPORT, _RUNNING, _LEAVE_OUT, _ONLY = map(os.environ.get, _VARIABLES)
_TOP = os.path.join(os.getcwd(), "")
_left_out = json.loads(_LEAVE_OUT or "[]")
_only = json.loads(_ONLY or "[]")
after_writing: Any = []
"""Functions to call once the report is written."""
_open, _pid = open, os.getpid  # Tests may replace these while they run.
_OUTCOMES = {
    "addSuccess": "passed",
    "addError": "error",
    "addFailure": "failure",
    "addUnexpectedSuccess": "mended",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def _mark_running(name: str) -> None:
    """Processes that the tests start must not report too, so from now on they do not get the variables."""
    for variable in _VARIABLES:
        os.environ.pop(variable, None)
    if os.environ.get("PYTEST_PLUGINS") == __name__:
        del os.environ["PYTEST_PLUGINS"]
    if _RUNNING:
        with _open(_RUNNING, "w", encoding="utf-8") as file:
            file.write(name)


def _is_wanted(test: str, name: str) -> bool:
    return test not in _left_out and (not _only or name in _only)


def pytest_collection_modifyitems(items: Any) -> None:
    items[:] = [item for item in items if _is_wanted(item.nodeid, item.name.partition("[")[0])]


def pytest_runtest_logstart(nodeid: str) -> None:
    _mark_running(nodeid)


def pytest_sessionfinish() -> None:
    _mark_running("")


class _Recorder:
    """Hears the outermost result object only, since a test may run tests of its own."""

    def __init__(self, report: str) -> None:
        self._report, self._pid = report, _pid()
        self._suite = ElementTree.Element("testsuite")
        self._running: Any = None
        self._outcomes: Any = set()

    def hear(self, event: str, result: Any, test: Any, *details: Any) -> None:
        if _pid() != self._pid or (self._running and self._running[0] is not result):
            return
        if event == "startTest":
            self._running, self._outcomes = (result, test), set()
            _mark_running(test.id())
        elif event == "stopTest":
            self._add(test, self._outcomes)
            self._running = None
        elif event != "addSubTest" or details[1] is not None:
            self._outcomes.add(_OUTCOMES.get(event, "failure"))
            if not self._running:  # A class or module failed to set up, or was skipped whole.
                self._add(test, {_OUTCOMES.get(event, "failure")})

    def write(self) -> None:
        if _pid() != self._pid or not len(self._suite):
            return
        if not self._running:
            _mark_running("")
        if os.path.exists(self._report):  # A command may run several suites in turn.
            self._suite.extend(ElementTree.parse(self._report).getroot())
        ElementTree.ElementTree(self._suite).write(self._report, "utf-8")
        for function in after_writing:
            function()

    def _add(self, test: Any, outcomes: "set[str]") -> None:
        owner, _, name = test.id().rpartition(".")
        module = type(test).__module__
        path = os.path.abspath(getattr(sys.modules.get(module), "__file__", None) or "/")
        if path.startswith(_TOP) and owner.startswith(module + "."):
            # By its file, so that an id does not depend on how the module was imported.
            owner = (
                os.path.splitext(path[len(_TOP) :])[0].replace("/__init__", "").replace("/", ".")
                + owner[len(module) :]
            )
        case = ElementTree.SubElement(
            self._suite, "testcase", classname=ascii(owner)[1:-1], name=ascii(name)[1:-1]
        )
        if outcomes & {"error", "failure"} or not outcomes:
            ElementTree.SubElement(case, "failure")
        elif "mended" in outcomes:
            ElementTree.SubElement(case, "failure", message="Unexpected success")
        elif "passed" not in outcomes:
            ElementTree.SubElement(case, "skipped")


def _listen(recorder: _Recorder, event: str) -> None:
    original = getattr(unittest.TestResult, event)

    def method(result: Any, test: Any, *details: Any, **named: Any) -> Any:
        recorder.hear(event, result, test, *details, *named.values())
        return original(result, test, *details, **named)

    setattr(unittest.TestResult, event, method)


def _record(report: str) -> None:
    recorder, run = _Recorder(report), unittest.TestCase.run
    for event in ("startTest", "stopTest", "addSubTest", *_OUTCOMES):
        _listen(recorder, event)
    atexit.register(recorder.write)

    def run_unless_left_out(self: Any, result: Any = None) -> Any:
        return run(self, result) if _is_wanted(self.id(), self.id().rpartition(".")[2]) else result

    if _left_out or _only:
        unittest.TestCase.run = run_unless_left_out  # type: ignore[method-assign]


if _REPORT:
    _record(_REPORT)
