"""Which tests a patch adds or changes, as far as its text shows. It runs nothing."""

import re
from collections.abc import Collection

from runner.ecosystems import inline_tests_of, parse_source, roles_of
from runner.git.plumbing import Blob, Changes
from runner.scoring.scope import ScopeRules
from runner.workspaces.bases import Base

_CASE_SUFFIX = re.compile(r"(\[.*\])?( #\d+)?$")


def is_test_file(rules: ScopeRules, path: str, blob: Blob | None) -> bool:
    """Whether a file belongs to the tests as a whole, by the task's patterns or by what it holds."""
    if rules.is_test(path):
        return True
    return blob is not None and roles_of(path).is_test_module(path, blob.data.decode(errors="replace"))


def changed_test_files(rules: ScopeRules, base: Base, patch: Changes) -> Changes:
    """The patch's changes to test files, and to the source files in which it changes inline tests."""
    found = {}
    for path, blob in patch.items():
        old, inline = base.read(path), inline_tests_of(path)
        if is_test_file(rules, path, blob or old) or (
            inline and inline.find(_data(old)) != inline.find(_data(blob))
        ):
            found[path] = blob
    return found


def laid_over(rules: ScopeRules, base: Base, tests: Changes, code: Changes) -> Changes:
    """What gives another version of the code these tests. A source file takes only the inline ones."""
    laid = {}
    for path, blob in tests.items():
        inline = inline_tests_of(path)
        if not inline or is_test_file(rules, path, blob or base.read(path)):
            laid[path] = blob
        elif host := code.get(path, base.read(path)):
            laid[path] = Blob(host.mode, inline.graft(host.data, _data(blob)))
    return laid


def changed_names(base: Base, tests: Changes) -> set[str]:
    """The names of the functions, and the titles given to calls, that are new or differ in these files."""
    names = set()
    for path, blob in tests.items():
        changed = _named_parts(path, blob) - _named_parts(path, base.read(path))
        names |= {name for name, _ in changed}
    return names


def is_named(test: str, names: Collection[str]) -> bool:
    """Whether a test's id ends in one of these names, leaving aside its parameters and a subtest of Go's."""
    whole = _CASE_SUFFIX.sub("", test, count=1)
    parent = test.rpartition("::")[2].partition("/")[0]
    if parent in names:
        return True
    starts = (0, *(separator.end() for separator in re.finditer(r"[:. ]", whole)))
    return any(whole[start:] in names or test[start:] in names for start in starts)


def _named_parts(path: str, blob: Blob | None) -> set[tuple[str, str]]:
    """Each function, and each call that has a title and a function, as its name and its text without spaces."""
    if blob is None or (source := parse_source(path, blob.data)) is None:
        return set()
    functions = [each for each in source.definitions() if each.kind == "function"]
    spans = [(each.name, each.span) for each in functions if each.name]
    anonymous = {each.span.start for each in functions}
    for match in source.matches(source.grammar.calls):
        arguments = match["arguments"].named_children
        is_titled = bool(arguments) and arguments[0].type in source.grammar.string_types
        if is_titled and any(source.span(each).start in anonymous for each in arguments):
            spans.append((source.text(arguments[0])[1:-1], source.span(match["arguments"])))
    return {(name, "".join(source.code[span.start : span.stop].split())) for name, span in spans}


def _data(blob: Blob | None) -> bytes:
    return blob.data if blob else b""
