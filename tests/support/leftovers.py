"""What a run may have left behind."""

import contextlib
import gzip

import psutil


def content_of(file):
    """Unpacked, so that a search for a secret sees into a recording."""
    return gzip.decompress(file.read_bytes()) if file.name.endswith(".jsonl.gz") else file.read_bytes()


def processes_in(home):
    """Live processes that work in, or name, anything under a REPLAY_HOME."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):  # A folder may be too deep to be named.
            if process.status() != psutil.STATUS_ZOMBIE and f"{home}/cache" in process.cwd():
                found.append(process)
    return found


def workspaces_in(home):
    """Work folders, journals, and trees that were not reset."""
    dirty = [slot for slot in home.glob("cache/trees/*/") if not (slot / "snapshot").exists()]
    return [*home.glob("cache/work/*"), *home.glob("state/active/*"), *home.rglob(".replay-canary-*"), *dirty]
