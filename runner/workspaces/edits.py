"""Reads what an agent did to a tree, as bytes, trusting nothing that it left there."""

import functools
import hashlib
import os
import stat
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from pathspec import GitIgnoreSpec

from runner.formats.loading import printable
from runner.git.patches import PatchError, PatchTooLarge
from runner.git.plumbing import LINK, Changes, read_blob
from runner.workspaces.bases import Base
from runner.workspaces.leftovers import CACHES, Leftovers
from runner.workspaces.trees import Drift, Tree, usable_folder

MAX_PATH_BYTES = 768
MAX_DEPTH = 64


@dataclass
class Edits:
    changes: Changes = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    """New paths that the ignore rules leave out, and what tools left behind."""
    strays: list[str] = field(default_factory=list)
    """Nested `.git`s, pipes and sockets, which no patch can hold and which are left out too."""


def ignore_rules(base: Base, kept: Collection[str] = ()) -> Callable[[str], bool]:
    """Whether a new path (a folder's ends in `/`) is ignored, by the base's rules and never a workspace's."""

    @functools.cache
    def rules(folder: str) -> GitIgnoreSpec:
        blob = base.read(f"{folder}.gitignore")
        lines = blob.data.decode("utf-8-sig", "surrogateescape").splitlines() if blob else []
        return GitIgnoreSpec.from_lines(filter(_is_pattern, [*lines, *CACHES]), backend="simple")

    def ignored(path: str) -> bool:
        if any(each == path or (path.endswith("/") and each.startswith(path)) for each in kept):
            return False
        parts = path.rstrip("/").split("/")
        for depth in reversed(range(len(parts))):
            folder = "".join(f"{part}/" for part in parts[:depth])
            if not folder or f"{folder}.gitignore" in base:
                verdict = rules(folder).check_file(path[len(folder) :]).include
                if verdict is not None:
                    return verdict
        return False

    return ignored


@dataclass
class _NewPaths:
    """What a tree has gained. A folder is listed only if it was not entered, and its path then ends in `/`."""

    files: dict[str, os.stat_result] = field(default_factory=dict)
    ignored: set[str] = field(default_factory=set)
    strays: set[str] = field(default_factory=set)
    faults: dict[str, str] = field(default_factory=dict)
    """What is wrong with each path that cannot be read."""


def read_edits(
    tree: Tree,
    drift: Drift,
    ignored: Callable[[str], bool],
    given: Collection[str],
    max_bytes: int | None,
    leftovers: Leftovers | None = None,
) -> Edits:
    """The changes that `drift` stands for, less the paths that were `given` to the agent.

    Every process of the sandbox must be dead. Raises PatchError for what no patch can hold.
    """
    edits = Edits()
    added = [path for path in drift.added if not path.startswith(".git/")]
    touched = {}
    for path, status in drift.changed.items():
        if path.startswith(".git/"):
            continue
        is_folder = not path or path.endswith("/")
        if status is not None and not is_folder and _is_file_or_link(status):
            touched[path] = status
            continue
        edits.changes |= dict.fromkeys(tree.base.files(path) if is_folder else [path])
        if status is not None:
            added.append(path.rstrip("/"))
    new = _list_new(tree, added, ignored, given)
    listed, litter = {*new.files, *new.ignored, *new.strays, *new.faults}, set()
    if leftovers:
        placed = {path for path in given if path not in tree.base}
        litter = (
            leftovers.among(listed | placed, functools.partial(_head, tree, listed), edits.changes) & listed
        )
    if faults := sorted(new.faults.keys() - litter):
        raise PatchError(new.faults[faults[0]])
    touched |= {path: status for path, status in new.files.items() if path not in litter}
    _read_files(tree, touched, edits.changes, max_bytes)
    dropped = new.ignored - litter
    if leftovers:
        regenerated = set(filter(leftovers.is_regenerated, edits.changes.keys() - listed))
        edits.changes = {path: blob for path, blob in edits.changes.items() if path not in regenerated}
        dropped.update(leftovers.summary(litter | regenerated, {*edits.changes, *given}))
    edits.dropped = sorted(map(printable, dropped))
    edits.strays = sorted(map(printable, new.strays - litter))
    return edits


def _list_new(
    tree: Tree, topmost: list[str], ignored: Callable[[str], bool], given: Collection[str]
) -> _NewPaths:
    new, pending = _NewPaths(), list(topmost)
    while pending:
        path = pending.pop()
        if path in given:
            continue
        if not path or _too_long(path):
            new.faults[path] = (
                f"{printable(path)[:80] or 'The workspace'} is unreadable, too deep or too long."
            )
            continue
        status = os.lstat(tree.path / path)
        is_folder = stat.S_ISDIR(status.st_mode)
        name = f"{path}/" if is_folder else path
        if f"{path}/" not in tree.base.folders and ignored(name):
            if not any(each.startswith(f"{path}/") for each in given):
                new.ignored.add(name)
        elif os.path.basename(path).lower() == ".git" or not (is_folder or _is_file_or_link(status)):
            new.strays.add(name)
        elif not is_folder:
            new.files[path] = status
        elif usable_folder(status):
            pending += [f"{path}/{each}" for each in os.listdir(tree.path / path)]
        else:
            new.faults[name] = f"{printable(path)} is unreadable."
    return new


def _head(tree: Tree, listed: Collection[str], path: str, size: int) -> bytes:
    """The first bytes of a regular file. Only a listed path is known to have no link among its folders."""
    try:
        if path not in listed or not stat.S_ISREG(os.lstat(tree.path / path).st_mode):
            return b""
        with (tree.path / path).open("rb") as file:
            return file.read(size)
    except OSError:
        return b""


def require_writable(changes: Changes) -> None:
    """Refuse what Git can hold but a disk cannot, so that a given patch is rejected and does not stop the run."""
    for path, blob in changes.items():
        odd_link = (
            blob and blob.mode == LINK and (not 0 < len(blob.data) <= MAX_PATH_BYTES or b"\0" in blob.data)
        )
        if blob and (odd_link or _too_long(path) or ".git" in path.lower().split("/")):
            raise PatchError(
                f"{printable(path)[:80]} cannot be written: it is too deep, too long or a bad link."
            )


def growth(tree: Tree, drift: Drift, others: Iterable[str]) -> tuple[int, int]:
    """The bytes and entries added to a tree and held by other folders. Safe while they are being changed."""
    size = count = 0
    pending = [*others, *(f"{tree.path}/{path}" for path in drift.added)]
    for path, status in drift.changed.items():
        if status is not None:
            parent, slash, name = path.rpartition("/")
            size -= tree.snapshot.get(parent + slash, {}).get(name, (0, 0, 0, 0))[2]
            count -= 1
            pending.append(f"{tree.path}/{path}".rstrip("/"))
    while pending:
        count += 1
        try:
            status = os.lstat(path := pending.pop())
            size += status.st_size
            if stat.S_ISDIR(status.st_mode):
                pending += [f"{path}/{name}" for name in os.listdir(path)]
        except OSError:
            continue
    return size, count


def _read_files(
    tree: Tree, files: dict[str, os.stat_result], changes: Changes, max_bytes: int | None
) -> None:
    total = 0
    for path, status in files.items():
        if not status.st_mode & stat.S_IRUSR:
            raise PatchError(f"{printable(path)} is unreadable.")
        parent, slash, name = path.rpartition("/")
        recorded = tree.snapshot.get(parent + slash, {}).get(name)
        # A file of its former size may only have been touched, so it is read before it is counted.
        if max_bytes is not None and status.st_size > max(max_bytes - total, recorded[2] if recorded else 0):
            raise PatchTooLarge
        try:
            blob = read_blob(tree.path / path)
        except PermissionError:
            raise PatchError(f"{printable(path)} is unreadable.") from None
        if tree.base.entry(path) != (blob.mode, hashlib.sha256(blob.data).digest()):
            changes[path] = blob
            total += len(blob.data)
    if max_bytes is not None and total > max_bytes:
        raise PatchTooLarge


def _is_file_or_link(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def _too_long(path: str) -> bool:
    parts = os.fsencode(path).split(b"/")
    return len(parts) > MAX_DEPTH or len(os.fsencode(path)) > MAX_PATH_BYTES or max(map(len, parts)) > 255


def _is_pattern(line: str) -> bool:
    """Whether a line is well formed. Git skips one that is not, while pathspec raises."""
    try:
        GitIgnoreSpec.from_lines([line], backend="simple")
    except ValueError:
        return False
    return True
