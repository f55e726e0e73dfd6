"""Which of a commit's paths are tests, by their names and by what they do."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from runner.ecosystems import ECOSYSTEMS, ecosystem_of, inline_tests_of
from runner.ecosystems.imports import Imports
from runner.ecosystems.patterns import TEST_PATTERNS
from runner.ecosystems.project import Project
from runner.errors import Refused
from runner.formats.task_options import FreezeOptions
from runner.freezing.goldens import PROSE, golden_files, is_named_golden, may_be_golden
from runner.freezing.misnamed import shipped_code, unnamed_tests
from runner.git.plumbing import LINK, Blob, Changes
from runner.scoring.scope import compile_patterns, literal_pattern

_PLAINLY_A_TEST = re.compile(r"^(tests|__tests__)/|\.(test|spec)\.|_test\.go$")
_PERHAPS_A_TEST = re.compile(r"(?i)test|spec|check")


class Split(NamedTuple):
    tests: list[str]
    fix: list[str]
    patterns: list[str]
    """For all the task's test files, changed or not."""
    doctests: bool
    doubtful: list[str]
    """Those of `tests` that are data which only the tests read. They may be what is under test."""


def refuse_by_names(paths: Sequence[str], options: FreezeOptions) -> None:
    """Refuse a commit whose paths alone leave no hope of both a test and a fix."""
    is_test = compile_patterns([*_named_patterns(options, paths), *options.test_paths]).match_file
    if all(map(is_test, paths)):
        if all(_PLAINLY_A_TEST.search(path) or not ecosystem_of(path) for path in paths):
            raise _lacking(tests=False)
    elif any(map(inline_tests_of, paths)):
        return
    elif len(paths) < 2 or not any(
        is_test(path) or ((_PERHAPS_A_TEST.search(path) or may_be_golden(path)) and not PROSE.search(path))
        for path in paths
    ):
        raise _lacking(tests=True)


def split_paths(paths: Sequence[str], options: FreezeOptions, tree: Project) -> Split:
    """`tree` is the commit's, with the files that it removes. A commit that lacks tests or a fix is refused."""
    patterns, imports = _named_patterns(options, tree.paths), Imports(tree)
    given = compile_patterns(options.test_paths)

    def add(more: Iterable[str]) -> None:
        patterns.extend(each for each in more if each not in options.test_paths)

    def is_test(path: str) -> bool:
        said = given.check_file(path).include
        return current.match_file(path) if said is None else said

    current = compile_patterns(patterns)
    shipped = shipped_code(imports, current.match_file)
    add(f"!{literal_pattern(path)}" + "**" * path.endswith("/") for path in shipped)
    current = compile_patterns(patterns)
    tests = set(filter(is_test, tree.paths))
    found = set(unnamed_tests(imports, lambda path: path in tests))
    found |= (goldens := golden_files(imports, lambda path: path in tests or path in found, paths))
    project, words = tree.within(options.folder), (options.test or "").split()
    inside = [posixpath.relpath(path, options.folder or ".") for path in tests | found]
    doctests = any(each.roles.runs_doctests(project, words, inside) for each in ECOSYSTEMS)
    for each in ECOSYSTEMS:
        found.update(_rooted(options.folder, each.roles.doctest_files(project, words, inside)))
        if tests.union(found).intersection(paths):
            found.update(
                set(paths).intersection(_rooted(options.folder, each.roles.runner_settings(project)))
            )
    if tests.union(found).issuperset(paths):  # What only seemed to belong to the tests is the fix.
        found.difference_update(paths)
    add(_patterns_for(found - tests, [path for path in tree.paths if path not in tests]))
    patterns += options.test_paths
    final = compile_patterns(patterns).match_file
    doubtful = [path for path in paths if path in goldens and final(path) and not is_named_golden(path)]
    split = Split(
        list(filter(final, paths)), [path for path in paths if not final(path)], patterns, doctests, doubtful
    )
    if not (split.fix and (split.tests or any(map(inline_tests_of, split.fix)))):
        raise _lacking(tests=not split.tests)
    return split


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


def _named_patterns(options: FreezeOptions, paths: Collection[str]) -> list[str]:
    """An ecosystem's own patterns count only where they match, so that other tasks keep their digests."""
    rooted = [f"/{options.folder}{each}" for each in TEST_PATTERNS if options.folder and each.startswith("/")]
    added = [pattern for each in ECOSYSTEMS for pattern in each.test_patterns]
    matching = [each for each in added if any(map(compile_patterns([each]).match_file, paths))]
    return [*TEST_PATTERNS, *matching, *rooted]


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
