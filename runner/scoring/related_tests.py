"""Chooses the test files that matter to a commit. Paths are relative to the repository's root."""

import posixpath
import re
from collections.abc import Collection

from runner.ecosystems import ecosystem_of
from runner.ecosystems.project import Project

MAX_RELATED = 8
_MAX_BESIDE = 2
_PLAIN_NAMES = frozenset(
    {"__init__", "index", "main", "mod", "lib", "src", "test", "tests", "spec", "data", "fixtures"}
)


def changed_test_files(changed: Collection[str], runnable: Collection[str], tree: Project) -> list[str]:
    """The changed files that hold tests. When only data or helpers changed, the files that seem to use them."""
    if direct := [path for path in changed if path in runnable]:
        return direct
    return list(dict.fromkeys(user for path in changed for user in _users(path, runnable, tree)))


def related_test_files(
    fix: Collection[str], changed: Collection[str], runnable: Collection[str], tree: Project
) -> list[str]:
    """A few unchanged test files that bear on the fix: first those named after it, then the nearest that name it."""
    names = {_name(path) for path in fix if ecosystem_of(path)}
    if not names:
        return []
    mention = re.compile(
        rf"[./](?:{'|'.join(map(re.escape, names))})\b|import (?:{'|'.join(map(re.escape, names))})\b"
    )
    scores = {}
    for path in set(runnable) - set(changed):
        words = set(re.split(r"[/.]", re.sub(r"tests?_|[_-]tests?\b", "", path)))
        nearness = max(len(posixpath.commonpath([path, other]).split("/")) for other in (*fix, *changed))
        if (named := bool(names & words)) or mention.search(tree.text(path)):
            scores[path] = (not named, -nearness, path)
    return sorted(scores, key=scores.__getitem__)[:MAX_RELATED]


def _name(path: str) -> str:
    """What code calls a file: its stem, or its folder's name if the stem says nothing."""
    parts = [part.partition(".")[0] for part in reversed(path.split("/"))]
    return next((part for part in parts if part and part not in _PLAIN_NAMES), parts[0])


def _owner(path: str, runnable: Collection[str]) -> str | None:
    """The test file after which a snapshot, or a folder of them, is named. It lies in a folder above."""
    parts = path.split("/")
    names = {part.partition(".")[0] for part in parts}
    owners = [
        each
        for each in runnable
        if (name := posixpath.basename(each).partition(".")[0]) in names
        and (name not in _PLAIN_NAMES or parts[-1].startswith(posixpath.basename(each)))
        and path.startswith(each[: each.rfind("/") + 1])
        and name not in each.split("/")[:-1]
    ]
    return max(owners, key=lambda each: (each.count("/"), each), default=None)


def _users(path: str, runnable: Collection[str], tree: Project) -> list[str]:
    """The test files that name a file, or else the nearest folder above it that a few of them name, or holds a few."""
    if owner := _owner(path, runnable):
        return [owner]
    for part in (part.partition(".")[0] for part in reversed(path.split("/"))):
        if len(part) > 2 and part not in _PLAIN_NAMES:
            word = re.compile(rf"(?<![\w-]){re.escape(part.removeprefix('test-'))}(?![\w-])")
            users = sorted(each for each in runnable if word.search(tree.text(each)))
            if 0 < len(users) <= MAX_RELATED:
                return users
    beside = sorted(each for each in runnable if posixpath.dirname(each) == posixpath.dirname(path))
    return beside if len(beside) <= _MAX_BESIDE else []
