"""The order in which `mine` tries commits: newest first, but those that seldom give a good task after all others."""

import re
from collections.abc import Container, Iterator, Sequence

from runner.ecosystems import ecosystem_of
from runner.ecosystems.detection import is_dependency_file
from runner.ecosystems.paths import is_test_path, is_tooling
from runner.freezing.classify.goldens import PROSE
from runner.git.history import History, Step

_MAX_SOURCE_FILES = 15
_RUNNERS = r"pytest|unittest|nose|jest|vitest|mocha|ava|tap|tape|jasmine|karma|node:test|junit ?\d?|testify|test runner"
_UPKEEP = re.compile(
    r"^\W*(?:build|chore|ci|deps|docs?|refactor|release|style|tests?|types|typing)(?:\(.*?\))?!?[:\]]"
    r"|^\W*(?:bump|clean ?up|lint|moderni[sz]e|move|ruff)\b"
    r"|^\W*(?:re-?format|refactor\w*|release|rename|reorgani[sz]e|restructure)\b"
    r"|^(?:update|upgrade) (?:\w+ )?dep|^(?:apply|enable|run|use)\b.*\b(?:black|eslint|prettier|pyupgrade|ruff)\b"
    r"|^(?:prepare |version |v)?\d+\.\d+|^prepare\b.*\brelease|^(?:drop|remove)\b.*\b(?:python|node|go|java)\W*\d"
    r"|^merge (?:tag\b|.*\b(?:release|develop|dependabot|renovate)\b|(?:remote-tracking )?branch '(?:\w+/)?"
    r"(?:main|master|develop|dev|next|stable|v?\d[\w.]*)')"
    rf"|^(?:\w+: )?(?:convert|migrate|move|port|replace|switch|use)\b.*\b(?:{_RUNNERS})\b",
    re.IGNORECASE,
)


def is_unlikely(step: Step) -> bool:
    """Whether a commit looks like a release, upkeep, a move to another test runner or a sweeping change."""
    if not step.changes:  # The user named it.
        return False
    is_sweeping = sum(bool(ecosystem_of(path)) for path in step.paths) > _MAX_SOURCE_FILES
    only_removes_tests = {raw.endswith(b" D") for path, raw in step.changes if is_test_path(path)} == {True}
    is_upkeep = bool(_UPKEEP.search(step.subject)) or not any(map(_may_be_product, step.paths))
    return is_sweeping or only_removes_tests or is_upkeep


def _may_be_product(path: str) -> bool:
    return not (is_test_path(path) or is_tooling(path) or is_dependency_file(path) or PROSE.search(path))


def likeliest_first(
    steps: Sequence[Step], history: History, refused: Container[str], frozen: Container[str]
) -> Iterator[Step]:
    """The steps in the order of their trials. Those that are `refused` or `frozen` need none, and keep their places.

    A merge waits too if a commit that it brought in may give a task, since the two would probably have the same fix.
    """
    waiting = {step.id: step for step in steps}
    candidates = {step.id for step in steps if step.id not in refused}
    last = []
    for step in steps:
        is_merge = step.parents > 1 and step.id in waiting and step.id not in refused
        merged = history.brought_in(step.id) if is_merge else []
        for commit in (*merged, step.id):
            if (found := waiting.pop(commit, None)) is None:
                continue
            is_copy = found is step and not candidates.isdisjoint(merged)
            if commit in candidates and commit not in frozen and (is_copy or is_unlikely(found)):
                last.append(found)
            else:
                yield found
    yield from last
