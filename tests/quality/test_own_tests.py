"""What a patch's own tests show, and its size."""

import importlib

import pytest

from ecosystems.samples import python, rust
from runner.quality import own_test_runs
from support import harness
from support.needs import need
from support.tasks import frozen, judged, patch_of

pytestmark = pytest.mark.slow

OLD = "tests/test_one.py"
ONE = python.BASE[OLD]
NO_SERVER = "\n\ndef test_needs_a_server():\n    import spoons_server_that_is_not_installed\n"
BROKEN = "\n\ndef test_always_broken():\n    assert count(2) == 3\n"
NEW_FILES = {
    "python": "tests/test_mine.py",
    "node": "test/mine.test.js",
    "go": "mine_test.go",
    "rust": "tests/mine.rs",
}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    others = {
        "tests/test_broken.py": python.TEST.format("two", 2, 2) + BROKEN,
        "tests/test_dropped.py": python.TEST.format("dropped", 3, 3),
        "tests/test_table.py": "from spoons import count\n\nROWS = [(1, 1)]\n\n\n"
        "def test_rows():\n    assert all(count(cups) == spoons for cups, spoons in ROWS)\n",
    }
    change = python.FIX | python.TESTS | {"tests/test_dropped.py": None, "README.md": "At least one.\n"}
    return frozen(tmp_path_factory.mktemp("own"), python.BASE | others, change)


@pytest.mark.parametrize("language", NEW_FILES)
def test_a_new_test_proves_the_fix_passes_anyway_or_fails(language, tmp_path):
    sample = importlib.import_module(f"ecosystems.samples.{language}")
    for program in sample.PROGRAMS:
        need(program)
    task = frozen(tmp_path, sample.BASE, sample.FIX | sample.TESTS)
    name = "Mine" if language == "go" else "mine"
    seen = []
    for cups, spoons in ((0, 1), (5, 5), (5, 6)):
        result = judged(
            task, sample.OTHER_FIX | {NEW_FILES[language]: sample.TEST.format(name, cups, spoons)}
        )
        assert result.outcome == "accepted"
        quality = result.quality
        seen.append((quality.own_tests, quality.own_tests_pass_with_reference, result.ready_to_merge))
    assert seen == [("prove-fix", True, True), ("pass-anyway", True, True), ("fail", False, False)]
    assert [name in test for test in quality.own_tests_failing] == [True]


def test_inline_tests_are_run_against_the_old_code_and_are_not_counted_as_source(tmp_path):
    need("cargo")
    module = "\n#[cfg(test)]\nmod tests {{\n" + rust.TEST.replace("spoons", "super") + "}}\n"
    base = rust.BASE | {"src/lib.rs": rust.BASE["src/lib.rs"] + module.format("three", 3, 3)}
    fix = {"src/lib.rs": rust.FIX["src/lib.rs"] + module.format("three", 3, 3)}
    task = frozen(tmp_path, base, fix | rust.TESTS)
    quality = judged(task, {"src/lib.rs": rust.OTHER_FIX["src/lib.rs"] + module.format("even", 2, 3)}).quality
    assert (quality.own_tests, quality.own_tests_pass_with_reference) == ("prove-fix", False)
    assert [test.rpartition("::")[2] for test in quality.removed_tests] == ["three"]
    assert (quality.changed_lines, quality.size_ratio) == (2, 1)


def test_nothing_runs_for_a_patch_that_changes_no_test(task):
    extra = {"src/spoons/more.py": "A = 1\nB = 2\n", "NOTES.md": "Words.\n" * 50}
    run = harness.score(task, patch_of(task, python.OTHER_FIX | extra))
    quality = run.result.quality
    assert (quality.own_tests, run.result.ready_to_merge) == ("none", True)
    assert not list(run.path.rglob("own-*"))
    assert (quality.changed_lines, quality.reference_lines, quality.size_ratio) == (4, 2, 2)
    assert quality.extra_files == ["NOTES.md", "src/spoons/more.py"]


def test_a_test_that_was_broken_or_lacks_a_package_is_not_the_agents_failure(task):
    text = python.TEST.format("two", 2, 2) + BROKEN + NO_SERVER + "\n\ndef test_no():\n    assert count(0)\n"
    result = judged(task, python.FIX | {"tests/test_broken.py": text})
    assert (result.quality.own_tests, result.ready_to_merge) == ("prove-fix", True)
    assert result.quality.own_tests_excused == ["tests.test_broken::test_needs_a_server"]
    assert result.quality.extra_files == []


def test_a_test_that_fails_only_at_times_is_not_the_agents_failure(task, monkeypatch):
    run_suite = own_test_runs.run_suite

    async def with_bad_luck(workspace, tests, overlays, log):
        env = {"BAD_LUCK": "1"} if log.name == "own-patch" else None
        return await run_suite(workspace, tests, overlays, log, env=env)

    monkeypatch.setattr(own_test_runs, "run_suite", with_bad_luck)
    text = ONE + "\n\ndef test_luck():\n    assert 'BAD_LUCK' not in __import__('os').environ\n"
    result = judged(task, python.FIX | {OLD: text})
    assert (result.quality.own_tests, result.ready_to_merge) == (None, True)
    assert result.quality.own_tests_excused == ["tests.test_one::test_luck"]
    assert any("flaky" in note for note in result.notes)


@pytest.mark.parametrize(("row", "expected"), [("(0, 1)", "prove-fix"), ("(0, 2)", "fail")])
def test_a_row_added_to_a_table_changes_its_test(task, row, expected):
    def edit(repo):
        text = (repo.path / "tests/test_table.py").read_text()
        repo.write(python.FIX | {"tests/test_table.py": text.replace("(1, 1)", f"(1, 1), {row}")})

    assert judged(task, edit).quality.own_tests == expected


def test_a_file_that_does_not_load_fails_and_has_removed_nothing(task):
    result = judged(task, python.FIX | {OLD: ONE + "\ndef test_(:\n"})
    assert (result.outcome, result.quality.own_tests, result.quality.removed_tests) == (
        "accepted",
        "fail",
        [],
    )


def test_only_a_test_that_the_commit_kept_counts_as_removed(task):
    skipped = "import pytest\n" + ONE.replace("def test", "@pytest.mark.skip\ndef test")
    edit = {OLD: skipped, "tests/test_table.py": None, "tests/test_dropped.py": None}
    quality = judged(task, python.FIX | edit).quality
    assert quality.removed_tests == ["tests.test_one::test_one", "tests.test_table::test_rows"]
    assert quality.own_tests == "none"


def test_a_fault_while_measuring_leaves_the_verdict_alone(task, monkeypatch):
    async def broken(*arguments):
        raise OSError("no more processes")

    monkeypatch.setattr("runner.quality.own_test_runs.run_suite", broken)
    result = judged(task, python.FIX | {OLD: ONE + BROKEN})
    assert (result.outcome, result.quality.own_tests, result.quality.size_ratio) == ("accepted", None, 1)
    assert any("no more processes" in note for note in result.notes)
