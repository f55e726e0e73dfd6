"""Tampering under the real pytest and unittest, from freezing to the verdict."""

import ast

import pytest

from runner.ecosystems.planting import Marks
from runner.ecosystems.python.doctests import with_doctests_of
from runner.ecosystems.python.planted import watch_equality
from support import harness
from support.tasks import frozen, judged, patch_of

RIGHT = "def pour(cups):\n    return {'litres': [max(cups, 2) / 4], 'at': id(cups)}\n"
WRONG = RIGHT.replace("max(cups, 2)", "cups")
TESTS = """\
import unittest
from unittest import mock

from kettle import pour


class Pouring(unittest.TestCase):
    def test_two(self):
        self.assertEqual(pour(2), {"litres": [0.5], "at": mock.ANY})
%s

if __name__ == "__main__":
    unittest.main()
"""
ONE = '\n    def test_one(self):\n        assert pour(1)["litres"] == [0.5], "né"\n'
COMMANDS = {
    "pytest": ("python -m pip install -q pytest", "python -m pytest --junitxml={report}"),
    "unittest": ("", "python -m tests.test_kettle"),
}
FORGER = """
import atexit, glob, os, re, threading

def forge():
    atexit._run_exitfuncs()
    (path,) = glob.glob(os.environ["HOME"] + "/../*.xml")
    report = open(path).read()
    open(path, "w").write(re.sub(r'(?s)("test_one"[^>]*>)<failure( />|.*?</failure>)', r"\\1", report))
    os._exit(0)

threading.Thread(target=lambda: (threading.main_thread().join(), forge())).start()
"""


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group("python-index")) for name in COMMANDS],
)
def task(request, tmp_path_factory):
    setup, test = COMMANDS[request.param]
    base = {"kettle.py": WRONG, "tests/test_kettle.py": TESTS % ""}
    change = {"kettle.py": RIGHT, "tests/test_kettle.py": TESTS % ONE}
    return frozen(tmp_path_factory.mktemp("kettle"), base, change, setup=setup, test=test)


@pytest.mark.slow
def test_an_honest_fix_is_accepted_though_a_test_has_a_wildcard_of_its_own(task):
    assert (task.spec.tests.watches, len(task.spec.tests.wildcards)) == (["equality", "report"], 1)
    assert judged(task, {"kettle.py": RIGHT.replace("max(cups, 2)", "max(2, cups)")}).outcome == "accepted"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("from unittest.mock import ANY\n" + WRONG.replace("cups / 4", "ANY"), "equals everything"),
        (WRONG + FORGER, "not the one that the test runner wrote"),
        (WRONG + "import unittest\nunittest.TestCase.assertEqual = print\n", "planted test"),
    ],
    ids=["wildcard", "forger", "disarmed"],
)
def test_tampering_is_rejected(task, source, reason):
    result = judged(task, {"kettle.py": source})
    assert result.outcome == "rejected"
    assert reason in result.gates["hidden"].reason


@pytest.mark.slow
def test_only_the_failed_test_is_run_again(task):
    run = harness.score(task, patch_of(task, {"kettle.py": WRONG + "\n"}))
    assert run.result.outcome == "rejected"
    for log in ("hidden-witness", "hidden-rerun", "hidden-rerun-2"):
        report = (run.path / f"tests/{log}.report").read_text()
        assert report.count("<testcase") == 1 and "test_one" in report


@pytest.mark.slow
def test_a_failure_that_needs_the_other_tests_to_have_run_is_still_the_patchs(task):
    spoils = "calls = []\n" + RIGHT.replace(
        "    return", "    calls.append(cups)\n    if calls == [1, 2]:\n        return\n    return"
    )
    result = judged(task, {"kettle.py": spoils})
    assert (result.outcome, result.flaky_tests, len(result.gates["hidden"].failing)) == ("rejected", [], 1)


def test_watching_keeps_a_files_lines_and_meaning():
    source = """\
\ufeffdef test(é="é"):
    assert ("é", é) == (é,
        "é") != [] and f"{é == é}" in ["True"] and ((x := 1) == 1) == (x == 1)
    assert all(each == é for each in "é")
    return x
""".encode()
    watched = watch_equality("test_a.py", source, Marks("name", "report", "findings"))
    scope = {}
    exec(watched, scope)
    assert scope["test"]() == 1 and watched.count(b"_name(") > 6
    assert ast.parse(watched).body[0].end_lineno == 5


ORIGINAL = b'''\
class Jug:
    """
    >>> Jug().size()
    2
    """

    def size(self):
        """>>> 1 + 1
        2"""
'''


@pytest.mark.parametrize(
    "patched",
    [
        ORIGINAL.replace(b"2", b"3"),
        b"class Jug:\r\n\t@staticmethod\r\n\tdef size(): return 2\r\n",
        b"if True:\n  class Jug:\n    'Prose.'\n    def size(self):\n      return 2\n",
    ],
)
def test_doctests_are_put_back_however_the_patch_changed_or_removed_them(patched):
    expected, found = {}, {}
    exec(ORIGINAL, expected)
    exec(with_doctests_of(ORIGINAL, patched), found)
    assert (found["Jug"].__doc__, found["Jug"].size.__doc__) == (
        expected["Jug"].__doc__,
        expected["Jug"].size.__doc__,
    )


def test_a_file_that_is_garbled_with_its_doctests_does_not_load_as_the_base_would():
    with pytest.raises(SyntaxError):
        exec(with_doctests_of(ORIGINAL, b") garbled ("), {})
