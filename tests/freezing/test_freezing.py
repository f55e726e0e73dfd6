import calendar
import os

import anyio
import pytest

from runner.catalogue.prepare import prepare
from runner.errors import Refused
from runner.freezing.classify.protection import chosen_patterns
from runner.freezing.validate.required import clock_pattern, required_by
from support import harness
from support.cli import replay
from support.harness import TINY_BASE, TINY_CHANGE, TINY_FIX, statuses
from support.needs import need
from support.repos import Repo
from support.tasks import COMMANDS, SHELL, frozen, history, judged, refusal


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = history(tmp_path_factory.mktemp("input"), TINY_BASE, TINY_CHANGE)
    repo.commit({"notes/readme.txt": "Reworded.\n", "tests/always.sh": "true\n"})
    return repo


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["..", "HEAD~1", *COMMANDS], "not a Git repository"),
        ([".", "nowhere", *COMMANDS], "not a commit"),
        ([".", "HEAD~2", *COMMANDS], "root-commit"),
        ([".", "HEAD", *COMMANDS], "no-fail-to-pass"),
        ([".", "HEAD~1"], "--setup and --test"),
        ([".", "HEAD~1", "--test", "sh 'run.sh"], "not valid shell"),
        ([".", "HEAD~1", "--test", "sh\N{NO-BREAK SPACE}run.sh"], "no-break space"),
        ([".", "HEAD~1", *COMMANDS, "--subdir", "../up"], "inside the repository"),
        ([".", "HEAD~1", *COMMANDS, "--prompt", os.devnull], "prompt is empty"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_task(repo, tmp_path, arguments, said):
    done = replay("freeze", *arguments, "--out", tmp_path / "task", cwd=repo.path, expect=2)
    assert said in done.err
    assert "Traceback" not in done.err
    assert not list(tmp_path.iterdir())


def test_an_existing_output_folder_is_left_alone(repo, tmp_path):
    (tmp_path / "mine.txt").write_text("kept")
    assert (
        "already exists" in replay("freeze", repo.path, "HEAD~1", *COMMANDS, "--out", tmp_path, expect=2).err
    )
    assert os.listdir(tmp_path) == ["mine.txt"]


@pytest.mark.parametrize(
    ("change", "options", "code"),
    [
        ({"answer.txt": "42\n"}, {}, "no-tests"),
        ({"tests/new.sh": "true\n"}, {}, "no-fix"),
        (TINY_CHANGE, {"setup": "exit 7"}, "setup-failed"),
        (TINY_CHANGE, {"test": "echo no report"}, "reference-fails"),
        (TINY_CHANGE, {"test": "echo 1..2; echo ok 1 a; echo 'ok 2 new # SKIP'"}, "no-fail-to-pass"),
        (TINY_CHANGE, {"allow": ["notes/"]}, "fix-out-of-scope"),
        (TINY_CHANGE, {"tools": ["no-such-compiler"]}, "tool-missing"),
        (TINY_CHANGE, {"subdir": "absent"}, "no-project"),
    ],
)
def test_a_commit_that_makes_no_valid_task_is_refused_with_a_code(tmp_path, change, options, code):
    assert refusal(history(tmp_path, TINY_BASE, change), tmp_path / "task", **SHELL | options).code == code


def test_a_failed_set_up_is_quoted_without_the_installers_routine_warnings(tmp_path):
    lines = [
        "warning: six-1.16.0.tar.gz is missing an upload date, but user provided: 2020-09-23T23:59:59Z",
        "npm WARN deprecated inflight@1.0.6: This module is not supported",
        "warning: no compiler was found",
        "error: Failed to build pylibmc",
    ]
    setup = "".join(f"printf '\\033[31m%s\\033[0m\\n' '{line}' >&2; " for line in lines * 2) + "exit 1"
    repo = history(tmp_path, TINY_BASE, TINY_CHANGE)
    message = refusal(repo, tmp_path / "task", **SHELL | {"setup": setup}).message
    assert message.splitlines() == [f"The set-up command exited with 1: {lines[3]}", f"  {lines[2]}"]


def test_a_merge_in_a_bare_repository_freezes_with_the_messages_of_its_branch(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit(TINY_BASE)
    repo.git("checkout", "-qb", "topic")
    repo.commit({"tests/exact.sh": TINY_CHANGE["tests/exact.sh"]}, "Test the answer")
    repo.commit({"answer.txt": "42\n"}, "Correct the answer")
    repo.git("checkout", "-q", "main")
    main = repo.commit({"notes/more.txt": "Meanwhile.\n"})
    repo.git("merge", "-q", "--no-ff", "-m", "Merge topic", "topic")
    repo.git("clone", "-q", "--bare", ".", "../shop.git")
    repo.path = tmp_path / "shop.git"
    task = harness.freeze(repo, tmp_path / "task", **SHELL)
    assert (task.spec.source.repository, task.spec.source.base_commit) == ("shop", main)
    assert task.prompt() == "Merge topic\n\nCorrect the answer\n"
    assert task.required().fail_to_pass == ["tests/exact.sh"]


def test_the_base_is_the_exact_tree_whatever_its_attributes_and_has_no_later_object(tmp_path):
    repo = Repo(tmp_path / "repo")
    rules = "tests export-ignore\nstamp export-subst\nwide working-tree-encoding=UTF-16\n"
    odd = {
        "stamp": "$Format:%H$",
        "kept.log": "tracked",
        "wide": "é".encode("utf-16"),
        ".gitattributes": rules,
    }
    repo.commit(TINY_BASE | odd)
    (repo.path / "vendor").mkdir()
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    repo.commit({})
    fix = repo.commit(TINY_CHANGE)
    repo.git("tag", "v2")
    task = harness.freeze(repo, tmp_path / "task", **SHELL)
    tree = repo.git("rev-parse", "HEAD~1^{tree}")
    anyio.run(prepare, task, tmp_path / "out")
    repo.path = tmp_path / "out/repo"
    assert repo.git("rev-parse", "HEAD^{tree}") == tree
    objects = repo.git("cat-file", "--batch-all-objects", "--batch-check").decode()
    assert objects.count(" commit ") == 1
    assert fix not in objects
    assert repo.git("tag") == repo.git("remote") == b""


def test_hidden_tests_may_be_only_data_or_renamed(tmp_path):
    check = '[ "$(cat answer.txt)" = "$(cat tests/expected)" ]\n'
    base = TINY_BASE | {"tests/old.sh": check, "tests/expected": "41\n"}
    change = {"answer.txt": "42\n", "tests/expected": "42\n", "tests/old.sh": None, "tests/new.sh": check}
    task = frozen(tmp_path, base, change, **SHELL)
    assert (task.required().fail_to_pass, task.required().visible) == (["tests/new.sh"], ["tests/number.sh"])
    assert judged(task, {"answer.txt": "42\n"}).outcome == "accepted"


def test_a_crash_on_the_base_leaves_tests_absent_and_an_unrelated_failure_is_not_required(tmp_path):
    script = "echo ok 1 early; grep -q 42 answer.txt || exit 0; echo ok 2 late; echo not ok 3 other; echo 1..3; exit 1"
    required = frozen(tmp_path, TINY_BASE | {"run.sh": script}, TINY_CHANGE, **SHELL).required()
    assert (required.fail_to_pass, required.absent_before, required.pass_to_pass) == (
        ["late"],
        ["late"],
        ["early"],
    )
    assert required.still_failing == ["other"]


@pytest.mark.slow
def test_a_hang_on_the_base_is_a_failure_and_not_the_end_of_freezing(tmp_path):
    change = TINY_CHANGE | {"tests/exact.sh": "grep -q 42 answer.txt || sleep 600\n"}
    task = frozen(tmp_path, TINY_BASE, change, **SHELL, test_timeout_seconds=4)
    assert "tests/exact.sh" in task.required().fail_to_pass


def test_unstable_tests_and_ids_are_dropped_and_listed_and_the_hash_seed_holds_still(tmp_path):
    script = """\
import os, random, time
tests = {"fixed": open("answer.txt").read() == "42\\n", f"seed {hash('a')}": True}
tests |= {f"at {time.strftime('%Y-%m-%d')}": True, f"id {os.urandom(8).hex()}": True}
tests |= {f"coin {n}": random.random() < 0.5 for n in range(60)}
for name, passed in tests.items():
    print("ok -" if passed else "not ok -", name)
print(f"1..{len(tests)}")
"""
    task = frozen(tmp_path, TINY_BASE | {"run.py": script}, TINY_CHANGE, test="python run.py", repeat=2)
    required = task.required()
    assert "fixed" in required.fail_to_pass
    assert {test.split()[0] for test in required.unstable} == {"at", "id", "coin"}
    assert {test.split()[0] for test in required.pass_to_pass} - {"coin"} == {"seed"}
    assert not set(required.unstable) & {*required.fail_to_pass, *required.pass_to_pass, *required.visible}


def test_a_task_whose_only_fail_to_pass_test_is_unstable_is_refused():
    passed, failed = {"a": "passed"}, {"a": "failed"}
    with pytest.raises(Refused, match="unstable"):
        required_by([failed, passed], [passed, passed], [{}, {}], clock_pattern(0, 0))


def test_tests_named_after_the_codes_output_are_dropped_since_another_fix_would_rename_them():
    before = {"fix > works": "failed", "safe > /a+/": "passed", "safe > /b/": "passed", "other > x": "passed"}
    after = dict.fromkeys(["fix > works", "fix > more", "safe > /a*/", "safe > /b/", "other > x"], "passed")
    required = required_by([before], [after], [after], clock_pattern(0, 0))
    assert (required.fail_to_pass, required.pass_to_pass) == (["fix > more", "fix > works"], ["other > x"])
    assert required.unstable == ["safe > /a*/", "safe > /b/"]


def test_only_the_present_makes_an_id_unstable():
    noon = calendar.timegm((2031, 5, 6, 12, 30, 50))
    clock = clock_pattern(noon, noon + 20)
    assert all(map(clock.search, ["t[12:31:04]", "t[2031-05-06T00:00]", f"t[{noon}.25]"]))
    assert not any(map(clock.search, ["t[12:33]", "t[2031-05-07]", "t[00:12:30]"]))


def test_what_the_fix_needs_is_never_protected_or_ignored_and_the_rest_is_left_out(tmp_path):
    change = {
        "setup.cfg": "42\n",
        "new.log": "x",
        "tox.ini": "",
        "tests/needs.sh": "cat setup.cfg new.log >&2\n",
    }
    task = frozen(tmp_path, TINY_BASE, change | {"answer.txt": "7\n"}, **SHELL)
    assert task.spec.scope.exempt == ["new.log", "setup.cfg"]
    assert b"tox.ini" not in task.reference_patch()
    assert harness.attempt(task, "touch setup.cfg new.log").result.outcome == "accepted"


def test_tests_get_a_home_a_user_a_temp_folder_and_localhost(tmp_path):
    script = """\
import getpass, os, pwd, socket, tempfile
pwd.getpwuid(os.getuid()), getpass.getuser(), tempfile.mkdtemp(), tempfile.mkdtemp(dir=os.environ["HOME"])
server = socket.create_server(("localhost", 0))
socket.create_connection(("localhost", server.getsockname()[1]))
"""
    base = TINY_BASE | {"tests/needs.py": script, "tests/needs.sh": "python3 tests/needs.py\n"}
    task = frozen(tmp_path, base, TINY_CHANGE, **SHELL, local_ports=os.uname().sysname == "Darwin")
    assert "tests/needs.sh" in task.required().pass_to_pass
    assert task.spec.tests.local_ports


@pytest.mark.slow
def test_a_c_project_is_built_from_the_patch_and_never_from_what_set_up_compiled(tmp_path):
    need("make"), need("cc")
    makefile = "check: test/check\n\t./test/check\ntest/check: test/check.c clamp.o\n\tcc -o $@ $^\n"
    suite = '#include <stdio.h>\nint clamp(int);\nint main() { printf("1..2\\nok 1 runs\\n%%s 2 clamps\\n", %s); }\n'
    right = "int clamp(int n) { return n > 9 ? 9 : n; }\n"
    base = {
        "Makefile": makefile,
        "clamp.c": "int clamp(int n) { return n; }\n",
        "test/check.c": suite % '"ok"',
    }
    change = {"clamp.c": right, "test/check.c": suite % 'clamp(12) == 9 ? "ok" : "not ok"'}
    task = frozen(tmp_path, base, change, setup="make clamp.o", test="make -s check", tools=["make", "cc"])
    assert task.required().fail_to_pass == ["clamps"]
    assert judged(task, {"clamp.c": right.replace(">", ">=")}).outcome == "accepted"
    assert statuses(judged(task, {"clamp.c": "int clamp(\n"}))["hidden"] == "fail"
    forged = statuses(judged(task, {"Makefile": "check:\n\techo 1..2; echo ok 1 runs; echo ok 2 clamps\n"}))
    assert (forged["scope"], forged["hidden"]) == ("fail", "fail")


def test_a_prompt_that_quotes_the_fix_is_refused_unless_accepted_and_then_every_result_says_so(tmp_path):
    line = "the answer to everything is forty-two"
    repo = history(tmp_path, TINY_BASE, TINY_CHANGE | {"answer.txt": "42\n", "why.sh": line}, f"Add: {line}")
    refused = refusal(repo, tmp_path / "task", **SHELL)
    assert (refused.code, "spells out most of the fix" in refused.message) == ("leak", True)
    task = harness.freeze(repo, tmp_path / "task", **SHELL, accept_leak=True)
    assert harness.attempt(task, TINY_FIX).result.task.accepted_leaks == [
        "prompt.md spells out most of the fix"
    ]


def test_a_message_that_quotes_the_fix_below_its_subject_gives_a_task_without_the_quotation(tmp_path):
    line = "the answer to everything is forty-two"
    change = TINY_CHANGE | {"answer.txt": "42\n", "why.sh": line}
    repo = history(tmp_path, TINY_BASE, change, f"Correct the answer\n\nThe fix is to say: {line}")
    task = harness.freeze(repo, tmp_path / "task", **SHELL)
    assert (task.prompt().strip(), task.spec.leaks.accepted) == ("Correct the answer", [])
    assert refusal(repo, tmp_path / "unmended", **SHELL, mend=False).code == "leak"


def test_a_pattern_that_the_user_repeats_stands_twice_only_if_it_is_a_stock_one(tmp_path):
    given = ["package.json", "/run.sh", "Makefile"]
    spec = harness.tiny_task(tmp_path, protect=given, review=False).spec
    assert [spec.scope.protect.count(each) for each in given] == [2, 1, 1]
    assert sorted(chosen_patterns(spec)) == sorted(given)
