"""Any edit of a tree survives as a patch, and nothing of it reaches the tree's next user."""

import contextlib
import mmap
import os
import shutil
import stat
import struct
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import Stop
from runner.evidence.archives import pack
from runner.git.plumbing import git, init
from runner.host.cache import trim
from runner.host.files import remove
from runner.workspaces import pool, uniform
from runner.workspaces.edits import read_edits
from support import harness

FILES = {
    "a/b/c.txt": "one\r\ntwo\r\n",
    "a/d": b"\0\1\2binary",
    "empty": "",
    "é ü.txt": "no final newline",
    ".gitattributes": "*.txt -diff\n",
}
NAMES = st.sampled_from(["a", "b", "d", "c.txt", "empty", "é ü.txt", 'q"\\t\tn\n', "-x", "notes", "日本"])
PATHS = st.lists(NAMES, min_size=1, max_size=3).map("/".join)
CONTENT = st.binary(max_size=40) | st.text(alphabet="ab \r\n", max_size=12).map(str.encode)
EDITS = st.tuples(
    st.sampled_from(["write", "write", "delete", "link", "chmod", "rename"]), PATHS, PATHS, CONTENT
)
NO_RIGHTS = struct.pack("<I" + "HHi" * 4, 2, *(part for tag in (1, 4, 16, 32) for part in (tag, 0, -1)))
MISCHIEF = st.tuples(
    st.sampled_from(["fifo", "shut", "read-only", "touch", "hard-link", "attribute", "acl", "same-size"]),
    PATHS | st.sampled_from(["", ".git", ".git/config", ".git/objects"]),
    PATHS,
    CONTENT,
)


@pytest.fixture(scope="module")
def base(tmp_path_factory, shared_home):
    return harness.tiny_task(tmp_path_factory.mktemp("pool"), FILES).base()


def make_room(path, top):
    for parent in reversed(path.relative_to(top).parents[:-1]):
        if (top / parent).is_symlink() or not (top / parent).is_dir():
            remove(top / parent)
            (top / parent).mkdir()
    remove(path)


def perform(top, kind, name, other, content):
    path = top / name
    real = os.path.realpath(path) == str(path) and os.path.lexists(path) and not path.is_symlink()
    if kind in ("write", "link", "fifo") and name:
        make_room(path, top)
        {"write": lambda: path.write_bytes(content), "link": lambda: path.symlink_to(other)}.get(
            kind, lambda: os.mkfifo(path)
        )()
    elif not real:
        return
    elif kind == "delete":
        remove(path)
    elif kind == "rename" and not f"{other}/".startswith(f"{name}/") and not name.startswith(f"{other}/"):
        make_room(top / other, top)
        path.rename(top / other)
    elif kind in ("chmod", "shut", "read-only"):
        path.chmod({"chmod": 0o755, "shut": 0, "read-only": 0o555}[kind])
    elif kind == "touch":
        os.utime(path, (1, 1))
    elif kind == "hard-link":
        os.link(path, top / "alias")
    elif kind == "attribute" and sys.platform == "linux":
        os.setxattr(path, "user.note", content)
    elif kind == "acl" and sys.platform == "linux":
        os.setxattr(path, f"system.posix_acl_{'default' if path.is_dir() else 'access'}", NO_RIGHTS)
    elif kind == "same-size" and path.is_file():
        before = path.stat()
        path.write_bytes(b"z" * before.st_size)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def picture(top):
    """All that a process could learn from a tree."""
    seen = {}
    for path in (top, *top.rglob("*")):
        status = path.lstat()
        regular = stat.S_ISREG(status.st_mode)
        attributes = os.listxattr(path, follow_symlinks=False) if sys.platform == "linux" else []
        content = (path.read_bytes(), status.st_nlink) if regular else None
        seen[path.relative_to(top)] = (status.st_mode, status.st_mtime, content, attributes)
    return seen


def tree_id(top, scratch):
    """As Git itself sees the files."""
    init(git_dir := scratch / "witness", "[core]\n\tbare = false\n")
    git(git_dir, "add", "-A", "-f", work_tree=top)
    found = git(git_dir, "write-tree")
    shutil.rmtree(git_dir)
    return found


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(EDITS, min_size=1, max_size=6))
def test_any_edit_survives_extraction_and_application_with_the_same_tree_id(base, edits):
    with tempfile.TemporaryDirectory() as scratch, pool.lease(base, "candidate") as tree:
        tree.pristine = False
        for edit in edits:
            perform(tree.path, *edit)
        patcher = base.patcher(Path(scratch, "git"))
        patch = patcher.diff(read_edits(tree, tree.drift(), lambda path: False, (), None).changes)
        with pool.lease(base, "verify") as other:
            other.write(patcher.apply(patch))
            assert tree_id(other.path, Path(scratch)) == tree_id(tree.path, Path(scratch))


@settings(max_examples=120)
@given(st.lists(EDITS | MISCHIEF, min_size=1, max_size=8))
def test_nothing_of_one_attempt_reaches_the_next(base, edits):
    with pool.lease(base, "verify") as tree:
        clean, inode = picture(tree.path), (tree.path / "run.sh").stat().st_ino
        tree.pristine = False
        for edit in edits:
            with contextlib.suppress(OSError):
                perform(tree.path, *edit)
    assert picture(tree.path) == clean
    with pool.lease(base, "verify") as again:
        assert again.path == tree.path and not again.drift()
        if all(name for _, name, _, _ in edits):
            assert (again.path / "run.sh").stat().st_ino == inode, "an untouched file was copied again"


@pytest.mark.skipif(sys.platform != "linux", reason="it sets a Linux ACL")
@pytest.mark.parametrize("role", ["candidate", "verify"])
def test_a_default_acl_is_not_inherited_by_what_is_put_back(base, role):
    with pool.lease(base, role) as tree:
        clean, tree.pristine = picture(tree.path), False
        for edit in (("delete", "a/b"), ("write", "a/d"), ("acl", "a"), ("acl", "")):
            perform(tree.path, *edit, "", b"x")
    assert picture(tree.path) == clean


@pytest.fixture
def linked(monkeypatch, fresh_home, base):
    """Makes every candidate tree large enough to be linked again and not copied."""
    monkeypatch.setattr(uniform, "MAX_COPIED_FILES", 0)


@settings(max_examples=60)
@given(edits=st.lists(EDITS | MISCHIEF, min_size=1, max_size=8))
def test_nothing_of_one_attempt_reaches_the_next_through_files_that_are_kept(base, linked, edits):
    with pool.lease(base, "candidate") as tree:
        clean, tree.pristine = picture(tree.path), False
        for edit in edits:
            with contextlib.suppress(OSError):
                perform(tree.path, *edit)
    with pool.lease(base, "candidate") as again:
        assert picture(again.path) == clean and not again.drift()


@pytest.mark.skipif(sys.platform != "linux", reason="it needs GNU stat")
@pytest.mark.parametrize("limit", [0, 1000], ids=["linked", "copied"])
def test_no_time_or_inode_tells_which_files_an_earlier_attempt_used(base, fresh_home, monkeypatch, limit):
    monkeypatch.setattr(uniform, "MAX_COPIED_FILES", limit)
    names = list(base.files())

    def measures():
        listed = subprocess.check_output(["stat", "-c", "%.9W %.9Z %.9X %.9Y %i", *names], cwd=tree.path)
        return list(zip(*(map(Decimal, line.split()) for line in listed.decode().splitlines()), strict=True))

    with pool.lease(base, "candidate") as tree:
        *_, first_inodes = measures()
        tree.pristine = False
        (tree.path / "run.sh").read_text()
        (tree.path / "a/d").write_text("in place")
        for edit in (("write", "answer.txt"), ("delete", "notes")):
            perform(tree.path, *edit, "", b"replaced")
    with pool.lease(base, "candidate") as tree:
        born, changed, read, written, inodes = measures()
    assert len({*read, *written}) == 1
    # Files are made in an order that depends on the base alone.
    order = [names.index(folder + name) for folder, name in tree._files() if folder + name in names]
    assert list(born) == sorted(born)
    assert (
        [changed[index] for index in order] == sorted(changed)
        if limit == 0
        else list(changed) == sorted(changed)
    )
    assert limit or inodes == first_inodes


def cut_short(path):
    path.chmod(0o644)
    os.truncate(path, path.stat().st_size // 2)


def flip_a_bit(path):
    path.chmod(0o644)
    data = bytearray(path.read_bytes() or b"x")
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("bases/*/tree/answer.txt", flip_a_bit),
        ("bases/*/tree/tests/*", Path.unlink),
        ("bases/*/tree/.git/objects/pack/*.pack", flip_a_bit),
        ("bases/*/tree/.git/index", Path.unlink),
        ("bases/*/listing", flip_a_bit),
        ("trees/*/snapshot", flip_a_bit),
        ("**/*", cut_short),
    ],
)
def test_a_damaged_cache_is_rebuilt_without_a_stop(tiny, fresh_home, pattern, damage):
    assert harness.attempt(tiny, harness.TINY_FIX).result.outcome == "accepted"
    files = [path for path in (fresh_home / "cache").glob(pattern) if path.is_file()]
    assert files
    for path in files:
        damage(path)
    result = harness.attempt(tiny, f"git diff --quiet HEAD && sh run.sh && {harness.TINY_FIX}").result
    assert (result.outcome, result.stop) == ("accepted", None)


def test_a_candidate_never_gets_a_tree_that_held_hidden_tests(base):
    with pool.lease(base, "verify") as verify:
        pass
    with pool.lease(base, "candidate") as first, pool.lease(base, "candidate") as second:
        assert len({verify.path, first.path, second.path}) == 3


def test_the_place_of_a_tree_for_hidden_tests_cannot_be_guessed_and_lasts_while_it_is_kept(tiny, fresh_home):
    places = []
    for evict in (False, True, False):
        with pool.lease(tiny.base(), "verify") as tree:
            places.append(tree.path)
        if evict:
            trim(0)
    assert places[0] == places[1] != places[2]


def test_a_tree_that_cannot_be_removed_is_passed_over(tiny, fresh_home, monkeypatch):
    def refuse(path):
        if os.path.exists(path):
            raise PermissionError(path)

    with pool.lease(tiny.base(), "verify") as stuck:
        pass
    (stuck.path.parents[1] / "snapshot").unlink()
    monkeypatch.setattr(pool, "remove", refuse)
    with pool.lease(tiny.base(), "verify") as other:
        assert other.path != stuck.path and (other.path / "answer.txt").read_text() == "41\n"


def test_a_tracked_appledouble_file_is_kept_by_a_bsdtar_that_behaves_as_on_macos(tmp_path, monkeypatch):
    (wrapper := tmp_path / "bsdtar").write_text(
        f'#!/bin/sh\nTAR_READER_OPTIONS=tar:mac-ext exec {shutil.which("bsdtar")} "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    task = harness.tiny_task(tmp_path, {"._answer.txt": "metadata"})
    assert task.base().read("._answer.txt").data == b"metadata"


def test_an_idle_tree_that_was_changed_is_mended_before_it_is_lent(base):
    with pool.lease(base, "candidate") as tree:
        clean = picture(tree.path)
    (tree.path / "answer.txt").write_text("42\n")
    (tree.path / "tests/exact.sh").touch()
    with pool.lease(base, "candidate") as tree:
        assert picture(tree.path) == clean


@pytest.mark.parametrize("disk", [None, "/dev/shm"])
def test_a_write_through_a_memory_map_is_found(tiny, monkeypatch, disk):
    if disk and not os.path.isdir(disk):
        pytest.skip("there is no tmpfs here")
    with tempfile.TemporaryDirectory(dir=disk) as home:
        monkeypatch.setenv("REPLAY_HOME", home)
        with pool.lease(tiny.base(), "candidate") as tree:
            with (tree.path / "answer.txt").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
                mapped[1] += 1
            assert list(tree.drift().changed) == ["answer.txt"]


def test_a_base_that_is_damaged_past_mending_while_in_use_stops_once_and_is_then_unpacked_again(
    tiny, fresh_home
):
    base = tiny.base()
    (base.tree / "answer.txt").write_text("42\n")
    shutil.rmtree(base.tree / ".git/objects")
    with pytest.raises(Stop, match=r"answer\.txt changed"), pool.lease(base, "candidate"):
        pass
    with pool.lease(tiny.base(), "candidate") as tree:
        assert (tree.path / "answer.txt").read_text() == "41\n"


def test_only_the_trees_last_used_are_kept(tiny, fresh_home):
    with pool.lease(tiny.base(), "verify"):
        pass
    with pool.lease(tiny.base(), "candidate") as busy:
        trim(0)
        assert list(fresh_home.glob("cache/trees/*/")) == [busy.path.parent]


@pytest.mark.parametrize("kind", ["bundled", "unpacked"])
def test_a_damaged_task_in_the_cache_is_made_again(tiny, tmp_path, fresh_home, kind):
    pack(tiny.path, tmp_path / "task.tgz")
    name = "cache-policy" if kind == "bundled" else tmp_path / "task.tgz"
    first = harness.open_task(name)
    assert first.path.is_relative_to(fresh_home / "cache" / kind)
    cut_short(first.path / "base.tar")
    again = harness.open_task(name)
    again.check_files()
    assert again.spec.digest == first.spec.digest
