"""What Finder or an editor drops into a sealed folder is named, and voids nothing."""

import shutil
import subprocess

import pytest

from runner.evidence.archives import pack, unpack
from runner.evidence.runs import audit_run
from runner.evidence.seal import seal
from support.cli import replay
from support.needs import need

DROPPED = [".DS_Store", "._result.json", ".result.json.swp", "candidate.patch~", "tests/.DS_Store", "Icon\r"]


@pytest.fixture
def browsed(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    for name in DROPPED:
        (copy / name).write_bytes(b"\0\5\x16\7")
    (copy / ".#prompt.md").symlink_to("me@laptop.1")
    (copy / ".idea").mkdir()
    (copy / ".idea/workspace.xml").touch()
    return copy


@pytest.mark.slow
def test_audit_names_them_and_the_run_is_still_intact_and_reported(browsed):
    found = replay("audit", browsed, "--json", expect=0).json
    assert found["findings"] == [] and len(found["ignored"]) == len(DROPPED) + 2
    shown = replay("audit", browsed.parent, expect=0).out
    assert "run/tests/.DS_Store" in shown and "Intact" in shown
    replay("report", browsed, expect=0)


@pytest.mark.parametrize("name", ["notes.txt", ".hidden", "DS_Store", "result copy.json"])
def test_any_other_file_still_voids_it(browsed, name):
    (browsed / name).touch()
    assert [(each.path, each.problem) for each in audit_run(browsed)] == [(name, "added")]


def test_one_that_was_there_before_the_seal_may_change_afterwards(browsed):
    seal(browsed)
    (browsed / ".DS_Store").write_text("the window moved")
    assert audit_run(browsed) == [] and "DS_Store" not in (browsed / "SHA256SUMS").read_text()


def test_an_archive_leaves_them_out(run, browsed, tmp_path):
    pack(browsed, tmp_path / "run.tgz")
    unpack(tmp_path / "run.tgz", tmp_path / "out")
    names = [{path.relative_to(top) for path in top.rglob("*")} for top in (run, tmp_path / "out")]
    assert names[0] == names[1]


def test_an_archive_with_apples_file_beside_its_top_folder_is_read(run, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    (tmp_path / "._run").touch()
    subprocess.run([need("bsdtar"), "-cf", "a.tar", "._run", "run"], cwd=tmp_path, check=True)
    unpack(tmp_path / "a.tar", tmp_path / "out")
    assert audit_run(tmp_path / "out") == []
