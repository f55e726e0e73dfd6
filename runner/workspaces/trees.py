"""A copy of a base tree that knows what changed in it, and can undo just that.

A file counts as untouched only while its inode, ctime, size and mode are as recorded. No unprivileged
process can set a ctime, so an edit that keeps size and mtime is still seen.
"""

import hashlib
import os
import stat
import time
from dataclasses import dataclass, field
from pathlib import Path

from runner.git.plumbing import EPOCH, FOLDER, Changes, read_blob
from runner.host.files import make_writable, remove
from runner.workspaces.bases import Base, create_file

Signature = tuple[int, int, int, int]
Snapshot = dict[str, dict[str, Signature]]
"""For each folder, the signature of each file by name, and its own under `.`."""


@dataclass
class Drift:
    """How a tree differs from its base. Folders are named `""` or `"a/b/"`, other paths `"a/b"`."""

    changed: dict[str, os.stat_result | None] = field(default_factory=dict)
    """Base files that were touched, and base folders that are gone or unusable; None where nothing is."""
    added: list[str] = field(default_factory=list)
    """The topmost paths that the base does not have."""
    folders: list[str] = field(default_factory=list)
    """Base folders that were touched, parents first."""

    def __bool__(self) -> bool:
        return bool(self.changed or self.added or self.folders)


class Tree:
    def __init__(self, path: Path, base: Base, snapshot: Snapshot, trust_ctime: bool) -> None:
        self.path = path
        self.base = base
        self.snapshot = snapshot
        self.pristine = False
        """True from a reset until the tree is next written or lent to a sandbox."""
        self._trust_ctime = trust_ctime
        self._top = f"{path}/"

    def drift(self) -> Drift:
        drift = Drift()
        self._compare("", drift)
        return drift

    def reset(self, drift: Drift | None = None) -> None:
        """Make the tree its base again. A drift that is given must be current: no process may have run since."""
        try:
            self._undo(self.drift() if drift is None else drift)
        except OSError:  # Whatever was done to the tree, a new copy is free of it.
            self._refill()
        self.pristine = True
        self.wait_for_tick()

    def write(self, changes: Changes, *, old: bool = False) -> None:
        """Lay changes over the tree, following no link. With `old=True` the files get the base's time."""
        self.pristine = False
        folders = {""}
        for path, blob in sorted(changes.items(), key=lambda change: change[1] is not None):
            parent = path.rpartition("/")[0]
            if not self._real_folder(parent, folders, make=blob is not None):
                continue
            remove(target := self._top + path)
            if blob is None:
                # Git has no empty folders, and Python would import one as a package.
                while parent and not os.listdir(self._top + parent):
                    os.rmdir(self._top + parent)
                    folders.discard(parent)
                    parent = parent.rpartition("/")[0]
                continue
            folders = {known for known in folders if not f"{known}/".startswith(f"{path}/")}
            create_file(target, blob)
            if old:
                os.utime(target, (EPOCH, EPOCH), follow_symlinks=False)

    def wait_for_tick(self) -> None:
        """Wait for the file system's clock to tick, so that any later change gets a later ctime."""
        clock = self.path.with_name("clock")
        clock.touch()
        start = clock.stat().st_ctime_ns
        clock.touch()
        while clock.stat().st_ctime_ns == start:
            time.sleep(0.001)
            clock.touch()

    def _undo(self, drift: Drift) -> None:
        for folder in drift.folders:
            make_writable(self._top + folder)
        for path in (*drift.added, *drift.changed):
            remove((self._top + path).rstrip("/"))
        # Folders come first, since a file that is made in one inherits its default ACL.
        for folder in reversed(drift.folders):
            self._remake_folder(folder, drift)
        for path in drift.changed:
            self._restore(path)
        touched = (path.rstrip("/").rpartition("/") for path in (*drift.changed, *drift.folders) if path)
        for folder in {parent + slash for parent, slash, _ in touched}:
            self._record_folder(folder)

    def _refill(self) -> None:
        for path in (self.path, self.path.with_name("renewed")):
            remove(path)
        self._restore("")

    def _real_folder(self, folder: str, known: set[str], *, make: bool) -> bool:
        """Whether a path is a folder with no link on the way to it. With `make=True` it is made one."""
        if folder in known:
            return True
        if not self._real_folder(folder.rpartition("/")[0], known, make=make):
            return False
        path = self._top + folder
        if os.path.islink(path) or not os.path.isdir(path):
            if not make:
                return False
            remove(path)
            os.mkdir(path)
        known.add(folder)
        return True

    def _compare(self, folder: str, drift: Drift) -> None:
        path = (self._top + folder).rstrip("/")
        status = _status(path)
        if status is None or folder not in self.snapshot or not usable_folder(status):
            drift.changed[folder] = status
            return
        recorded, entries = self.snapshot[folder], self.base.folders[folder]
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        present = entries.keys()
        subfolders = []
        try:
            if signature(status) != recorded["."]:
                drift.folders.append(folder)
                # By listing, since a disk that ignores case still finds a file under its former spelling.
                present = dict.fromkeys(os.listdir(descriptor), (0, b"")).keys()
                drift.added += [folder + name for name in present - entries.keys()]
            for name, (mode, digest) in entries.items():
                if name not in present:
                    drift.changed[_drift_path(folder, name, mode)] = None
                elif mode == FOLDER:
                    subfolders.append(f"{folder}{name}/")
                else:
                    now = os.lstat(name, dir_fd=descriptor)
                    if (now.st_ino, now.st_ctime_ns, now.st_size, now.st_mode) != recorded[name] or not (
                        self._trust_ctime
                        or hashlib.sha256(read_blob(f"{path}/{name}").data).digest() == digest
                    ):
                        drift.changed[folder + name] = now
        finally:
            os.close(descriptor)
        for subfolder in subfolders:
            self._compare(subfolder, drift)

    def _restore(self, path: str) -> None:
        if path and not path.endswith("/"):
            parent, slash, name = path.rpartition("/")
            self._restore_file(parent + slash, name)
            return
        os.mkdir(self._top + path)
        self.snapshot[path] = {}
        for name, (mode, _) in self.base.folders[path].items():
            if mode == FOLDER:
                self._restore(f"{path}{name}/")
            else:
                self._restore_file(path, name)
        self._record_folder(path)

    def _restore_file(self, folder: str, name: str) -> None:
        if not self.base.clone(folder + name, target := f"{self._top}{folder}{name}"):
            create_file(target, self.base.stored(folder + name))
        os.utime(target, (EPOCH, EPOCH), follow_symlinks=False)
        self.snapshot[folder][name] = signature(os.lstat(target))

    def _remake_folder(self, folder: str, drift: Drift) -> None:
        """Move a folder's entries into a new one, shedding whatever attributes or rights it was given."""
        old, new = (self._top + folder).rstrip("/"), str(self.path.with_name("renewed"))
        os.mkdir(new)
        entries = {
            name: mode
            for name, (mode, _) in self.base.folders[folder].items()
            if _drift_path(folder, name, mode) not in drift.changed
        }
        for name in entries:
            os.rename(f"{old}/{name}", f"{new}/{name}")
        os.rmdir(old)
        os.rename(new, old)
        for name, mode in entries.items():
            if mode == FOLDER:
                self._record_folder(f"{folder}{name}/")
            else:
                self.snapshot[folder][name] = signature(os.lstat(f"{old}/{name}"))
        self._record_folder(folder)

    def _record_folder(self, folder: str) -> None:
        path = self._top + folder
        os.chmod(path, 0o755)
        os.utime(path, (EPOCH, EPOCH))
        self.snapshot[folder]["."] = signature(os.lstat(path))


def usable_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode) and status.st_mode & 0o500 == 0o500


def signature(status: os.stat_result) -> Signature:
    return status.st_ino, status.st_ctime_ns, status.st_size, status.st_mode


def _drift_path(folder: str, name: str, mode: int) -> str:
    return f"{folder}{name}/" if mode == FOLDER else folder + name


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except FileNotFoundError:
        return None
