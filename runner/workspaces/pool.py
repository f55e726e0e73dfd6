"""Lends out clean trees. Filling one is slow and resetting it is quick, so they are kept between attempts."""

import contextlib
import functools
import itertools
import marshal
import mmap
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from runner.errors import Stop
from runner.formats.profile import Role
from runner.host.cache import cache_limit, entry_bytes, mark_used, trim
from runner.host.digests import read_checked, write_checked
from runner.host.files import locked_if_free, partial_name, remove, write_atomic
from runner.host.folders import cache_dir
from runner.host.log import cache_hit
from runner.workspaces.bases import Base
from runner.workspaces.trees import Snapshot, Tree
from runner.workspaces.uniform import UniformTree

_SNAPSHOT = "snapshot"


@contextlib.contextmanager
def lease(base: Base, role: Role) -> Iterator[Tree]:
    """A tree equal to `base`. Each role has its own, so a candidate's never held hidden tests."""
    pool, limit = cache_dir("trees"), cache_limit()
    with _free_slot(pool, base, role) as (slot, snapshot):
        if not (kept := cache_hit("trees", slot.name, bool(snapshot))):
            slot.mkdir(mode=0o700)
        kind = UniformTree if role == "candidate" else Tree
        tree = kind(_tree_path(slot, role), base, snapshot, _ctime_sees_mapped_writes(pool))
        try:
            if drift := tree.drift():
                tree.reset(drift)
            tree.pristine = True
        except BaseException:
            _discard(slot)
            raise
        try:
            if not kept:
                entry_bytes(slot)
                trim(limit)
            yield tree
        finally:
            _give_back(tree, slot)
    if not kept:
        trim(limit)


def tidy() -> None:
    """Remove the trees that a dead runner left."""
    for slot in filter(Path.is_dir, cache_dir("trees").iterdir()):
        if not (slot / _SNAPSHOT).exists():
            with locked_if_free(slot.with_suffix(".lock")) as free:
                if free and not (slot / _SNAPSHOT).exists():
                    _discard(slot)


@contextlib.contextmanager
def _free_slot(pool: Path, base: Base, role: Role) -> Iterator[tuple[Path, Snapshot]]:
    """Hold a slot that is clean or absent. One that cannot be removed is passed over."""
    for number in itertools.count():
        slot = pool / f"{base.folder.name}-{role}-{number}"
        with locked_if_free(slot.with_suffix(".lock")) as free:
            if not free:
                continue
            # A slot has a snapshot only while it is clean and idle, so one without it was abandoned.
            if (snapshot := _take_snapshot(slot, base)) or _discard(slot):
                yield slot, snapshot
                return


def _discard(slot: Path) -> bool:
    """Remove a slot, and return whether it is gone."""
    with contextlib.suppress(OSError):
        remove(slot)
    return not os.path.lexists(slot)


def _tree_path(slot: Path, role: Role) -> Path:
    """Where a slot keeps its tree. Hidden tests lie under a random name, as Landlock shows whether a path exists."""
    if role != "verify":
        return slot / "tree"
    folder = next(slot.glob("private-*"), slot / f"private-{secrets.token_hex(6)}")
    folder.mkdir(exist_ok=True)
    return folder / "tree"


def _give_back(tree: Tree, slot: Path) -> None:
    try:
        if not tree.pristine:
            tree.reset()
        write_checked(slot / _SNAPSHOT, marshal.dumps((tree.base.git_digest, tree.snapshot)))
        mark_used(tree.base.folder)  # A tree is of no use without its base, so it is evicted first.
    except (OSError, Stop):
        _discard(slot)


def _take_snapshot(slot: Path, base: Base) -> Snapshot:
    """A slot's snapshot, which is taken from the disk. Empty unless the slot holds this very copy of the base."""
    if not (stored := read_checked(slot / _SNAPSHOT)):
        return {}
    (slot / _SNAPSHOT).unlink()
    git_digest, snapshot = marshal.loads(stored)
    return dict(snapshot) if git_digest == base.git_digest else {}


@functools.cache
def _ctime_sees_mapped_writes(pool: Path) -> bool:
    """Whether a write through a memory map changes a file's ctime on the pool's file system.

    On some, tmpfs among them, it does not. There every file's content is compared instead.
    """
    known = pool / f"mapped-writes-{pool.stat().st_dev}-{os.uname().release}"
    if not known.exists():
        with (probe := partial_name(known)).open("x+b", buffering=0) as file:
            probe.unlink()
            file.write(b"a")
            before = os.fstat(file.fileno()).st_ctime_ns
            time.sleep(0.02)
            with mmap.mmap(file.fileno(), 1) as mapped:
                mapped[0] += 1
            seen = os.fstat(file.fileno()).st_ctime_ns != before
        write_atomic(known, b"seen" if seen else b"unseen")
    return known.read_bytes() == b"seen"
