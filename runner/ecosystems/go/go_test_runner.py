"""`go test -json`. A test's id is `import/path::TestName/subtest`."""

import json
import posixpath
import re
import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterator

from runner.ecosystems.base import Results, TestRunner
from runner.ecosystems.go.outline import GoOutline, outline_of
from runner.ecosystems.planting import Planter
from runner.formats.task import TestOutcome

_OUTCOMES: dict[str, TestOutcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_WHOLE_PACKAGE = "(package)"
_FAILURES = ('t.Errorf("{left}")', 't.Fatal("{right}")')
_TESTIFY = ("/testify/assert", "/testify/require")


def read_events(text: str) -> Results:
    """A test that started and has no result crashed its package, whose later tests then never ran."""
    outcomes: dict[tuple[str, str], TestOutcome] = {}
    ended: dict[str, str] = {}
    broke_off = False
    for package, test, action, output in _events(text):
        broke_off |= output.startswith("panic: ")
        if test and (action == "run" or action in _OUTCOMES):
            outcomes[package, test] = _OUTCOMES.get(action, "failed")
        elif not test and action in _OUTCOMES:
            ended[package] = action
    failing = {package for (package, _), outcome in outcomes.items() if outcome == "failed"}
    unexplained = {*ended, *(package for package, _ in outcomes)} - failing
    for package in sorted(unexplained):
        if ended.get(package, "fail") == "fail":
            outcomes[package, _WHOLE_PACKAGE], broke_off = "failed", True
    return Results([(f"{package}::{test}", fate) for (package, test), fate in outcomes.items()], broke_off)


def _messages(text: str) -> dict[str, str]:
    said = defaultdict(list)
    for package, test, _, output in _events(text):
        if test and not output.lstrip().startswith(("=== ", "--- ")):
            said[f"{package}::{test}"].append(output)
    return {test: textwrap.dedent("".join(lines)).strip() for test, lines in said.items()}


def _events(text: str) -> Iterator[tuple[str, str, str, str]]:
    for line in text.split("\n"):
        try:
            event = json.loads(line) if line.startswith('{"') else {}
        except (ValueError, RecursionError):
            continue
        if "Action" in event and "Package" in event:
            package, test, action, output = (
                str(event.get(key, "")) for key in ("Package", "Test", "Action", "Output")
            )
            yield package, test, action, output


def _holds_tests(path: str, data: bytes) -> bool:
    """Go passes over `testdata`, and whatever starts with a dot or an underscore."""
    passed_over = re.search(r"(^|/)(testdata/|vendor/|[._])", path)
    if passed_over or not path.endswith("_test.go"):
        return False
    functions = _outline(path, data).functions
    return any(name.startswith(("Test", "Example", "Fuzz")) and name != "TestMain" for name in functions)


def _can_host(path: str, data: bytes) -> bool:
    return _holds_tests(path, data) and "testing" in _outline(path, data).unrenamed_imports


def _outline(path: str, data: bytes) -> GoOutline:
    return outline_of(path, data.decode(errors="replace"))


def _planted(path: str, data: bytes) -> str:
    libraries = (each for each in _outline(path, data).unrenamed_imports if each.endswith(_TESTIFY))
    claims = (f'{posixpath.basename(each)}.Equal(t, "{{left}}", "{{right}}")' for each in libraries)
    return "".join(
        f"\nfunc Test_{{name}}_{number}(t *testing.T) {{{{ {claim} }}}}\n"
        for number, claim in enumerate((*_FAILURES, *claims), 1)
    )


def _only(tests: Collection[str]) -> dict[str, str]:
    names = sorted({test.partition("::")[2].partition("/")[0] for test in tests})
    return {"GOFLAGS": f"-run=^({'|'.join(names)})$"} if all(map(str.isidentifier, names)) else {}


GO_TEST = TestRunner(
    name="go",
    command=r"\bgo test\b",
    planter=Planter(
        can_host=_can_host,
        source=_planted,
        count=len(_FAILURES),
    ),
    only=_only,
    read=read_events,
    messages=_messages,
    holds_tests=_holds_tests,
    compiles_together=True,
    argument=lambda path, paths: f"./{posixpath.dirname(path)}",
)
