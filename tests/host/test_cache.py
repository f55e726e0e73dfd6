"""The cache's limit, `replay cache`, and clones."""

import os
import subprocess
from pathlib import Path

import pytest

from runner.errors import BadInput
from runner.host.cache import LIMIT_VARIABLE, disk_bytes, parse_size, trim
from runner.host.folders import cache_dir
from runner.workspaces import bases, pool
from support import harness
from support.cli import replay
from support.harness import TINY_BASE, TINY_CHANGE
from support.tasks import SHELL, frozen


def kept(kind):
    return sorted(path.name for path in Path(os.environ["REPLAY_HOME"]).glob(f"cache/{kind}/*/"))


def use(task):
    with pool.lease(task.base(), "verify") as tree:
        return tree.base.folder.name


@pytest.mark.parametrize(
    ("text", "size"),
    [("0", 0), ("20GB", 20 * 10**9), (" 1.5 gb ", 1_500_000_000), ("2M", 2 * 10**6), ("1GiB", 1 << 30)],
)
def test_a_size_is_read_as_people_type_it(text, size):
    assert parse_size(text, "--keep") == size


@pytest.mark.parametrize("text", ["20", "", "-1GB", "1,5GB", "lots", "5 GB of it"])
def test_an_unclear_size_is_refused(text):
    with pytest.raises(BadInput, match="with its unit"):
        parse_size(text, "--keep")


def test_the_least_lately_used_is_evicted_and_made_again(fresh_home, tmp_path, monkeypatch):
    first, second, third = (
        frozen(tmp_path / name, TINY_BASE | {"bulk": name * 100_000}, TINY_CHANGE, **SHELL) for name in "abc"
    )
    # Freezing may still hold a base, until its garbage is collected.
    monkeypatch.setenv("REPLAY_HOME", str(tmp_path / "empty home"))
    names = [use(second), use(first), use(second)]
    room = disk_bytes(cache_dir("bases")) + disk_bytes(cache_dir("trees"))
    bases._load.cache_clear()
    monkeypatch.setenv(LIMIT_VARIABLE, f"{room + 10_000}B")
    names.append(use(third))
    assert kept("bases") == sorted(names[2:])
    assert kept("trees") == sorted(f"{name}-verify-0" for name in names[2:])
    assert harness.attempt(first, harness.TINY_FIX).result.outcome == "accepted"


def test_a_tree_goes_before_a_base_that_was_used_at_the_same_time(fresh_home):
    for entry in (cache_dir("bases", "one"), cache_dir("trees", "one-verify-0")):
        (entry / "size").write_text("1000")
        os.utime(entry, (1, 1))
    assert trim(1500) == 1000
    assert (kept("bases"), kept("trees")) == (["one"], [])


def test_cleaning_keeps_what_another_command_is_using(fresh_home, tiny):
    with pool.lease(tiny.base(), "candidate"):
        pass
    with pool.lease(tiny.base(), "verify") as busy:
        assert replay("cache", "--clean", "--json", expect=0).json["freed_bytes"] > 0
        assert (kept("bases"), kept("trees")) == (
            [busy.base.folder.name],
            [busy.path.parents[1].name],
        )
        assert "Another replay command" in replay("cache", "--all", expect=2).err


def test_environments_go_only_on_demand(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAY_HOME", str(home := tmp_path / "unused by this process"))
    for kind in ("environments", "bases", "unpacked"):
        (home / "cache" / kind / "one").mkdir(parents=True)
        (home / "cache" / kind / "one/file").write_bytes(bytes(50_000))
    assert "environments" in replay("cache", expect=0).out and kept("bases") == ["one"]
    replay("cache", "--keep", "1MB", expect=0)
    assert kept("bases") == ["one"]
    replay("cache", "--clean", expect=0)
    assert (kept("bases"), kept("environments")) == ([], ["one"])
    replay("cache", "--all", expect=0)
    assert (kept("environments"), kept("unpacked")) == ([], ["one"])


@pytest.fixture
def cloning_disk(tmp_path):
    image, disk = tmp_path / "image", tmp_path / "disk"
    disk.mkdir()
    with image.open("wb") as file:
        file.truncate(400 << 20)
    script = 'mkfs.xfs -q "$0" && mount -o loop "$0" "$1"'
    if subprocess.run(["sh", "-c", script, image, disk], capture_output=True).returncode:
        pytest.skip("mounting XFS needs root, xfsprogs and a loop device")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.slow
def test_large_files_are_cloned_unless_their_copy_was_damaged(cloning_disk, tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAY_HOME", str(cloning_disk))
    large = "0123456789" * 1_000_000
    base = frozen(tmp_path, TINY_BASE | {"large": large}, TINY_CHANGE, **SHELL).base()

    def free():
        os.sync()
        return (disk := os.statvfs(cloning_disk)).f_bavail * disk.f_frsize

    before = free()
    with pool.lease(base, "candidate") as tree:
        assert (tree.path / "large").read_text() == large and before - free() < len(large) / 2
        with (base.tree / "large").open("r+") as file:
            file.write("damage")
        with pool.lease(base, "candidate") as other:
            assert (other.path / "large").read_text() == large
