"""Which of a commit's paths are tests, by their names and by what they do."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from runner.ecosystems import (
    doctest_files,
    ecosystem_of,
    inline_tests_of,
    runner_settings,
    runs_doctests,
)
from runner.ecosystems.imports import Imports
from runner.ecosystems.paths import is_surely_test
from runner.ecosystems.patterns import TEST_PATTERNS
from runner.ecosystems.project import Project
from runner.errors import Refused
from runner.formats.task_options import FreezeOptions
from runner.freezing.classify.goldens import PROSE, golden_files, is_named_golden, may_be_golden
from runner.freezing.classify.source_or_test import shipped_code, unnamed_tests
from runner.git.plumbing import LINK, Blob, Changes
from runner.scoring.scope import compile_patterns, literal_pattern

_PERHAPS_A_TEST = re.compile(r"(?i)test|spec|check")


class Split(NamedTuple):
    tests: list[str]
    fix: list[str]
    patterns: list[str]
    """For all the task's test files, changed or not."""
    doctests: bool
    data_files: list[str]
    """Those of `tests` that are data which only the tests read. They may be what is under test."""


def refuse_by_names(paths: Sequence[str], options: FreezeOptions) -> None:
    """Refuse a commit whose paths alone leave no hope of both a test and a fix."""
    is_test = compile_patterns([*_named_patterns(options), *options.test_paths]).match_file
    if all(map(is_test, paths)):
        if all(is_surely_test(path) or not ecosystem_of(path) for path in paths):
            raise _lacking(tests=False)
    elif any(map(inline_tests_of, paths)):
        return
    elif len(paths) < 2 or not any(
        is_test(path) or ((_PERHAPS_A_TEST.search(path) or may_be_golden(path)) and not PROSE.search(path))
        for path in paths
    ):
        raise _lacking(tests=True)


def split_paths(paths: Sequence[str], options: FreezeOptions, tree: Project) -> Split:
    """The changed paths as tests and fix. Raises Refused if either is lacking.

    `tree` is the commit's, with the files that it removes.
    """
    imports, given = Imports(tree), options.test_paths
    patterns = _named_patterns(options)
    shipped = shipped_code(imports, compile_patterns(patterns).match_file)
    patterns += [each for each in map(_excluding, shipped) if each not in given]
    named = _matching(tree.paths, patterns, given)

    found = set(unnamed_tests(imports, lambda path: path in named))
    goldens = golden_files(imports, lambda path: path in named or path in found, paths)
    found |= goldens
    project, words = tree.within(options.folder), (options.test or "").split()
    inside = [posixpath.relpath(path, options.folder or ".") for path in named | found]
    found.update(_rooted(options.folder, doctest_files(project, words, inside)))
    if (named | found).intersection(paths):
        found |= set(paths).intersection(_rooted(options.folder, runner_settings(project)))
    if (named | found).issuperset(paths):  # What only seemed to belong to the tests is the fix.
        found.difference_update(paths)
    unnamed = _patterns_for(found - named, [path for path in tree.paths if path not in named])
    patterns += [each for each in unnamed if each not in given] + given

    is_test = compile_patterns(patterns).match_file
    tests, fix = list(filter(is_test, paths)), [path for path in paths if not is_test(path)]
    if not (fix and (tests or any(map(inline_tests_of, fix)))):
        raise _lacking(tests=not tests)
    data_files = [path for path in tests if path in goldens and not is_named_golden(path)]
    return Split(tests, fix, patterns, runs_doctests(project, words, inside), data_files)


def split_changes(changes: Changes, split: Split, before: Callable[[str], bytes]) -> tuple[Changes, Changes]:
    """The fix and the hidden tests. A file that holds both is in each: one part new, and the other as `before`."""
    fix, hidden = ({path: changes[path] for path in paths} for paths in (split.fix, split.tests))
    for path, blob in list(fix.items()):
        if not (blob and blob.mode != LINK and (inline := inline_tests_of(path))):
            continue
        if inline.find(old := before(path)) == inline.find(blob.data):
            continue
        hidden[path] = Blob(blob.mode, inline.graft(old, blob.data))
        fix[path] = Blob(blob.mode, code := inline.graft(blob.data, old))
        if code.split() == old.split():
            del fix[path]
    if not (fix and hidden):
        raise _lacking(tests=not hidden)
    return fix, hidden


def _named_patterns(options: FreezeOptions) -> list[str]:
    """The patterns that tell a test by its name. Those for the root also hold in the project's folder."""
    rooted = [f"/{options.folder}{each}" for each in TEST_PATTERNS if options.folder and each.startswith("/")]
    return [*TEST_PATTERNS, *rooted]


def _matching(paths: Iterable[str], patterns: Sequence[str], given: Sequence[str]) -> set[str]:
    """The paths that the patterns match. Where the user's own patterns say anything of a path, they decide."""
    default, own = compile_patterns(patterns), compile_patterns(given)
    said = {path: own.check_file(path).include for path in paths}
    return {
        path for path, include in said.items() if include or (include is None and default.match_file(path))
    }


def _excluding(path: str) -> str:
    """The pattern by which a file, or a folder with its final `/`, is no test."""
    return f"!{literal_pattern(path)}**" if path.endswith("/") else f"!{literal_pattern(path)}"


def _rooted(folder: str, paths: Iterable[str]) -> list[str]:
    return [posixpath.join(folder, path) for path in paths]


def _patterns_for(chosen: Collection[str], among: Iterable[str]) -> list[str]:
    """One pattern stands for all the data files of a kind in a folder, if all are chosen."""
    kinds: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path in among:
        kinds[posixpath.dirname(path), posixpath.splitext(path)[1]].append(path)
    patterns = []
    for (folder, suffix), paths in kinds.items():
        found = [path for path in paths if path in chosen]
        if found == paths and len(found) > 3 and folder and suffix[1:].isalnum():
            patterns.append(f"{literal_pattern(folder)}/*{suffix}")
        else:
            patterns += map(literal_pattern, found)
    return sorted(patterns)


def _lacking(*, tests: bool) -> Refused:
    code, kind = ("no-tests", "no test file") if tests else ("no-fix", "only test files")
    return Refused(code, f"The commit changes {kind}. --test-path says which files are tests.")
