"""A task's base tree, unpacked and checked once, from which every workspace is filled."""

import contextlib
import functools
import hashlib
import marshal
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.ecosystems.project import Project
from runner.errors import Stop
from runner.git import plumbing
from runner.git.patches import Patcher
from runner.git.plumbing import (
    EPOCH,
    EXECUTABLE,
    FOLDER,
    LINK,
    SUBMODULE,
    Blob,
    Changes,
    GitError,
    git,
    read_blob,
)
from runner.host.cache import cache_limit, entry_bytes, mark_used, trim
from runner.host.clones import clone_file
from runner.host.digests import content_digest, read_checked, write_checked
from runner.host.files import locked, new_folder, partial_name, remove
from runner.host.folders import cache_dir
from runner.host.holds import Hold
from runner.host.log import cache_hit
from runner.host.programs import require_program, run_program

# Every copy of a file has the same size and time, so one index serves every workspace.
_CONFIG = """[core]
\tbare = false
\tcheckStat = minimal
\ttrustctime = false
[user]
\tname = replay
\temail = replay@localhost
[gc]
\tauto = 0
"""
_LAYOUT = 4
"""Part of a copy's name, so that releases which share a cache do not read each other's copies."""
MIN_CLONED_BYTES = 32 << 10
"""A smaller file is as quick to copy."""
_RAW_BYTES = "* -text -filter -ident !eol !working-tree-encoding\n"

Folders = dict[str, dict[str, tuple[int, bytes]]]
"""For each folder (`""`, `"a/"`, `"a/b/"`), the mode and SHA-256 of its entries by name."""


@dataclass(frozen=True)
class Base:
    folder: Path
    commit: str
    folders: Folders
    git_digest: str
    """Of the files in `.git`. It differs from one unpacking to the next."""
    clonable: Mapping[str, int]
    """The ctime of each large file as it was listed, if the disk can clone files."""
    hold: Hold
    """Keeps this copy from being evicted."""

    @property
    def tree(self) -> Path:
        """A one-commit repository that no sandbox is ever granted."""
        return self.folder / "tree"

    def entry(self, path: str) -> tuple[int, bytes] | None:
        parent, slash, name = path.rpartition("/")
        return self.folders.get(parent + slash, {}).get(name)

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and self.entry(path) is not None

    def files(self, folder: str = "") -> Iterator[str]:
        """Every tracked path at or below a folder."""
        for name, (mode, _) in self.folders[folder].items():
            if mode != FOLDER:
                yield folder + name
            elif folder + name != ".git":
                yield from self.files(f"{folder}{name}/")

    @functools.cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(self.files())

    def read(self, path: str) -> Blob | None:
        entry = self.entry(path)
        return self.stored(path) if entry and entry[0] != FOLDER else None

    def stored(self, path: str) -> Blob:
        """A file that the base is known to have. A damaged copy of it is replaced from Git's objects."""
        entry = self.entry(path)
        assert entry is not None
        with contextlib.suppress(OSError):
            blob = read_blob(f"{self.folder}/tree/{path}")
            if (blob.mode, hashlib.sha256(blob.data).digest()) == entry:
                return blob
        try:
            blob = Blob(entry[0], git(self.tree / ".git", "cat-file", "blob", f"{self.commit}:{path}"))
        except (GitError, FileNotFoundError):
            raise self.damaged(path) from None
        if hashlib.sha256(blob.data).digest() != entry[1]:
            raise self.damaged(path)
        target, restored = self.tree / path, partial_name(self.folder / "restored")
        create_file(str(restored), blob)
        os.utime(restored, (EPOCH, EPOCH), follow_symlinks=False)
        with contextlib.suppress(OSError):  # The content is right, even if the copy cannot take it.
            target.parent.mkdir(parents=True, exist_ok=True)
            restored.replace(target)
        remove(restored)
        return blob

    def clone(self, path: str, target: str) -> bool:
        """Clone a file without reading it. Returns False unless it is large and still as it was listed."""
        if (listed := self.clonable.get(path)) is None:
            return False
        source = f"{self.folder}/tree/{path}"
        try:
            status = os.lstat(source)
        except OSError:
            return False
        if status.st_ctime_ns != listed or not clone_file(source, target):
            return False
        os.chmod(target, 0o755 if status.st_mode & 0o100 else 0o644)
        return True

    def git_is_intact(self) -> bool:
        try:
            return content_digest([self.tree / ".git"], cached=True) == self.git_digest
        except OSError:
            return False

    def patcher(self, folder: Path) -> Patcher:
        return Patcher(self.tree / ".git", self.commit, folder)

    def damaged(self, path: str) -> Stop:
        """The stop for a copy that no longer matches what was unpacked. The copy is removed."""
        remove(self.folder)
        message = f"{path} changed in the cached copy of the base tree."
        return Stop(
            "fixture-mismatch", message, "The copy is discarded; the next run unpacks the task again."
        )


def open_base(archive: Path, sha256: str, tree_id: str, submodules: Mapping[str, str]) -> Base:
    """The unpacked copy of an archive whose digest the caller has checked. Stops if its tree has another id."""
    facts = f"{_LAYOUT} {sha256} {tree_id} {sorted(submodules.items())}"
    folder = cache_dir("bases") / (key := hashlib.sha256(facts.encode()).hexdigest()[:16])
    if not cache_hit("bases", key, (base := _intact(folder)) is not None):
        with locked(folder.with_suffix(".lock")):
            if (base := _intact(folder)) is None:
                for leftover in (folder, *folder.parent.glob(f".{key}.*")):
                    remove(leftover)
                with new_folder(folder) as partial:
                    base = Base(folder, *_build(archive, tree_id, submodules, partial), Hold(partial))
                    entry_bytes(partial)
        trim(cache_limit())
    assert base is not None
    mark_used(folder)
    return base


def create_file(path: str, blob: Blob) -> None:
    if blob.mode == LINK:
        os.symlink(os.fsdecode(blob.data), path)
        return
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    with open(descriptor, "wb") as file:
        os.fchmod(descriptor, 0o755 if blob.mode == EXECUTABLE else 0o644)
        file.write(blob.data)


def _intact(folder: Path) -> Base | None:
    """The cached base, if its listing and Git's files are sound. Its other files are checked as they are read."""
    try:
        status = (folder / "listing").stat()
        base = _load(folder, (status.st_ino, status.st_ctime_ns, status.st_size))
    except OSError:
        return None
    return base if base and base.git_is_intact() else None


@functools.lru_cache(maxsize=4)
def _load(folder: Path, version: object) -> Base | None:
    hold, listing = Hold(folder), read_checked(folder / "listing")
    if not listing:
        return None
    commit, folders, git_digest, clonable = marshal.loads(listing)
    return Base(folder, commit, folders, git_digest, clonable, hold)


def _build(
    archive: Path, tree_id: str, submodules: Mapping[str, str], folder: Path
) -> tuple[str, Folders, str, dict[str, int]]:
    tree, git_dir, stream = folder / "tree", folder / "git", folder / "import"
    tree.mkdir()
    folders: Folders = {}
    try:
        _unpack(archive, tree)
        plumbing.init(git_dir, _CONFIG)
        with stream.open("wb") as file:
            file.write(plumbing.import_header("Base"))
            for path, blob in _list_tree(tree, "", folders):
                file.write(plumbing.import_entry(path, blob))
            for path, commit in submodules.items():
                file.write(plumbing.import_entry(path, Blob(SUBMODULE, commit.encode())))
        git(git_dir, "-c", "pack.compression=1", "fast-import", "--quiet", "--depth=0", stdin=stream)
        stream.unlink()
        commit, found = git(git_dir, "rev-parse", "main", "main^{tree}").decode().split()
        if found != tree_id:
            raise GitError(f"its tree id is {found}, the task pins {tree_id}")
        (git_dir / "info").mkdir()
        (git_dir / "info/attributes").write_text(_RAW_BYTES)
        git(git_dir, "read-tree", "main", work_tree=tree)
        git(git_dir, "update-index", "-q", "--refresh", work_tree=tree)
    except GitError as error:
        fix = "Freeze the task again. Names that differ only in case need a case-sensitive disk."
        raise Stop(
            "fixture-mismatch", f"The base archive does not give the base tree: {error}.", fix
        ) from None
    shutil.rmtree(git_dir / "logs", ignore_errors=True)
    git_dir.rename(tree / ".git")
    folders[""][".git"] = (FOLDER, b"")
    for _ in _list_tree(tree, ".git/", folders):
        pass
    record = commit, folders, content_digest([tree / ".git"], cached=False), _clonable(tree, folders)
    write_checked(folder / "listing", marshal.dumps(record))
    return record


def _clonable(tree: Path, folders: Folders) -> dict[str, int]:
    probe = tree.with_name("clone")
    if not clone_file(f"{tree}/.git/config", str(probe)):
        return {}
    probe.unlink()
    paths = (folder + name for folder, entries in folders.items() for name in entries)
    found = ((path, os.lstat(f"{tree}/{path}")) for path in paths)
    return {
        path: status.st_ctime_ns
        for path, status in found
        if stat.S_ISREG(status.st_mode) and status.st_size >= MIN_CLONED_BYTES
    }


def _unpack(archive: Path, tree: Path) -> None:
    options: tuple[str | Path, ...] = (
        "-x",
        "--no-same-owner",
        "--no-same-permissions",
        "-f",
        archive,
        "-C",
        tree,
    )
    options += ("--options", "tar:!mac-ext")  # Or on macOS a tracked `._name` is taken for metadata.
    env = {"LC_ALL": "C", "PATH": os.environ.get("PATH", os.defpath)}
    done = run_program(require_program("bsdtar"), *options, env=env, umask=0o022)
    if done.returncode != 0:
        raise plumbing.failure(done.stderr)


def _list_tree(tree: Path, folder: str, folders: Folders) -> Iterator[tuple[str, Blob]]:
    """List a fresh tree into `folders`, and yield its files."""
    entries = folders[folder] = {}
    for entry in sorted(os.scandir(tree / folder), key=lambda entry: entry.name):
        if entry.name.lower() == ".git" or not (entry.is_symlink() or entry.is_file() or entry.is_dir()):
            raise GitError(f"it holds {folder}{entry.name}, which Git cannot")
        if entry.is_dir(follow_symlinks=False):
            entries[entry.name] = (FOLDER, b"")
            yield from _list_tree(tree, f"{folder}{entry.name}/", folders)
        else:
            blob = read_blob(entry.path)
            os.utime(entry.path, (EPOCH, EPOCH), follow_symlinks=False)
            entries[entry.name] = (blob.mode, hashlib.sha256(blob.data).digest())
            yield folder + entry.name, blob


def project_of(base: Base, overlay: Changes) -> Project:
    def read(path: str) -> bytes:
        blob = overlay.get(path) or base.read(path)
        return blob.data if blob else b""

    if not overlay:
        return Project(base.paths, read)
    return Project(base.paths.difference(overlay).union(filter(overlay.get, overlay)), read)
