"""A patch is accepted only once the tests that its task does not require have run with it too."""

import functools

import pytest

from runner.formats.loading import dump_toml
from runner.freezing.validate import first_runs
from runner.git.plumbing import FILE, Blob
from runner.scoring import patched_suite
from runner.tasks.folder import read_task
from support import harness
from support.harness import statuses
from support.tasks import frozen, judged, patch_of

pytestmark = pytest.mark.slow


def case(head, **checks):
    tests = "".join(f"    def test_{name}(self):\n        assert {check}\n" for name, check in checks.items())
    return f"import unittest\n{head}\n\nclass Case(unittest.TestCase):\n{tests}"


UNITS = "GRAMS = 1000\nKNOWN = ['kg', 'lb']\nWRONG = 1\n"
GENERATED = "for unit in units.KNOWN:\n    setattr(Case, 'test_' + unit, lambda self: None)\n"
BASE = {
    "oven.py": "def heat():\n    return 170\n",
    "units.py": UNITS,
    "tests/__init__.py": "",
    "tests/test_oven.py": case("import oven", warm="oven.heat() > 0"),
    "tests/test_far.py": case(
        "import units\nfrom units import GRAMS", kilo="GRAMS == 1000", never="units.WRONG == 0"
    )
    + GENERATED,
}
FIX = {"oven.py": "def heat():\n    return 180\n"}
CHANGE = FIX | {"tests/test_oven.py": case("import oven", warm="oven.heat() > 0", hot="oven.heat() == 180")}
COMMANDS = {"setup": "", "test": "python -m unittest {tests}", "review": False}


def selected(folder, base=BASE, change=CHANGE, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(first_runs, "_MAX_QUICK_FILES", 0)
        patch.setattr(first_runs, "related_test_files", lambda *_: [])
        task = frozen(folder, base, change, **COMMANDS | options)
    assert list(task.spec.tests.selected) == ["tests/test_oven.py"]
    return task


def scored(task, edit):
    run = harness.score(task, patch_of(task, edit))
    return run.result, sorted(each.stem for each in run.path.glob("tests/*.stdout"))


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    # The reference also brings a test of its own making, which no other fix has.
    change = CHANGE | {"units.py": UNITS.replace("'lb'", "'lb', 'oz'")}
    return selected(tmp_path_factory.mktemp("whole"), change=change)


def test_an_acceptance_costs_one_run_of_the_whole_suite_and_ignores_what_the_reference_fails(task):
    edit = FIX | {"units.py": UNITS.replace("'lb'", "'lb', 'oz'")}
    scored(task, edit)
    result, logs = scored(task, edit)
    assert (result.outcome, logs, result.notes) == (
        "accepted",
        ["hidden", "syntax", "unselected", "visible-following"],
        [],
    )
    assert task.spec.review is None


def test_a_test_that_only_the_references_own_source_makes_is_not_missed(task):
    assert judged(task, FIX).outcome == "accepted"


def test_a_patch_that_fails_a_selected_test_is_rejected_without_the_whole_suite(task):
    result, logs = scored(task, {"oven.py": "def heat():\n    return 190\n"})
    assert result.outcome == "rejected"
    assert not [log for log in logs if "unselected" in log]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("1000", "100", "test_kilo (failed)"),
        ("GRAMS", "GRAMMES", "test_far (failed)"),
        (", 'lb'", "", "test_lb (absent)"),
        ("WRONG = 1", "import os; os._exit(0)", "no usable report"),
    ],
)
def test_a_distant_test_that_fails_does_not_load_or_vanishes_rejects_the_patch(task, old, new, named):
    result = judged(task, FIX | {"units.py": UNITS.replace(old, new)})
    assert (result.outcome, statuses(result)["visible"]) == ("rejected", "pass")
    assert named in result.gates["hidden"].reason


@pytest.mark.parametrize(
    ("logs", "outcome", "stop"),
    [
        (("unselected",), "stopped", "tests-flaky"),
        (("unselected", "unselected-witness-2"), "accepted", None),
    ],
)
def test_a_distant_test_that_fails_by_chance_rejects_nothing(task, monkeypatch, logs, outcome, stop):
    real = patched_suite.run_suite

    @functools.wraps(real)
    async def run_suite(workspace, tests, overlays, log, **options):
        fault = {"units.py": Blob(FILE, UNITS.replace("1000", "1").encode())} if log.name in logs else {}
        return await real(workspace, tests, [overlays[0] | fault, *overlays[1:]], log, **options)

    monkeypatch.setattr(patched_suite, "run_suite", run_suite)
    result = judged(task, FIX)
    assert (result.outcome, result.stop and result.stop.code) == (outcome, stop)
    assert result.flaky_tests == ["tests.test_far.Case::test_kilo"]


BREAKING = FIX | {"units.py": UNITS.replace("1000", "100")}


def test_a_suite_that_is_narrowed_on_purpose_says_so_in_every_result(tmp_path):
    task = selected(tmp_path, narrow_suite=True)
    results = [judged(task, edit) for edit in (BREAKING, {"oven.py": ""})]
    assert [each.outcome for each in results] == ["accepted", "rejected"]
    assert all("--narrow-suite" in each.notes[0] for each in results)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [("tests/test_oven.py", "1 test file: tests/test_far.py"), ("-k oven", "with `-k`")],
)
def test_a_command_that_leaves_tests_out_says_so_in_the_result(tmp_path, arguments, said):
    task = frozen(tmp_path, BASE, CHANGE, **COMMANDS | {"test": f"python -m unittest {arguments}"})
    result = judged(task, BREAKING)
    assert result.outcome == "accepted"
    assert said in result.notes[0]


def test_an_imported_instance_is_judged_by_its_own_tests_alone(tmp_path):
    task = selected(tmp_path)
    patch = patch_of(task, BREAKING)
    assert harness.score(task, patch).result.outcome == "rejected"
    task.spec.source.commit = None
    (task.path / "task.toml").write_bytes(dump_toml(task.spec))
    assert harness.score(read_task(task.path), patch).result.outcome == "accepted"


@pytest.mark.parametrize("review", [True, False])
def test_a_suite_that_the_reference_cannot_finish_makes_the_task_doubtful(tmp_path, review):
    crash = {"tests/test_crash.py": case("import os", dies="os._exit(7)")}
    task = selected(tmp_path, BASE | crash, review=review)
    (concern,) = [each for each in task.spec.review.concerns if each.code == "unfinished-suite"]
    assert "exit with status 7" in concern.message

    task.spec.review = None  # As a task that was frozen without this check has it.
    (task.path / "task.toml").write_bytes(dump_toml(task.spec))
    result = judged(read_task(task.path), FIX)
    assert (result.outcome, result.task.summary.concerns) == ("accepted", ["unfinished-suite"])
    assert "exit with status 7" in result.notes[0]
