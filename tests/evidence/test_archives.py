import gzip
import io
import os
import shutil
import subprocess
import tarfile

import pytest

from runner.errors import BadInput
from runner.evidence import archives
from runner.evidence.archives import pack, unpack
from runner.evidence.runs import audit_run
from support import harness
from support.cli import replay
from support.needs import need


def member(name, kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    info.type = kind
    for key, value in fields.items():
        setattr(info, key, value)
    return info


def write_archive(file, members):
    with tarfile.open(file, "w:gz") as archive:
        for each in (member("top/first"), *members):
            archive.addfile(each, io.BytesIO(b""))
    return file


def assert_refused(file, words):
    before = sorted(file.parent.rglob("*"))
    with pytest.raises(BadInput, match=words):
        unpack(file, file.parent / "deep" / "out")
    assert sorted(file.parent.rglob("*")) == before


@pytest.mark.parametrize(
    ("members", "words"),
    [
        (lambda here: [member("top/../../../escaped")], "leads out"),
        (lambda here: [member(f"{here}/escaped")], "absolute path"),
        (lambda here: [member("top/x", pax_headers={"path": "../../escaped"})], "leads out"),
        (lambda here: [member("top/l", tarfile.SYMTYPE, linkname=str(here)), member("top/l/x")], "is a link"),
        (lambda here: [member("top/l", tarfile.LNKTYPE, linkname=f"{here}/a.tgz")], "is a link"),
        (lambda here: [member("top/pipe", tarfile.FIFOTYPE)], "neither a plain file"),
        (lambda here: [member("top/holes", tarfile.GNUTYPE_SPARSE)], "neither a plain file"),
        (lambda here: [member("top/./first")], "collides"),
        (lambda here: [member("top/first/below")], "collides"),
        (lambda here: [member("top/" + "d/" * 40 + "x")], "too long"),
        (lambda here: [member("top/x", pax_headers={"comment": "x" * (1 << 20)})], "oversized header"),
    ],
)
def test_an_unsafe_archive_is_refused_before_anything_is_written(tmp_path, members, words):
    assert_refused(write_archive(tmp_path / "a.tgz", members(tmp_path)), words)


@pytest.mark.slow
def test_a_huge_expansion_is_refused_by_every_command(tmp_path, fresh_home):
    bomb, zeros = tmp_path / "bomb.tgz", gzip.compress(bytes(1 << 20))
    bomb.write_bytes(gzip.compress(member("top/zeros", size=1 << 30).tobuf()) + zeros * 1025)
    assert_refused(bomb, "expands to more than")
    for command in ("audit", "report", "show", "smoke"):
        assert "expands to more than" in replay(command, bomb, expect=2).err
    assert not list(fresh_home.rglob("zeros"))


def test_a_flood_of_empty_files_is_refused(tmp_path):
    (tmp_path / "a.tgz").write_bytes(
        gzip.compress(b"".join(member(f"{number}/" + "d/" * 30 + "x").tobuf() for number in range(3000)))
    )
    assert_refused(tmp_path / "a.tgz", "expands to more than")


def test_a_cut_or_corrupt_archive_is_refused(run, tmp_path):
    pack(run, tmp_path / "whole")
    whole = (tmp_path / "whole").read_bytes()
    tar = gzip.decompress(whole)
    for data in (
        whole[: len(whole) // 2],
        whole[:-8] + bytes(8),
        tar[:512] + b"?" * 512 + tar[1024:],
        b"text",
    ):
        (tmp_path / "bad").write_bytes(data)
        assert_refused(tmp_path / "bad", "not a whole tar archive|after its last member")


def test_what_shrinks_like_a_bomb_is_packed_so_that_it_still_unpacks(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "FREE_BYTES", 1 << 20)
    (tmp_path / "run").mkdir()
    with (tmp_path / "run" / "flood").open("wb") as file:
        file.truncate(size := 8 << 20)
    pack(tmp_path / "run", tmp_path / "a.tgz")
    unpack(tmp_path / "a.tgz", tmp_path / "out")
    assert (tmp_path / "out" / "flood").stat().st_size == size


def test_equal_content_gives_equal_bytes_that_bsdtar_reads(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "elsewhere" / run.name, copy_function=shutil.copyfile)
    pack(run, tmp_path / "a.tgz")
    pack(copy, tmp_path / "b.tgz")
    assert (tmp_path / "a.tgz").read_bytes() == (tmp_path / "b.tgz").read_bytes()
    subprocess.run([need("bsdtar"), "-xf", "a.tgz"], cwd=tmp_path, check=True)
    assert audit_run(tmp_path / run.name) == []


def test_an_archive_made_by_bsdtar_is_read(run, tmp_path):
    subprocess.run(
        [need("bsdtar"), "--no-mac-metadata", "-cf", tmp_path / "a.tar", "-C", run, "."], check=True
    )
    unpack(tmp_path / "a.tar", tmp_path / "out")
    assert audit_run(tmp_path / "out") == []


@pytest.mark.slow
def test_a_packed_task_warns_names_no_local_path_and_runs_elsewhere(tiny, tmp_path, fresh_home):
    archive = tmp_path / "task.tar.gz"
    done = replay("pack", tiny.path, "--out", archive, expect=0)
    assert "holds hidden tests" in done.err
    assert os.fsencode(tiny.path.parent) not in gzip.decompress(archive.read_bytes())
    replay(
        "lock",
        archive,
        "--agent",
        "command",
        "--command",
        harness.TINY_FIX,
        "--out",
        tmp_path / "c",
        expect=0,
    )
    assert replay("run", tmp_path / "c", "--json", expect=0).json["task"]["digest"] == tiny.spec.digest
    shutil.rmtree(fresh_home / "cache" / "unpacked")
    replay("run", tmp_path / "c", "--task", archive, expect=0)


@pytest.mark.slow
def test_a_packed_run_is_audited_shown_and_reported(run, tmp_path):
    archive = tmp_path / "run.tar.gz"
    assert "output of hidden tests" in replay("pack", run, "--out", archive, "--json").json["warnings"][0]
    assert "not who made it" in replay("audit", archive, expect=0).out
    assert replay("show", archive, "--json", expect=0).json["outcome"] == "accepted"
    assert "1/1 (100%)" in replay("report", archive, expect=0).out
    replay("pack", run, "--out", archive, expect=2)


def test_only_intact_evidence_is_packed(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "candidate.patch").write_text("other")
    assert "candidate.patch is changed" in replay("pack", copy, "--out", tmp_path / "a", expect=2).err
    (copy / "link").symlink_to(run)
    with pytest.raises(BadInput, match="is a link"):
        pack(copy, tmp_path / "a")
    assert list(tmp_path.iterdir()) == [copy]
