"""Which tests run while a commit is frozen, and which the task keeps."""

import logging
import re

import anyio
import pytest

from runner.ecosystems import roles_of
from runner.ecosystems.project import Project
from runner.formats.task_options import FreezeOptions
from runner.freezing.freeze import freeze
from runner.freezing.validate import first_runs, repeats, suite
from runner.scoring import suites
from runner.scoring.related_tests import changed_test_files
from runner.self_checks.calibrate import calibrate
from support import harness
from support.cli import replay
from support.tasks import history, judged, refusal

TEST = """import unittest

from shop import {0}


class Case(unittest.TestCase):
    def test_it(self):
        assert {1}
"""
BASE = {
    "shop/__init__.py": "",
    "shop/till.py": "FLOAT = 1\n",
    "shop/door.py": "OPEN = True\n",
    "tests/__init__.py": "",
    "tests/test_door.py": TEST.format("door", "door.OPEN"),
    "tests/test_counting.py": TEST.format("till", "till.FLOAT < 5"),
}
FIX = {"shop/till.py": "FLOAT = 2\n", "tests/test_float.py": TEST.format("till", "till.FLOAT > 1")}
OPTIONS = {"setup": "", "test": "REPLAY_UNITTEST_REPORT={report} python -m unittest {tests}", "repeat": 1}


def test_a_commit_with_no_failing_test_is_refused_after_only_its_changed_tests(tmp_path, caplog):
    repo = history(tmp_path, BASE, FIX | {"tests/test_float.py": TEST.format("till", "till.FLOAT")})
    with caplog.at_level(logging.DEBUG, "runner"):
        assert refusal(repo, tmp_path / "task", **OPTIONS).code == "no-fail-to-pass"
    runs = [
        each.msg
        for each in caplog.records
        if "command-started" in each.msg and "profile='verify'" in each.msg
    ]
    assert len(runs) == 2 and all("unittest tests.test_float'" in run for run in runs)


def test_a_quick_suite_is_required_whole(tmp_path):
    task = harness.freeze(history(tmp_path, BASE, FIX), tmp_path / "task", **OPTIONS)
    assert (task.spec.tests.selected, len(task.required().pass_to_pass)) == ({}, 2)


@pytest.mark.slow
def test_a_slow_suite_is_narrowed_to_the_changed_and_related_files_unless_it_is_demanded(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(first_runs, "QUICK_SECONDS", 3)
    repo = history(
        tmp_path, BASE | {"tests/test_door.py": TEST.format("door", "not __import__('time').sleep(3.5)")}, FIX
    )
    task = harness.freeze(repo, tmp_path / "task", **OPTIONS)
    assert list(task.spec.tests.selected) == ["tests/test_counting.py", "tests/test_float.py"]
    assert "tests/test_counting.py" in replay("show", task.path, expect=0).out
    assert judged(task, {"shop/till.py": "FLOAT = 3\n"}).outcome == "accepted"
    assert judged(task, {"shop/till.py": "FLOAT = 9\n"}).gates["visible"].failing == [
        "tests.test_counting.Case::test_it"
    ]
    prompt = (harness.attempt(task, "true").path / "prompt.md").read_text()
    assert "unittest TESTS" in prompt and "test_float" not in prompt
    whole = harness.freeze(repo, tmp_path / "whole", "main", **OPTIONS, whole_suite=True)
    assert "tests.test_door.Case::test_it" in whole.required().pass_to_pass


def test_changed_data_leads_to_the_tests_that_name_it_or_its_folder():
    files = {"t/test_a.py": "load('prices')", "t/test_b.py": "glob('cases/*')", "t/test_c.py": "pricesless"}
    tree = Project(set(files), lambda path: files[path].encode())
    assert changed_test_files(["t/cases/prices.yml"], files, tree) == ["t/test_a.py"]
    assert changed_test_files(["t/cases/other.yml"], files, tree) == ["t/test_b.py"]
    assert changed_test_files(["t/unknown.yml"], files, tree) == []
    assert changed_test_files(["t/unknown.yml"], ["t/test_c.py"], tree) == ["t/test_c.py"]


@pytest.mark.parametrize(
    ("snapshot", "owner"),
    [
        ("t/cli/test_help/test_usage_short_.txt", "t/cli/test_help.py"),
        ("t/__snapshots__/test_help.ambr", "t/test_help.py"),
        ("src/__snapshots__/index.test.js.snap", "src/index.test.js"),
        ("other/test_help/usage.txt", None),
    ],
)
def test_a_changed_snapshot_leads_to_the_test_file_after_which_it_is_named(snapshot, owner):
    files = ["t/test_help.py", "t/cli/test_help.py", "t/cli/test_rest.py", "src/index.test.js"]
    tree = Project(set(files), lambda path: b"")
    assert changed_test_files([snapshot], files, tree) == [owner] * bool(owner)


def test_an_environment_in_which_many_tests_fail_is_said_to_be_poor(tmp_path):
    broken = {f"tests/test_{name}.py": TEST.format("till", "__import__('absent_kit')") for name in "abc"}
    task = harness.freeze(history(tmp_path, BASE | broken, FIX), tmp_path / "task", **OPTIONS)
    (note,) = task.spec.notes
    assert "3 tests fail with the fix too" in note and "No module named 'absent_kit'" in note


@pytest.mark.slow
@pytest.mark.parametrize("cores", [1, 2])
def test_a_cheap_suite_runs_four_times_and_only_changed_files_run_more(tmp_path, caplog, monkeypatch, cores):
    monkeypatch.setattr(suite, "_MIN_LANE_SECONDS", -1)
    repo = history(tmp_path, BASE, FIX)
    options = FreezeOptions(**OPTIONS | {"repeat": 3, "review": False, "jobs": cores})
    with caplog.at_level(logging.DEBUG, "runner"):
        task = anyio.run(lambda: freeze(repo.path, "HEAD", tmp_path / "task", options))
    runs = [
        each.msg for each in caplog.records if "command-started" in each.msg and "-m unittest" in each.msg
    ]
    assert sum("tests.test_float" not in run for run in runs) == 4
    assert len({re.search(r"-verify-\d", run)[0] for run in runs}) == cores
    required = task.required()
    assert (required.fail_to_pass, required.unstable) == (["tests.test_float.Case::test_it"], [])
    assert (
        required.visible
        == required.pass_to_pass
        == [
            "tests.test_counting.Case::test_it",
            "tests.test_door.Case::test_it",
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("unfixed", ["False", "__import__('os')._exit(9)"])
def test_a_spare_core_finds_the_same_fail_to_pass_tests_in_unchanged_files(tmp_path, monkeypatch, unfixed):
    monkeypatch.setattr(suite, "_MIN_LANE_SECONDS", -1)
    old = {"tests/test_change.py": TEST.format("till", f"till.FLOAT == 2 or {unfixed}")}
    repo, options = history(tmp_path, BASE | old, FIX), FreezeOptions(**OPTIONS, review=False)
    alone, beside = (
        anyio.run(
            freeze, repo.path, "HEAD", tmp_path / str(cores), options.to(FreezeOptions, jobs=cores)
        ).required()
        for cores in (1, 2)
    )
    assert alone == beside
    assert beside.fail_to_pass == ["tests.test_change.Case::test_it", "tests.test_float.Case::test_it"]


def test_a_repeat_that_hangs_by_chance_costs_neither_the_task_nor_the_whole_time_limit(tmp_path, monkeypatch):
    real, stalls, limits = suite.run_suite, ["sleep 500; "], []

    async def stalling(workspace, tests, overlays, *more, **named):
        if stalls and overlays[0] and overlays[1] and any("3 times" in line for line in said):
            tests = tests.model_copy(update={"command": stalls.pop() + tests.command})
            limits.append(tests.timeout_seconds)
        return await real(workspace, tests, overlays, *more, **named)

    monkeypatch.setattr(suite, "run_suite", stalling)
    monkeypatch.setattr("runner.scoring.suites.LEAST_HANG_SECONDS", 4)
    repo, said = history(tmp_path, BASE, FIX), []
    options = FreezeOptions(**OPTIONS | {"repeat": 3, "review": False})
    task = anyio.run(freeze, repo.path, "HEAD", tmp_path / "task", options, said.append)
    assert (task.required().fail_to_pass, task.required().unstable) == (
        ["tests.test_float.Case::test_it"],
        [],
    )
    assert limits == [task.spec.tests.timeout_seconds] and limits[0] < 100


def whole_runs(caplog):
    started = [each.msg for each in caplog.records if "command-started" in each.msg]
    return sum("-m unittest" in run and "unittest tests." not in run for run in started)


@pytest.fixture
def costly(monkeypatch):
    """Makes every suite count as one whose unchanged files are not cheap to run."""
    monkeypatch.setattr(repeats, "_CHEAP_SECONDS", -1000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "runs", "hosts"),
    [
        ({"tests/test_door.py": TEST.format("door", "not door.OPEN")}, 1, 3),
        (
            {
                "tests/test_door.py": "import unittest\nraise unittest.SkipTest()\n"
                + BASE["tests/test_door.py"]
            },
            1,
            2,
        ),
        ({"tests/test_door.py": TEST.format("door", "len(open(__file__).read()) < 200")}, 3, None),
    ],
    ids=["fails-anyway", "is-skipped", "notices"],
)
def test_planting_shares_the_one_whole_run_unless_a_test_notices(
    tmp_path, caplog, costly, change, runs, hosts
):
    repo = history(tmp_path, BASE | change, FIX)
    with caplog.at_level(logging.DEBUG, "runner"):
        task = harness.freeze(repo, tmp_path / "task", **OPTIONS, review=False)
    if hosts:
        assert (whole_runs(caplog), len(task.spec.tests.planted_in)) == (runs, hosts)
        assert judged(task, {"shop/till.py": "FLOAT = 3\n"}).outcome == "accepted"
    else:
        assert whole_runs(caplog) >= runs and not task.required().still_failing


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["", "import os\n"])
def test_a_costly_suite_runs_once_to_freeze_and_once_to_calibrate_with_the_same_lists(
    tmp_path, caplog, monkeypatch, imports
):
    counting = BASE["tests/test_counting.py"]
    old = counting + "\n    def test_one(self):\n        assert till.FLOAT == 1\n"
    old += "\n    def test_gone(self):\n        assert till.FLOAT\n"
    new = imports + counting + "\n    def test_more(self):\n        assert till.FLOAT > 1\n"
    change = {"shop/till.py": "FLOAT = 2\nSPARE = 1\n", "tests/test_counting.py": new}
    repo = history(tmp_path, BASE | {"tests/test_counting.py": old}, change)
    cheap = harness.freeze(repo, tmp_path / "cheap", **OPTIONS | {"repeat": 3}, review=False)
    monkeypatch.setattr(repeats, "_CHEAP_SECONDS", -1000)
    with caplog.at_level(logging.DEBUG, "runner"):
        task = harness.freeze(repo, tmp_path / "task", "main", **OPTIONS | {"repeat": 3})
        assert whole_runs(caplog) == 1
        found = anyio.run(calibrate, [task], tmp_path / "calibration")
        assert whole_runs(caplog) == 2
    assert (found.surprises, found.not_run) == ([], [])
    assert task.required() == cheap.required().model_copy(update={"run_on_base": ["tests/test_counting.py"]})
    assert task.spec.tests == cheap.spec.tests and task.spec.tests.planted_in
    replay("audit", tmp_path / "calibration", "--rescore", expect=0)


def test_the_review_of_a_changed_table_of_cases_runs_only_the_files_that_fail_by_it(tmp_path, caplog):
    reader = "from tests.cases import LEAST\n" + TEST.format("till", "till.FLOAT >= LEAST")
    base = BASE | {"tests/cases.py": "LEAST = 1\n", "tests/test_least.py": reader}
    fix = "FLOAT = 1\nif FLOAT < 2:\n    FLOAT = 2\n"
    repo = history(tmp_path, base, {"shop/till.py": fix, "tests/cases.py": "LEAST = 2\n"})

    def forget_until_the_review(line):
        if line == "Reviewing the task":
            caplog.clear()

    with caplog.at_level(logging.DEBUG, "runner"):
        anyio.run(
            freeze, repo.path, "HEAD", tmp_path / "task", FreezeOptions(**OPTIONS), forget_until_the_review
        )
    started = [each.msg for each in caplog.records if "command-started" in each.msg]
    assert "unittest tests.test_least'" in next(run for run in started if "-m unittest" in run)


@pytest.mark.slow
@pytest.mark.parametrize("helper", ["tests/__init__.py", "tests/common.py", "tests/base_for_tests.py"])
def test_nothing_is_planted_in_a_helper_that_runs_only_when_it_is_named(tmp_path, costly, helper):
    shared = "import unittest\n\n\nclass SharedTestCase(unittest.TestCase):\n    pass\n"
    base = {path: text for path, text in BASE.items() if path != "tests/test_door.py"} | {helper: shared}
    options = OPTIONS | {
        "setup": "pip install pytest",
        "test": "python -m pytest {tests} --junitxml={report}",
    }
    task = harness.freeze(history(tmp_path, base, FIX), tmp_path / "task", **options, review=False)
    assert task.spec.tests.planted_in == ["tests/test_float.py", "tests/test_counting.py"]
    assert judged(task, {"shop/till.py": "FLOAT = 2\n"}).outcome == "accepted"


@pytest.mark.slow
def test_a_doctest_that_the_fix_adds_is_not_required_and_costs_no_further_whole_run(tmp_path, costly):
    loader = "import doctest\n\n\ndef load_tests(loader, tests, _):\n    return doctest.DocTestSuite('shop.till')\n"
    till = 'FLOAT = {}\n\n\nclass Bell:\n    def ring(self):\n        """\n        >>> Bell().ring()\n        """\n'
    example = '\n\ndef {0}():\n    """\n    >>> {0}()\n    """\n'
    base = BASE | {"shop/till.py": till.format(1) + example.format("lid"), "tests/test_examples.py": loader}
    repo = history(tmp_path, base, FIX | {"shop/till.py": till.format(2) + example.format("ring")})
    required = harness.freeze(repo, tmp_path / "task", **OPTIONS, review=False).required()
    assert [test for test in required.pass_to_pass if "ring" in test] == ["shop.till.Bell::ring"]
    assert required.from_fix == ["shop.till::ring"] and required.run_on_base


@pytest.mark.slow
def test_an_unchanged_files_test_is_waived_only_if_the_base_lacks_it_too(tmp_path, costly):
    each_name = TEST.format("till", "True") + (
        "\n\nfor name in filter(str.isupper, vars(till)):\n    setattr(Case, f'test_{name}', lambda self: None)\n"
    )
    base = BASE | {"shop/till.py": "FLOAT = 1\nLID = 0\n", "tests/test_names.py": each_name}
    repo = history(tmp_path, base, FIX | {"shop/till.py": "STEP = 1\nFLOAT = 1 + STEP\nLID = 0\n"})
    task = harness.freeze(repo, tmp_path / "task", **OPTIONS, review=False)
    assert "tests.test_names.Case::test_STEP" in task.required().pass_to_pass
    assert judged(task, {"shop/till.py": "FLOAT = 2\nLID = 0\n"}).outcome == "accepted"
    assert judged(task, {"shop/till.py": "FLOAT = 2\n"}).outcome == "rejected"


@pytest.mark.slow
def test_a_patch_gains_nothing_where_an_earlier_test_does_the_fixs_work(tmp_path, costly):
    exported = TEST.format("door", "hasattr(__import__('shop'), 'till')")
    change = {"shop/__init__.py": "from shop import till\n", "tests/test_float.py": exported}
    task = harness.freeze(history(tmp_path, BASE, change), tmp_path / "task", **OPTIONS, review=False)
    assert judged(task, {"shop/__init__.py": "import shop.till\n"}).outcome == "accepted"
    idle = judged(task, {"shop/__init__.py": "# Nothing.\n"})
    assert (idle.outcome, idle.gates["hidden"].failing) == ("rejected", ["tests.test_float.Case::test_it"])


@pytest.mark.parametrize(
    ("new", "written"),
    [
        ("import b\nN = [1]\nM = 2\ndef test_a(): N\ndef test_c(): M\n", {"test_b", "test_c"}),
        ("N = [1, 2]\ndef test_a(): N\ndef test_b(): 1\ndef test_c(): 1\n", None),
    ],
)
def test_only_the_written_tests_run_alone_unless_what_the_others_use_has_changed(new, written):
    old = b"import a\nN = [1]\ndef test_a(): N\ndef test_b(): 1\n"
    assert roles_of("test_it.py").written_tests(old, new.encode()) == written


def test_a_test_that_fails_only_after_another_stays_fail_to_pass(tmp_path):
    leak = TEST.format("till", "not till.__dict__.update(USED=till.FLOAT == 1)")
    leak += "\n    def test_later(self):\n        assert not getattr(till, 'USED', False)\n"
    repo = history(tmp_path, BASE, FIX | {"tests/test_float.py": leak})
    required = harness.freeze(repo, tmp_path / "task", **OPTIONS | {"repeat": 2}).required()
    assert (required.fail_to_pass, required.unstable) == (["tests.test_float.Case::test_later"], [])


def test_a_test_that_needs_another_host_is_said_to(tmp_path):
    unreachable = "exec(\"raise OSError(101, 'Network is unreachable')\")"
    repo = history(tmp_path, BASE, FIX | {"tests/test_float.py": TEST.format("till", unreachable)})
    assert "tests have no network" in refusal(repo, tmp_path / "task", **OPTIONS).message


def test_an_id_that_holds_the_time_neither_shows_a_fix_nor_narrows_the_suite(tmp_path):
    stamp = "__import__('datetime').datetime.utcnow().strftime('test_at%Y%m%d_%f')"
    stamped = f"\n\nsetattr(Case, {stamp}, lambda self: None)\n"
    for name in "ab":
        (tmp_path / name).mkdir()
    fixing, idle = (
        history(tmp_path / name, BASE, FIX | {"tests/test_float.py": TEST.format("till", check) + stamped})
        for name, check in (("a", "till.FLOAT > 1"), ("b", "till.FLOAT"))
    )
    task = harness.freeze(fixing, tmp_path / "task", **OPTIONS)
    assert (task.spec.tests.selected, len(task.required().fail_to_pass)) == ({}, 1)
    assert refusal(idle, tmp_path / "other", **OPTIONS).code == "no-fail-to-pass"


@pytest.mark.slow
@pytest.mark.parametrize(("given", "shortened"), [({}, True), ({"test_timeout_seconds": 600}, False)])
def test_where_the_base_hangs_a_wrong_patch_does_not_wait_out_the_default_limit(
    tmp_path, monkeypatch, given, shortened
):
    monkeypatch.setattr(suites, "LEAST_HANG_SECONDS", 5)
    hanging = TEST.format("till", "till.FLOAT > 1 or __import__('time').sleep(999)")
    repo = history(tmp_path, BASE, FIX | {"tests/test_float.py": hanging})
    task = harness.freeze(repo, tmp_path / "task", **OPTIONS, **given, review=False)
    assert task.required().fail_to_pass == ["tests.test_float.Case::test_it"]
    assert task.spec.tests.timeout_seconds < 100 if shortened else task.spec.tests.timeout_seconds == 600


@pytest.mark.slow
def test_the_limit_is_shortened_too_where_only_an_unchanged_test_hangs_the_base(tmp_path, monkeypatch):
    monkeypatch.setattr(suites, "LEAST_HANG_SECONDS", 5)
    hanging = TEST.format("till", "till.FLOAT > 1 or __import__('time').sleep(999)")
    repo = history(tmp_path, BASE | {"tests/test_waiting.py": hanging}, FIX)
    task = harness.freeze(repo, tmp_path / "task", **OPTIONS, review=False)
    assert "tests.test_waiting.Case::test_it" in task.required().fail_to_pass
    assert task.spec.tests.timeout_seconds < 100
