"""What a script imports and whether it defines tests, from its syntax tree."""

import re
from typing import NamedTuple

from runner.ecosystems.node.grammar import parse_script
from runner.ecosystems.syntax import remembered

_DEFINER = re.compile(r"(describe|suite|test|it|tape|t\.test|tap\.test)((\.\w+)*|[A-Z_]\w*)")
"""What is called to define a test, as in `it.only` or a project's own `describeWithServer`."""
_PLAIN_DEFINERS = ("describe", "suite", "test", "it", "tape", "t.test", "tap.test")
_MODULE_SYNTAX = "(program [(import_statement) (export_statement)] @statement)"
_EXPORTS = (
    '(export_statement) @export ([(identifier) (property_identifier)] @export (#eq? @export "exports"))'
)


class ScriptOutline(NamedTuple):
    imports: frozenset[str] = frozenset()
    callees: frozenset[str] = frozenset()
    """The names, with their dots, that it calls."""
    top_level_callees: frozenset[str] = frozenset()
    calls_definer: bool = False
    """Whether it calls anything that defines tests."""
    defines_titled_test: bool = False
    is_test_module: bool = False
    """Whether it defines a test at its top level, and exports nothing."""
    is_es_module: bool = False


@remembered
def outline_of(path: str, text: str) -> ScriptOutline:
    """A script's outline, which is empty if it is past the parser's limits."""
    if (source := parse_script(path, text)) is None:
        return ScriptOutline()
    calls = [each for each in source.calls() if re.fullmatch(r"[\w$.]+", each.callee)]
    definers = [each for each in calls if _DEFINER.fullmatch(each.callee)]
    titled = [each for each in definers if each.first_string is not None or each.callee.endswith(".each")]
    has_top_level_test = any(each.is_top_level and each.callee in _PLAIN_DEFINERS for each in titled)
    return ScriptOutline(
        imports=frozenset(each.module for each in source.imports()),
        callees=frozenset(each.callee for each in calls),
        top_level_callees=frozenset(each.callee for each in calls if each.is_top_level),
        calls_definer=bool(definers),
        defines_titled_test=bool(titled),
        is_test_module=has_top_level_test and not source.matches(_EXPORTS),
        is_es_module=bool(source.matches(_MODULE_SYNTAX)),
    )
