"""Finds the files of expected output and of test data that lie outside the test folders."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from runner.ecosystems import ecosystem_of, parse_source, roles_of
from runner.ecosystems.detection import is_dependency_file
from runner.ecosystems.imports import Imports
from runner.ecosystems.paths import is_tooling, lies_in
from runner.ecosystems.project import Project, folders_above

_SNAPSHOT = re.compile(r"\.(snap|snapshot|ambr|golden|approved|verified)(\.|$)")
"""Endings that only a test's expected output has, and which its library finds without being told."""
_LIKELY = re.compile(
    r"(?i)(?<![a-z])(golden|expect(ed|ation)|snap(shot)?|baseline|fixture|cassette|approval|test[_-]?(data|case))s?"
    r"(?![a-z])"
)
_DATA = re.compile(
    r"\.(txt|out|output|std(out|err)|log|json[l5]?|ndjson|ya?ml|xml|html?|[ct]sv|md|rst|svg|png|jpe?g|pdf|bin|dat|diff)$"
)
PROSE = re.compile(r"(?i)(^|/)(docs?/|(readme|change|history|news|authors|contributing|licen[sc]e)[^/]*$)")
_IN_A_PATH = re.compile(r"""["'`/]([\w.@+-]+)(?=["'`/.*{$])""")
_UNQUOTED = re.compile(r"[\w.@+-]+")


def is_named_golden(path: str) -> bool:
    return bool(_SNAPSHOT.search(path) or _LIKELY.search(path))


def may_be_golden(path: str) -> bool:
    return is_named_golden(path) or bool(_DATA.search(path))


def golden_files(imports: Imports, is_test: Callable[[str], bool], changed: Collection[str]) -> set[str]:
    """The files that the tests name, or whose folder they name, while the product's code names neither."""
    tree = imports.tree
    rest = [path for path in tree.paths if not is_test(path)]
    found = {path for path in rest if _SNAPSHOT.search(path) and not ecosystem_of(path)}
    code = [path for path in rest if ecosystem_of(path) or path.endswith(".sh")]
    likely = {
        path for path in rest if _LIKELY.search(posixpath.dirname(path) if ecosystem_of(path) else path)
    }
    code = [path for path in code if path not in likely or roles_of(path).is_packaged(path, tree)]
    product = [path for path in code if not (is_tooling(path) or is_dependency_file(path))]
    with_code = {folder for path in product for folder in folders_above(path)}
    candidates = likely.difference(code)
    if set(product).intersection(changed):  # Otherwise the data that the commit changes is its fix.
        beside_code = tuple(f"{folder}/" for folder in with_code if "/" not in folder)
        candidates |= {
            path
            for path in rest
            if _DATA.search(path)
            and not (path.startswith(beside_code) or PROSE.search(path) or _is_data_of_tooling(path))
        }
    groups: dict[str, list[str]] = defaultdict(list)
    for path in candidates:
        if not (is_dependency_file(path) or path.startswith(".")):
            folder = posixpath.dirname(path)
            groups[folder if folder and folder not in with_code else path].append(path)
    if not groups:
        return found
    tests = [path for path in tree.paths if is_test(path) and (ecosystem_of(path) or path.endswith("sh"))]
    wanted = {part for paths in groups.values() for path in paths for part in path.split("/")}
    by_tests, by_product = _names_in(tests, tree, wanted), _names_in(product, tree, wanted)
    sources = {path for paths in groups.values() for path in paths if ecosystem_of(path)}
    loaded = imports.reached(product) if sources else set()
    for paths in groups.values():
        folders = {
            posixpath.basename(each) for each in folders_above(paths[0]) if each and each not in with_code
        }
        if by_product & {*folders, *map(posixpath.basename, paths)} or loaded.intersection(paths):
            continue
        named = [path for path in paths if by_tests & folders or posixpath.basename(path) in by_tests]
        # Code that the tests import is what they test.
        imported = imports.reached(tests) if sources.intersection(named) else set()
        if imported.isdisjoint(named):
            found.update(named)
    return found


def _is_data_of_tooling(path: str) -> bool:
    """Data in a folder of samples is as likely to be the tests'."""
    return is_tooling(path) and not lies_in(path, ("samples",))


def _names_in(paths: Iterable[str], tree: Project, wanted: set[str]) -> set[str]:
    """The wanted words that these files use as parts of a path. In source, that is inside a string."""
    found: set[str] = set()
    for path in paths:
        text = tree.text(path)
        words = wanted.intersection((_IN_A_PATH if ecosystem_of(path) else _UNQUOTED).findall(text))
        # Only a file that may add a word is parsed.
        if words - found and (source := parse_source(path, text.encode(errors="replace"))):
            words.intersection_update(_IN_A_PATH.findall("".join(f'"{each}"' for each in source.strings())))
        found |= words
    return found
