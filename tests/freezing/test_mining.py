import json
import signal

import pytest

from runner.freezing.mine_order import is_unlikely
from runner.git.history import Step, open_history
from support.cli import replay, start, wait_until
from support.harness import TINY_BASE
from support.repos import Repo
from support.tasks import COMMANDS

pytestmark = pytest.mark.slow


def fix(repo, number):
    return repo.commit(
        {f"part{number}": "x", f"tests/part{number}.sh": f"[ -f part{number} ]\n"}, f"Add {number}"
    )


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("mining") / "shop")
    repo.commit(TINY_BASE)
    fix(repo, 1)
    repo.commit({"notes/readme.txt": "Reworded.\n"}, "Reword \x1b[31m[bold]")
    repo.commit({"answer.txt": "7\n", "tests/always.sh": "true\n"}, "Refactor")
    repo.git("checkout", "-qb", "one-commit")
    fix(repo, 2)
    repo.git("checkout", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "-m", "Merge one commit", "one-commit")
    repo.git("checkout", "-qb", "two-commits")
    repo.commit({"tests/part3.sh": "[ -f part3 ]\n"}, "Test 3")
    repo.commit({"part3": "x"}, "Build 3")
    repo.git("checkout", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "-m", "Merge two commits", "two-commits")
    return repo


def results(document):
    return [
        (each["subject"].split(" \x1b")[0], each["code"] or each["status"]) for each in document["commits"]
    ]


def tasks_in(folder):
    return {path.parent.name: path.stat().st_ino for path in folder.glob("[!.]*/task.toml")}


def test_mining_keeps_each_change_once_gives_every_refusal_a_reason_and_does_no_work_twice(repo, tmp_path):
    out = tmp_path / "tasks"
    assert results(replay("mine", repo.path, "--out", out, *COMMANDS, "--json", expect=0).json) == [
        ("Merge two commits", "kept"),
        ("Build 3", "no-tests"),
        ("Test 3", "no-fix"),
        ("Add 2", "kept"),
        ("Refactor", "no-fail-to-pass"),
        ("Reword", "no-tests"),
        ("Add 1", "kept"),
    ]
    kept = tasks_in(out)
    again = replay("mine", repo.path, "--out", out, *COMMANDS, expect=0)
    assert (again.err, tasks_in(out)) == ("", kept)
    assert "Kept 3 of 7 commits. Refused: 2 no-tests, 1 no-fix, 1 no-fail-to-pass." in again.out
    assert "\x1b" not in again.out
    assert replay("mine", repo.path, "--out", out, *COMMANDS, "--retry", expect=0).err.count("Refactor") == 1


@pytest.mark.parametrize(
    ("subject", "files", "waits"),
    [
        ("Release 4.1.0", 2, True),
        ("v2.3.0", 2, True),
        ("chore(deps): update the parser", 2, True),
        ("Switch from nose to pytest", 2, True),
        ("Merge branch 'stable'", 2, True),
        ("Use one style for errors", 40, True),
        ("Fix a crash after a rename", 2, False),
        ("fix(tests): release the lock", 2, False),
        ("Merge pull request #7 from ann/empty-input", 2, False),
    ],
)
def test_upkeep_and_sweeping_changes_are_unlikely(subject, files, waits):
    changes = tuple((f"shop/part{number}.py", b"") for number in range(files))
    assert is_unlikely(Step("a", 1, subject, 2024, changes)) == waits


def test_a_commit_that_only_removes_test_files_is_unlikely(tmp_path):
    repo = Repo(tmp_path / "shop")
    repo.commit(TINY_BASE)
    fix(repo, 1)
    (repo.path / "tests/part1.sh").unlink()
    repo.commit({"part1": "y"}, "Use the library's part")
    with open_history(repo.path) as history:
        assert list(map(is_unlikely, history.walk(["HEAD"])[:2])) == [True, False]


def test_a_release_waits_until_the_fixes_are_used_up_and_the_time_left_is_shown(tmp_path):
    repo = Repo(tmp_path / "shop")
    repo.commit(TINY_BASE)
    fix(repo, 1)
    fix(repo, 2)
    repo.commit({"part3": "x", "tests/part3.sh": "[ -f part3 ]\n"}, "Release 1.0")
    words = ("mine", repo.path, "--out", tmp_path / "tasks", *COMMANDS, "--no-review", "--jobs", 1, "--json")
    first = replay(*words, "--limit", 2, expect=0)
    assert results(first.json) == [("Add 2", "kept"), ("Add 1", "kept")]
    assert first.err.count(" left] ") == 1
    assert results(replay(*words, "--limit", 3, expect=0).json)[0] == ("Release 1.0", "kept")


def test_a_dry_run_counts_and_detects_and_leaves_nothing(tmp_path, fresh_home):
    repo = Repo(tmp_path / "shop")
    project = '[project]\nname = "shop"\nversion = "1"\ndependencies = ["pytest"]\n[tool.ruff]\n'
    repo.commit({"pyproject.toml": project, "shop.py": "", "tests/test_shop.py": ""})
    for number, subject in enumerate(["Count right", "Refactor the till", "Count again"]):
        test = f"import shop\n\ndef test_it():\n    assert shop.N == {number}\n"
        repo.commit({"shop.py": f"N = {number}\n", "tests/test_shop.py": test}, subject)
    repo.commit({"README.md": "Shop\n"}, "Explain")
    found = replay("mine", repo.path, "--dry-run", "--out", tmp_path / "tasks", "--json", expect=0).json
    assert [(each["commits"], each["candidates"], each["likely"]) for each in found["years"]] == [(4, 3, 2)]
    detected = found["detected"]
    assert (detected["language"].lower(), detected["runner"], detected["checks"]) == (
        "python",
        "pytest",
        ["ruff"],
    )
    assert not (tmp_path / "tasks").exists() and not list(fresh_home.rglob("manifest.json"))
    assert "--out" in replay("mine", repo.path, expect=2).err


def test_a_limit_keeps_the_newest_tasks_however_many_jobs_run(repo, tmp_path):
    found = replay("mine", repo.path, "--out", tmp_path, *COMMANDS, "--limit", 2, "--jobs", 4, "--json").json
    assert [subject for subject, result in results(found) if result == "kept"] == [
        "Merge two commits",
        "Add 2",
    ]
    assert len(tasks_in(tmp_path)) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_mining_resumes_after_an_interruption(tmp_path, fresh_home, number):
    repo = Repo(tmp_path / "shop")
    # The oldest commit's tests wait for as long as the tool says so.
    tool = tmp_path / "tool/hold"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\n[ -f tests/slow ] && sleep 600\nexec sh run.sh\n")
    tool.chmod(0o755)
    repo.commit(TINY_BASE | {"tests/slow": ""})
    fix(repo, 1)
    repo.commit({"tests/slow": None})
    fix(repo, 2)
    out = tmp_path / "tasks"
    arguments = (
        "mine",
        repo.path,
        "--out",
        out,
        "--setup",
        "",
        "--test",
        "hold",
        "--tool",
        tool,
        "--repeat",
        1,
    )
    with start(*arguments, "--jobs", 1) as process:
        try:
            wait_until(lambda: tasks_in(out) and list(out.glob(".shop*.partial/base.tar")))
            assert "Another" in replay(*arguments, expect=2).err
        finally:
            process.send_signal(number)
            process.communicate()
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    first = tasks_in(out)
    tool.write_text("#!/bin/sh\nexec sh run.sh\n")
    assert replay(*arguments, "--json", expect=0).json["kept"] == 2
    assert first.items() < tasks_in(out).items()
    assert not list(out.glob("*.partial"))
    assert len(json.loads((out / "mine.json").read_text())["commits"]) == 3


def test_mining_refuses_a_folder_that_holds_something_else_and_an_unknown_revision(repo, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "already exists" in replay("mine", repo.path, "--out", tmp_path, "--test", "true", expect=2).err
    assert (
        "not a commit"
        in replay("mine", repo.path, "--out", tmp_path / "a", "--revision", "v9..", expect=2).err
    )
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
