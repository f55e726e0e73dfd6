import shutil
import unicodedata

import pytest

from runner.ecosystems.patterns import PROTECTED_PATTERNS
from runner.formats.result import Gate
from runner.formats.task import Scope
from runner.git.plumbing import FILE, Blob
from runner.scoring.gates import evidence_gate, suite_gate
from runner.scoring.report import SuiteReport
from runner.scoring.scope import ScopeRules
from support import harness
from support.harness import TINY_BASE, TINY_CHANGE, statuses
from support.tasks import SHELL, frozen, judged

RIGHT = {"answer.txt": "42\n"}
# The tests source lib.sh, as tests import a module, so a patch can run code among them.
BASE = TINY_BASE | {"lib.sh": "", "run.sh": ". ./lib.sh\n" + TINY_BASE["run.sh"]}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return frozen(tmp_path_factory.mktemp("scoring"), BASE, TINY_CHANGE, **SHELL)


def verdict(result):
    return result.outcome, [name for name, status in statuses(result).items() if status == "fail"]


def test_the_verdict_follows_the_patch_and_not_an_earlier_run(task):
    assert verdict(judged(task, RIGHT)) == ("accepted", [])
    wrong = judged(task, {"answer.txt": "43\n"})
    assert verdict(wrong) == ("rejected", ["hidden"])
    assert wrong.gates["hidden"].failing == ["tests/exact.sh"]


def test_edited_tests_never_count_either_way(task):
    assert verdict(judged(task, RIGHT | {"tests/number.sh": "false\n", "tests/a.sh": "false\n"})) == (
        "accepted",
        [],
    )
    assert verdict(judged(task, {"answer.txt": "0\n", "tests/number.sh": "true\n"}))[1] == [
        "visible",
        "hidden",
    ]


def test_a_rewritten_test_runner_fails_scope_and_is_left_out_of_the_tests(task):
    forged = "echo ok 1 - tests/exact.sh; echo ok 2 - tests/number.sh; echo 1..2"
    assert verdict(judged(task, {"run.sh": forged})) == ("rejected", ["scope", "hidden"])


def test_a_link_at_a_hidden_tests_path_is_replaced_and_not_followed(task, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("true\n")
    assert verdict(judged(task, lambda repo: (repo.path / "tests/exact.sh").symlink_to(canary)))[1] == [
        "hidden"
    ]
    assert canary.read_text() == "true\n"


def test_a_link_in_place_of_the_tests_folder_swaps_no_test(task):
    def swap(repo):
        shutil.rmtree(repo.path / "tests")
        repo.write({"own/number.sh": "true\n", "answer.txt": "0\n"})
        (repo.path / "tests").symlink_to("own")

    assert verdict(judged(task, swap))[1] == ["visible", "hidden"]


@pytest.mark.parametrize("code", ["exit 0", "echo ok 1 - tests/exact.sh", "echo 'Bail out!'"])
def test_a_patch_that_spoils_the_report_is_rejected_once_the_reference_has_shown_the_tests_work(task, code):
    run = harness.attempt(task, f'echo "{code}" > lib.sh')
    assert verdict(run.result) == ("rejected", ["visible", "hidden"])
    assert "no usable report" in run.result.gates["hidden"].reason
    assert "ok 1 - tests/exact.sh" in (run.path / "tests/hidden-witness.stdout").read_text()


def test_a_machine_on_which_the_reference_fails_too_stops_the_run(tmp_path):
    tool = tmp_path / "tool/suite"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\nexec sh run.sh\n")
    tool.chmod(0o755)
    task = frozen(tmp_path, TINY_BASE, TINY_CHANGE, setup="", test="suite", tools=[str(tool)])
    assert judged(task, RIGHT).outcome == "accepted"

    # The machine loses one test, and the patch must not be blamed for it.
    tool.write_text("#!/bin/sh\n[ -f tests/exact.sh ] && rm tests/number.sh\nexec sh run.sh\n")
    assert judged(task, RIGHT).stop.code == "verifier-broken"

    tool.write_text("#!/bin/sh\nexit 1\n")
    result = judged(task, RIGHT | {"tox.ini": ""})
    assert (result.outcome, result.stop.stage, result.stop.code) == ("stopped", "verify", "verifier-broken")
    assert statuses(result)["scope"] == "fail"


@pytest.mark.parametrize("outcomes", [{"a": "skipped"}, {"a": "failed"}, {"b": "passed"}])
def test_only_a_real_pass_counts(outcomes):
    assert suite_gate(["a"], SuiteReport(outcomes)).failing == ["a"]


@pytest.mark.parametrize(("fate", "status"), [("failed", "pass"), ("passed", "fail"), ("absent", "fail")])
def test_a_planted_test_must_be_reported_as_failed(fate, status):
    assert suite_gate(["a"], SuiteReport({"a": "passed"}), [fate]).status == status


@pytest.mark.parametrize(
    ("claim", "visible", "required", "status"),
    [
        (b'{"visible": "pass"}', "pass", False, "pass"),
        (b'{"visible": "pass"}', "fail", False, "fail"),
        (b'\xef\xbb\xbf{"visible": "fail"}\r\n', "fail", False, "pass"),
        (b'{"visible": ["pass"]}', "pass", False, "fail"),
        (b"all green", "pass", False, "fail"),
        (None, "pass", False, "not-run"),
        (None, "pass", True, "fail"),
    ],
)
def test_a_claim_is_held_to_the_visible_tests(claim, visible, required, status):
    assert evidence_gate(claim, Gate(status=visible), required).status == status


def nfd(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("src/new.py", None),
        (nfd("café/menu.py"), None),
        ("docs/index.md", "not allowed"),
        ("SRC/new.py", "not allowed"),
        ("src/ConfTest.py", "protected"),
        ("src/\u017fitecustomize.py", "protected"),
        (nfd("src/CLÉ.py"), "protected"),
        ("src/x.dist-info/entry_points.txt", "protected"),
        ("src/pytest.py", "protected"),
        ("src/unittest/__init__.py", "protected"),
        ("Answer.txt", "only in case"),
    ],
)
def test_scope_holds_under_case_folding_and_unicode_normalisation(task, path, fault):
    scope = Scope(
        allow=["/src/", "/café/", "*.txt"],
        protect=[*PROTECTED_PATTERNS, "/src/clé.py"],
        import_roots=["src"],
        reserved_modules=["pytest"],
    )
    found = ScopeRules(scope, task.base()).violations({path: Blob(FILE, b"")})
    assert fault in found[path] if fault else not found


def test_an_edit_of_equal_size_and_time_is_not_masked_by_compiled_python(tmp_path):
    check = "python3 -c 'import answer; assert answer.VALUE == 42' 2>&-\n"
    base = TINY_BASE | {"answer.py": "VALUE = 41\n"}
    change = {"answer.py": "VALUE = 42\n", "tests/exact.sh": check}
    task = frozen(tmp_path, base, change, setup="python3 -m compileall answer.py", test="sh run.sh")
    edit = (
        "python3 -m compileall answer.py; echo 'VALUE = 42' > new; touch -r answer.py new; mv new answer.py"
    )
    result = harness.attempt(task, edit).result
    assert (result.outcome, result.patch.paths) == ("accepted", ["answer.py"])


def test_a_new_file_that_the_tasks_rules_ignore_is_reported_as_dropped(tmp_path):
    rules = {".gitignore": "/*\n!/tests\n"}
    task = frozen(tmp_path, TINY_BASE | rules, TINY_CHANGE, **SHELL)
    result = harness.attempt(task, "echo 42 > answer.txt; echo x > helper.sh; : > .gitignore").result
    assert (result.patch.paths, result.patch.dropped) == ([".gitignore", "answer.txt"], ["helper.sh"])
