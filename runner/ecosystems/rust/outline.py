"""Which modules a Rust file declares and whether it holds tests, from its syntax tree.

The grammar leaves the body of a macro as bare tokens, so each query has a second pattern for those.
"""

from typing import NamedTuple

from runner.ecosystems.rust.grammar import GRAMMAR
from runner.ecosystems.syntax import remembered

_MODULES = """
(mod_item name: (_) @name !body)
(token_tree "mod" . (identifier) @name . ";")
"""
_TEST_ATTRIBUTES = r"""
((attribute_item) @attribute (#match? @attribute "^#\\[\\s*(\\w+::)*test\\b"))
([(token_tree "#" . (token_tree) @attribute) (token_repetition "#" . (token_tree) @attribute)]
  (#match? @attribute "^\\[\\s*(\\w+::)*test\\b"))
"""
_OFFERED = """
(source_file (_ (visibility_modifier)) @item)
(source_file (function_item name: (_) @item (#eq? @item "main")))
"""


class RustOutline(NamedTuple):
    modules: tuple[str, ...] = ()
    """Those that it declares, and whose code is in a file of their own."""
    has_test: bool = False
    is_test_module: bool = False
    """Whether it has a test at its top level, and offers nothing to other code."""


@remembered
def outline_of(path: str, text: str) -> RustOutline:
    """A file's outline, which is empty if it is past the parser's limits."""
    if (source := GRAMMAR.parse(text)) is None:
        return RustOutline()
    tests = [match["attribute"] for match in source.matches(_TEST_ATTRIBUTES)]
    return RustOutline(
        modules=tuple(source.text(match["name"]) for match in source.matches(_MODULES)),
        has_test=bool(tests),
        is_test_module=any(map(source.is_top_level, tests)) and not source.matches(_OFFERED),
    )
