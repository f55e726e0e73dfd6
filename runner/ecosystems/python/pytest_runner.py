"""pytest: the test to plant, and its test ids."""

import posixpath
import re
from collections.abc import Iterable

from runner.ecosystems.base import SwebenchLog, TestRunner

TEST_FILE = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")

_DEFINES_TESTS = re.compile(rb"^\s*(async )?def test|^class \w*Test", re.MULTILINE)
_PLANTED = """

def test_{name}():
    assert "{left}" == "{right}"


class Test{name}(__import__("unittest").TestCase):
    def test_equal(self):
        self.assertEqual("{left}", "{right}")
"""


def holds_tests(path: str, data: bytes) -> bool:
    name = posixpath.basename(path)
    if not name.endswith(".py") or name == "conftest.py":
        return False
    uses_framework = "test" in name or re.search(rb"^(import|from) (pytest|unittest)\b", data, re.MULTILINE)
    named = re.fullmatch(r"test_.*|.*_test\.py|tests\.py", name) and re.search(
        rb"\b(assert|scenarios?|Test\w*)\b", data
    )
    return bool(named or (uses_framework and _DEFINES_TESTS.search(data)))


def owns(path: str, test: str) -> bool:
    return f"{test.partition('::')[0]}.".startswith(
        path.removesuffix("py").removesuffix("__init__.").replace("/", ".")
    )


PYTEST = TestRunner(
    name="pytest",
    command=r"\bpytest\b",
    can_host=lambda path, data: bool(TEST_FILE.search(path)),
    planted=lambda path, data: _PLANTED,
    planted_count=2,
    holds_tests=holds_tests,
    owns=owns,
    isolating={"PYTEST_PLUGINS": "replay_hooks"},
    # JUnit reports an unexpected pass as a pass, so it can be required; SWE-bench's parser does not know it.
    swebench_log=SwebenchLog(
        "parse_log_pytest_v2", "export PYTEST_ADDOPTS=-rA", "sed '/^XPASS /{s/^XPASS/PASSED/;s/ - .*//;}'"
    ),
)


def node_ids(tests: Iterable[str], paths: Iterable[str]) -> dict[str, str]:
    """`tests.test_x.Case::test_y` is `tests/test_x.py::Case::test_y`. An id that names no file stays."""
    files: dict[str, str] = {}
    # A pytest.ini below the top makes ids relative to its folder, so shorter endings of a path count too.
    for path in sorted(paths, key=lambda path: (path.count("/"), not path.endswith(".py"), path)):
        parts = path.split("/")
        for start in range(len(parts)):
            files.setdefault(".".join(parts[start:]).removesuffix(".py"), path)
    return {test: _node_id(test, files) for test in tests}


def _node_id(test: str, files: dict[str, str]) -> str:
    owner, _, name = test.partition("::")
    parts = owner.split(".")
    for end in range(len(parts), 0, -1):
        if name and (path := files.get(".".join(parts[:end]))):
            return "::".join([path, *parts[end:], name])
    return test
