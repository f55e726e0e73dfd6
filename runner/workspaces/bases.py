"""A task's base tree, unpacked and checked once, from which every workspace is filled."""

import functools
import hashlib
import marshal
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.errors import Stop
from runner.git import plumbing
from runner.git.patches import Patcher
from runner.git.plumbing import (
    EPOCH,
    FOLDER,
    SUBMODULE,
    Blob,
    GitError,
    git,
    read_blob,
)
from runner.host.files import locked, new_folder, remove
from runner.host.folders import cache_dir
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
_RAW_BYTES = "* -text -filter -ident !eol !working-tree-encoding\n"

Folders = dict[str, dict[str, tuple[int, bytes]]]
"""For each folder (`""`, `"a/"`, `"a/b/"`), the mode and SHA-256 of its entries by name."""


@dataclass(frozen=True)
class Base:
    folder: Path
    commit: str
    folders: Folders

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

    def read(self, path: str) -> Blob | None:
        entry = self.entry(path)
        return read_blob(self.tree / path) if entry and entry[0] != FOLDER else None

    def patcher(self, folder: Path) -> Patcher:
        return Patcher(self.tree / ".git", self.commit, folder)

    def damaged(self, path: str) -> Stop:
        """Forget this copy, which no longer matches what was unpacked."""
        remove(self.folder)
        message = f"{path} changed in the cached copy of the base tree."
        return Stop(
            "fixture-mismatch", message, "The copy is discarded; the next run unpacks the task again."
        )


def open_base(archive: Path, sha256: str, tree_id: str, submodules: Mapping[str, str]) -> Base:
    """The base in `archive`, whose digest the caller has checked. Its tree id must be `tree_id`."""
    key = hashlib.sha256(f"{sha256} {tree_id} {sorted(submodules.items())}".encode()).hexdigest()[:16]
    folder = cache_dir("bases") / key
    if not cache_hit("bases", key, folder.exists()):
        with locked(folder.with_suffix(".lock")):
            if not folder.exists():
                for leftover in folder.parent.glob(f".{key}.*"):
                    remove(leftover)
                with new_folder(folder) as partial:
                    _build(archive, tree_id, submodules, partial)
    return _load(folder, (folder / "listing").stat().st_ctime_ns)


@functools.lru_cache(maxsize=4)
def _load(folder: Path, version: int) -> Base:
    return Base(folder, *marshal.loads((folder / "listing").read_bytes()))


def _build(archive: Path, tree_id: str, submodules: Mapping[str, str], folder: Path) -> None:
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
    (folder / "listing").write_bytes(marshal.dumps((commit, folders)))


def _unpack(archive: Path, tree: Path) -> None:
    options = ("-x", "--no-same-owner", "--no-same-permissions", "-f", archive, "-C", tree)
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
