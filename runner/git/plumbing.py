"""Runs Git on repositories of the runner's own, with none of the user's configuration."""

import errno
import hashlib
import os
import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.host.programs import require_program, run_program

FILE = 0o100644
EXECUTABLE = 0o100755
LINK = 0o120000
SUBMODULE = 0o160000
FOLDER = 0o040000

_SETTINGS = ("-c", "core.fsync=none", "-c", "fastimport.unpackLimit=0")

EPOCH = 946_684_800
"""The time of every commit and file that the runner makes, so that they say nothing of the real ones."""


@dataclass(frozen=True)
class Blob:
    """A file's mode and bytes. For a link the bytes are its target."""

    mode: int
    data: bytes


Changes = dict[str, Blob | None]
"""New content by path; None deletes."""


class GitError(Exception):
    """Git refused. The message is Git's own."""


def git(git_dir: Path, *arguments: str, stdin: bytes | Path = b"", work_tree: Path | None = None) -> bytes:
    environment = {
        "GIT_DIR": str(git_dir),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "HOME": os.devnull,
        "LC_ALL": "C",
        "PATH": os.environ.get("PATH", os.defpath),
    }
    if work_tree:
        environment["GIT_WORK_TREE"] = str(work_tree)
    with open(stdin if isinstance(stdin, Path) else os.devnull, "rb") as file:
        done = run_program(
            require_program("git"),
            *_SETTINGS,
            *arguments,
            input=None if isinstance(stdin, Path) else stdin,
            stdin=file if isinstance(stdin, Path) else None,
            cwd=work_tree or git_dir,
            env=environment,
        )
    if done.returncode != 0:
        raise failure(done.stderr)
    return done.stdout


def failure(stderr: bytes) -> Exception:
    """The error for a failed program, keeping a full disk recognisable."""
    message = " ".join(stderr.decode(errors="replace").split())[:1000]
    if re.search(r"(No space left on device|Disk quota exceeded|Out of diskspace)(?! ?:)", message):
        return OSError(errno.ENOSPC, message)
    return GitError(message)


def init(git_dir: Path, config: str = "[core]\n\tbare = true\n") -> None:
    """An empty repository, with no template and so no hooks."""
    for folder in ("objects/info", "refs/heads"):
        (git_dir / folder).mkdir(parents=True)
    (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
    (git_dir / "config").write_text(config)


def import_header(message: str, parent: str | None = None) -> bytes:
    """The start of a commit on `main`, for `git fast-import`."""
    text = message.encode()
    header = b"commit refs/heads/main\ncommitter replay <replay@localhost> %d +0000\n" % EPOCH
    return header + b"data %d\n%s\n" % (len(text), text) + (f"from {parent}\n".encode() if parent else b"")


def import_entry(path: str, blob: Blob | None) -> bytes:
    """One path of a commit, for `git fast-import`."""
    quoted = b'"%s"' % re.sub(rb"[^ !#-\[\]-~]", lambda match: b"\\%03o" % match[0][0], os.fsencode(path))
    if blob is None:
        return b"D %s\n" % quoted
    if blob.mode == SUBMODULE:
        return b"M 160000 %s %s\n" % (blob.data, quoted)
    return b"M %o inline %s\ndata %d\n%s\n" % (blob.mode, quoted, len(blob.data), blob.data)


def raw_diff(output: bytes) -> list[tuple[str, int, str]]:
    """Path, new mode (0 when deleted) and new object id, from a diff made with `--raw -z --no-renames`."""
    fields = output.split(b"\0")
    return [
        (os.fsdecode(path), int(line.split()[1], 8), line.split()[3].decode())
        for line, path in zip(fields[0:-1:2], fields[1::2], strict=True)
    ]


def read_blob(path: str | Path) -> Blob:
    """A regular file or a link as Git would store it. Follows no link and never blocks."""
    if os.path.islink(path):
        return Blob(LINK, os.fsencode(os.readlink(path)))
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return Blob(EXECUTABLE if os.fstat(file.fileno()).st_mode & stat.S_IXUSR else FILE, file.read())


def tree_id(listing: Mapping[str, tuple[int, str]]) -> str:
    """Git's id for the tree that holds these modes and object ids, by path."""
    folders: dict[str, dict[str, tuple[int, str]]] = {}
    entries = {}
    for path, entry in listing.items():
        top, slash, rest = path.partition("/")
        if slash:
            folders.setdefault(top, {})[rest] = entry
        else:
            entries[os.fsencode(top)] = entry
    entries |= {os.fsencode(name) + b"/": (FOLDER, tree_id(inner)) for name, inner in folders.items()}
    rows = (
        b"%o %s\0%s" % (mode, name.rstrip(b"/"), bytes.fromhex(id))
        for name, (mode, id) in sorted(entries.items())
    )
    body = b"".join(rows)
    return hashlib.sha1(b"tree %d\0%s" % (len(body), body), usedforsecurity=False).hexdigest()
