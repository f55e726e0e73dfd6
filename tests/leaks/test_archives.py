"""The scan for a fix opens archives by their content, and counts one that it cannot search as a copy."""

import bz2
import gzip
import io
import lzma
import random
import subprocess
import tarfile
import zipfile
import zlib

import pytest
import zstandard

from runner.environments import archives
from runner.leaks.scan import answer_of, scan
from support import harness
from support.repos import Repo
from support.tasks import frozen

BEFORE = b"""\
def brew(leaves, water):
    strength = leaves.grams / water.litres
    minutes = max(2, 30 // strength)
    water.pour_over(leaves, minutes)
    return water.decanted_after(minutes)
"""
AFTER = BEFORE.replace(b"max(2, 30 // strength)", b"min(6, max(2, 30 // strength))")
NOISE = random.Random(0).randbytes(200_000)


def tar(files, form=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=form) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def by_bsdtar(*options):
    def pack(files):
        argv = ["bsdtar", "-cf", "-", *options, "@-"]
        return subprocess.run(argv, input=tar(files), capture_output=True, check=True).stdout

    return pack


def pip_cache(body):
    return b"cc=4,\x82\xa8response\x87\xa4body\xc6" + len(body).to_bytes(4) + body + b"\xa7headers\x80"


PACKERS = {
    "tar": tar,
    "old tar": by_bsdtar("--format", "v7"),
    "crate": lambda files: gzip.compress(tar(files, tarfile.GNU_FORMAT)),
    "bzip2": lambda files: bz2.compress(tar(files)),
    "xz": lambda files: lzma.compress(tar(files)),
    "lzma": lambda files: lzma.compress(tar(files), lzma.FORMAT_ALONE),
    "zstd": lambda files: zstandard.compress(tar(files)),
    "compress": by_bsdtar("-Z"),
    "7-Zip": by_bsdtar("--format", "7zip"),
    "cpio": by_bsdtar("--format", "newc"),
    "wheel": zipped,
    "zip program": lambda files: b"#!/usr/bin/env python3\n" + zipped(files),
    "conda": lambda files: zipped({"metadata.json": b"{}", "pkg.tar.zst": zstandard.compress(tar(files))}),
    "gem": lambda files: tar({"data.tar.gz": gzip.compress(tar(files))}),
    "wheel in an sdist": lambda files: gzip.compress(tar({"tool/bundled.whl": zipped(files)})),
    "pip's old cache": lambda files: pip_cache(gzip.compress(tar(files))),
    "two tars joined": lambda files: gzip.compress(tar({"a": b"a"})) + gzip.compress(tar(files)),
}


def leaks(folder, files, where="environment"):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    found = scan(
        [answer_of("tea/brew.py", BEFORE, AFTER)], **{"environment": [], "toolchains": [], where: [folder]}
    )
    return {leak.path.name: leak.unsearched or leak.of for leak in found}


@pytest.mark.parametrize("where", ["environment", "toolchains"])
@pytest.mark.parametrize("kind", PACKERS)
def test_a_later_release_is_found_in_an_archive_whose_name_tells_nothing(tmp_path, kind, where):
    old, new = (PACKERS[kind]({"tea/noise.bin": NOISE, "tea/brew.py": text}) for text in (BEFORE, AFTER))
    assert leaks(tmp_path, {"0a1b": old, "2c3d": new}, where) == {"2c3d": "tea/brew.py"}


def test_in_an_environment_no_name_is_needed_outside_or_inside(tmp_path):
    files = {
        "a1": AFTER,
        "a2": BEFORE,
        "a3": zlib.compress(b"blob %d\0%s" % (len(AFTER), AFTER)),
        "moved.py.gz": gzip.compress(AFTER),
        "picture.png": zipped({"inner.dat": zipped({"renamed.py": AFTER})}),
        "padded.tgz": gzip.compress(tar({"brew.py": AFTER + b"#" * (9 << 20)}), 1),
    }
    assert set(leaks(tmp_path, files)) == files.keys() - {"a2"}


def test_a_cached_clone_is_searched_through_its_history(tmp_path):
    repo = Repo(tmp_path / "repo")
    for text, expected in ((BEFORE, []), (AFTER, ["tea/brew.py"]), (b"gone = True\n", ["tea/brew.py"])):
        repo.commit({"tea/brew.py": text.decode()})
        repo.git("repack", "-adq")
        assert list(leaks(repo.path / ".git/objects/pack", {}).values()) == expected


def test_a_damaged_archive_is_searched_as_far_as_it_goes_and_then_counts_as_a_copy(tmp_path):
    files = {
        "early.tgz": gzip.compress(tar({"brew.py": AFTER, "noise": NOISE}))[:-1000],
        "late.tgz": gzip.compress(tar({"noise": NOISE, "brew.py": AFTER}))[:-1000],
        "no-table.zip": zipped({"brew.py": AFTER}).partition(b"PK\x01\x02")[0],
        "own-tests.tgz": gzip.compress(tar({"corrupt.gz": gzip.compress(NOISE)[:-1000]})),
    }
    readable = dict.fromkeys(("early.tgz", "no-table.zip"), "tea/brew.py")
    assert leaks(tmp_path, files) == readable | {"late.tgz": "it is damaged or encrypted"}
    assert leaks(tmp_path, files, "toolchains") == readable


@pytest.mark.parametrize(
    ("limit", "value", "reason"),
    [
        ("MAX_DEPTH", 2, "levels deep"),
        ("MAX_MEMBERS", 2, "files"),
        ("MAX_UNPACKED_BYTES", 5000, "unpacks to"),
        ("MAX_FILE_BYTES", 5000, "a file in it"),
    ],
)
@pytest.mark.parametrize("where", ["environment", "toolchains"])
def test_an_archive_past_a_limit_counts_as_a_copy(tmp_path, monkeypatch, limit, value, reason, where):
    files = {"large.zip": zipped({"inner": gzip.compress(tar({"a": b"", "brew.py": BEFORE * 100}))})}
    assert leaks(tmp_path, files, where) == {}
    monkeypatch.setattr(archives, limit, value)
    assert reason in leaks(tmp_path, files, where)["large.zip"]


@pytest.mark.slow
def test_freeze_masks_a_cached_release_and_an_archive_that_it_cannot_read(tmp_path):
    release = PACKERS["conda"]({"site-packages/brew.py": AFTER})
    cached = {"release": release, "cut": gzip.compress(tar({"noise": NOISE[:9000]}))[:-1000]}
    setup = " && ".join(
        f"""python3 -c 'open("'"$REPLAY_ENV_DIR"'/{name}", "wb").write(bytes.fromhex("{data.hex()}"))'"""
        for name, data in cached.items()
    )
    base, change = {"brew.py": BEFORE.decode()}, {"brew.py": AFTER.decode()}
    task = frozen(
        tmp_path, harness.TINY_BASE | base, harness.TINY_CHANGE | change, setup=setup, test="sh run.sh"
    )
    assert sorted(task.spec.leaks.masked) == ["data/cut", "data/release"]
    run = harness.attempt(task, 'cat "$REPLAY_ENV_DIR/release" | wc -c')
    assert (run.path / "agent.stdout").read_text().strip() == "0"
