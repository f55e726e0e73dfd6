"""Keeps what set-up changed in tracked files apart from what a patch changes in them."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from runner.git.plumbing import LINK, Blob, Changes, git


def moved(
    changes: Changes, old: Mapping[str, Blob | None], new: Mapping[str, Blob | None], scratch: Path
) -> Changes:
    """Changes that were made to one version of some files, as changes to another. In a conflict the changes win."""
    result = dict(changes)
    for path in changes.keys() & old.keys():
        blob, before, after = changes[path], old[path], new[path]
        if blob == before:
            del result[path]
        elif (
            blob
            and before
            and after
            and blob.mode != LINK
            and b"\0" not in blob.data + before.data + after.data
        ):
            result[path] = Blob(blob.mode, _merge(scratch, blob.data, before.data, after.data))
    return result


def _merge(scratch: Path, *versions: bytes) -> bytes:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        for number, data in enumerate(versions):
            Path(folder, str(number)).write_bytes(data)
        return git(Path(folder), "merge-file", "--stdout", "--ours", "0", "1", "2")
