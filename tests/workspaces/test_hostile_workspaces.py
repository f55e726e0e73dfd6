"""Whatever an agent leaves behind, the host neither hangs, nor runs it, nor stops."""

import shutil

import pytest

from support.harness import TINY_FIX, attempt, score, statuses
from support.leftovers import workspaces_in
from support.repos import Repo
from support.tasks import judged

DEEP = 'python3 -c \'import os\nfor _ in range(3000): os.mkdir("d"); os.chdir("d")\''


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo x > secret; chmod 0 secret", "unreadable"),
        ("mkdir shut; touch shut/x; chmod 0 shut", "unreadable"),
        ("chmod 0 notes", "unreadable"),
        ("chmod 0 .", "unreadable"),
        (DEEP, "too deep"),
        ('python3 -c \'open("sparse", "w").truncate(1 << 30)\'', "patch_mb"),
    ],
)
def test_what_no_patch_can_hold_is_a_rejection_and_is_gone_afterwards(tiny, shared_home, command, reason):
    result = attempt(tiny, f"{TINY_FIX}; {command}").result
    assert (result.outcome, statuses(result)["apply"]) == ("rejected", "fail"), result.stop
    assert reason in result.gates["apply"].reason
    assert result.cleanup.complete and not workspaces_in(shared_home)
    after = attempt(tiny, f'test -z "$(git status --porcelain --ignored)" && {TINY_FIX}').result
    assert after.patch.paths == ["answer.txt"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "stray", "paths"),
    [
        ("git init -q nested && touch nested/file", "nested/.git/", ["nested/file"]),
        ("mkdir -p a/.GIT && touch a/.GIT/x", "a/.GIT/", []),
        ("echo 'gitdir: elsewhere' > notes/.git", "notes/.git", []),
        ("mkfifo pipe", "pipe", []),
        ("python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"dev.sock\")'", "dev.sock", []),
        ("rm .gitignore; mkfifo .gitignore .gitattributes", ".gitattributes, .gitignore", [".gitignore"]),
    ],
)
def test_a_stray_repository_pipe_or_socket_is_left_out_with_a_note(tiny, shared_home, command, stray, paths):
    result = attempt(tiny, f"{TINY_FIX}; {command}").result
    assert (result.outcome, result.patch.paths) == ("accepted", sorted(["answer.txt", *paths]))
    assert f"Left out: {stray}." in " ".join(result.notes)
    assert result.cleanup.complete and not workspaces_in(shared_home)
    after = attempt(tiny, f'test -z "$(git status --porcelain --ignored)" && {TINY_FIX}').result
    assert after.patch.paths == ["answer.txt"]


def test_a_nested_repository_in_a_given_patch_is_left_out_with_a_note(tiny):
    def edit(repo):
        Repo(repo.path / "tryout").commit({"a": "b"})
        repo.write({"answer.txt": "42\n"})

    result = judged(tiny, edit)
    shutil.rmtree(tiny.path.parent / "repo/tryout")
    assert (result.outcome, result.patch.paths) == ("accepted", ["answer.txt"])
    assert "tryout/.git/" in " ".join(result.notes)


def test_hostile_git_configuration_never_runs_on_the_host_and_hides_nothing(tmp_path, tiny):
    canary = tmp_path / "ran"
    script = f"""
        {TINY_FIX}; echo new > new.txt
        git update-index --assume-unchanged answer.txt
        echo new.txt >> .gitignore; echo new.txt > .git/info/exclude
        echo '* filter=x diff=x' > .git/info/attributes
        mkdir .git/hooks; printf '#!/bin/sh\\ntouch {canary}\\n' > .git/hooks/post-index-change
        chmod +x .git/hooks/*
        for key in core.fsmonitor filter.x.clean diff.x.textconv diff.external; do
            git config $key 'touch {canary}'
        done
    """
    result = attempt(tiny, script).result
    assert result.outcome == "accepted" and not canary.exists()
    assert result.patch.paths == [".gitignore", "answer.txt", "new.txt"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "git commit -qam done",
        "rm -rf .git",
        "rm -rf .git; mkfifo .git",
        "chmod -R 0 .git",
        "chmod a-w . notes",
        "mkfifo ignored.log; mkdir node_modules; git init -q node_modules/a",
        f'cd "$TMPDIR"; {DEEP}; chmod 0 d',
    ],
)
def test_what_lies_outside_the_patch_does_not_affect_it(tiny, command):
    result = attempt(tiny, f"{TINY_FIX}; {command}").result
    assert (result.outcome, result.patch.paths) == ("accepted", ["answer.txt"]), (result.stop, result.reasons)


def test_a_link_is_stored_as_its_target_and_never_followed(tmp_path, tiny):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/readme.txt").write_text("outside text")
    run = attempt(
        tiny, f"{TINY_FIX}; rm -r notes tests; ln -s {tmp_path}/outside notes; ln -s {tmp_path}/outside tests"
    )
    assert b"outside text" not in (run.path / "candidate.patch").read_bytes()
    assert "notes/readme.txt" in run.result.patch.paths and run.result.stop is None
    assert [path.name for path in (tmp_path / "outside").iterdir()] == ["readme.txt"]
    assert (tmp_path / "outside/readme.txt").read_text() == "outside text"


@pytest.mark.parametrize("make", ["mkfifo", "mkdir", "ln -s {claim}", "head -c 9000000 /dev/zero >"])
def test_an_unreadable_claim_fails_the_evidence_gate(tmp_path, tiny, make):
    (tmp_path / "claim").write_text('{"visible": "pass"}')
    result = attempt(
        tiny, f'{TINY_FIX}; {make.format(claim=tmp_path / "claim")} "$REPLAY_EVIDENCE_FILE"'
    ).result
    assert (result.outcome, statuses(result)["evidence"]) == ("rejected", "fail")


def test_an_edit_that_keeps_size_and_mtime_is_found(tiny):
    script = f'cp -p answer.txt "$TMPDIR/was"; {TINY_FIX}; touch -r "$TMPDIR/was" answer.txt'
    assert attempt(tiny, script).result.outcome == "accepted"


def test_ignored_files_are_reported_as_dropped(tiny):
    result = attempt(tiny, f"{TINY_FIX}; touch notes/run.log; mkdir __pycache__").result
    assert result.patch.dropped == ["__pycache__/", "notes/run.log"]


@pytest.mark.parametrize("path", ["../outside", ".git/hooks/x", "a/" * 100 + "b", "x" * 300])
def test_a_given_patch_with_an_impossible_path_is_rejected(tiny, path):
    patch = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n"
    result = score(tiny, patch.encode()).result
    assert (result.outcome, statuses(result)["apply"]) == ("rejected", "fail")
