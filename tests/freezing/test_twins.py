"""One fix is one task, and two fixes are two."""

import difflib
import shutil

import pytest

import runner
from runner.tasks.fixes import Fix, first_copies, is_same_fix, patch_edits
from support import harness
from support.repos import Repo
from support.sweeps import Planned, command

OPTIONS = {"setup": "", "test": "sh run.sh", "repeat": 1, "review": False}
SOURCE = "".join(
    f"def {name}(text):\n    if not text:\n        return None\n    return {name}_of(text)\n\n\n"
    for name in "abc"
)
TEST = "def test_{0}_of_nothing():\n    assert {0}('') == ''\n"


def patch(path, before, after):
    lines = difflib.unified_diff(before.splitlines(True), after.splitlines(True), f"a/{path}", f"b/{path}")
    return f"diff --git a/{path} b/{path}\n{''.join(lines)}".encode()


def fix(
    names="a", returned="''", *, path="lib/text.py", above="", subject="Fix", test=TEST, ids=None, where="lib"
):
    """A fix that makes the named functions return an empty text."""
    after = SOURCE
    for name in names:
        head = f"def {name}(text):\n    if not text:\n        return "
        after = after.replace(f"{head}None", head + returned)
    return Fix(
        repository=where,
        commit=None,
        subject=subject,
        source=patch_edits(patch(path, above + SOURCE, above + after)),
        tests=patch_edits(patch("test_text.py", "", "".join(map(test.format, names)))),
        fail_to_pass=set(ids or names),
    )


@pytest.mark.parametrize(
    "copy",
    [
        fix(above="import re\n" * 9, subject="Merge pull request"),
        fix(returned="str()  # Not None.", subject="Backport"),
        fix(returned="text", path="src/lib/text.py", subject="Backport"),
        fix(test="def test_empty():\n    assert not {0}('') is None\n", ids=["empty"], subject="Again"),
        fix(returned="text", test=TEST + "    assert {0}('x')\n    assert {0}(' ')\n", subject="Reland"),
    ],
)
def test_a_fix_is_known_when_it_is_moved_rewritten_or_given_other_tests(copy):
    assert is_same_fix(fix(), copy) and is_same_fix(copy, fix())


@pytest.mark.parametrize(
    "other",
    [
        fix("b"),
        fix("b", ids=["a"]),
        fix(path="other/text.py", ids=["other a"]),
        fix(where="another"),
    ],
)
def test_the_same_change_and_subject_in_another_place_is_another_fix(other):
    assert not is_same_fix(fix(), other)


def test_a_merge_of_two_fixes_does_not_join_them():
    first = first_copies({"merge": fix("ac"), "a": fix("a"), "c": fix("c")})
    assert (first["a"], first["c"]) == ("a", "c") and first["merge"] in "ac"


def mend(repo, name, text="good\n"):
    return repo.commit(
        {f"{name}.txt": text, f"tests/{name}.sh": f"grep -q good {name}.txt\n"}, f"Mend {name}"
    )


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "project")
    repo.commit(harness.TINY_BASE | {f"{name}.txt": "bad\n" for name in "pqr"})
    return repo


def codes(mined):
    return sorted((each.subject, each.code or "kept") for each in mined.commits if each.code != "no-tests")


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 3])
def test_mining_keeps_the_commits_of_a_merge_and_nothing_again_after_a_rebase(repo, tmp_path, jobs):
    repo.git("switch", "-qc", "topic")
    mend(repo, "p"), mend(repo, "q")
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    out = tmp_path / "tasks"
    mined = runner.mine(repo.path, out, jobs=jobs, **OPTIONS)
    assert codes(mined) == [("Mend p", "kept"), ("Mend q", "kept"), ("Merge", "same-fix")]
    repo.git("rebase", "-q", "--root", "--force-rebase", "--signoff")
    mend(repo, "r")
    mined = runner.mine(repo.path, out, jobs=jobs, **OPTIONS)
    assert codes(mined) == [("Mend p", "same-fix"), ("Mend q", "same-fix"), ("Mend r", "kept")]
    assert [each.seconds for each in mined.commits if each.code == "same-fix"] == [None, None]
    assert len(list(out.glob("*/task.toml"))) == 3


@pytest.mark.slow
def test_an_edited_copy_is_refused_by_mine_and_counts_once_in_a_report(repo, tmp_path):
    first = mend(repo, "p")
    repo.git("revert", "--no-edit", first)
    second, other = mend(repo, "p", "very good\n"), mend(repo, "q")
    mined = runner.mine(repo.path, tmp_path / "mined", **OPTIONS)
    assert [each.commit for each in mined.commits if each.task] == [other, second]
    assert [each.commit for each in mined.commits if each.code == "same-fix"] == [first]

    tasks = [runner.freeze(repo.path, each, tmp_path / each, **OPTIONS) for each in (first, second, other)]
    planned = Planned(tmp_path, tasks, {"a": command("echo good | tee p.txt > q.txt"), "b": command("true")})
    runner.sweep(planned.plan, planned.templates, planned.out, dispatch=True)
    for task in tasks:
        shutil.rmtree(task.path)
    assert runner.report(planned.out).groups[0].comparisons[0].tasks == 2
