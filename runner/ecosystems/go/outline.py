"""What a Go file imports and which functions it defines, from its syntax tree."""

from typing import NamedTuple

from runner.ecosystems.go.grammar import GRAMMAR
from runner.ecosystems.syntax import remembered

_PACKAGE = "(package_clause (package_identifier) @name)"
_FUNCTIONS = "(source_file (function_declaration name: (_) @name))"
_UNRENAMED_IMPORTS = "(import_spec !name path: (_ (_) @path))"


class GoOutline(NamedTuple):
    package: str = ""
    imports: tuple[str, ...] = ()
    unrenamed_imports: tuple[str, ...] = ()
    """Those that the file knows by the package's own name."""
    functions: tuple[str, ...] = ()


@remembered
def outline_of(path: str, text: str) -> GoOutline:
    """A file's outline, which is empty if it is past the parser's limits."""
    if (source := GRAMMAR.parse(text)) is None:
        return GoOutline()
    return GoOutline(
        package=next((source.text(match["name"]) for match in source.matches(_PACKAGE)), ""),
        imports=tuple(each.module for each in source.imports()),
        unrenamed_imports=tuple(source.text(match["path"]) for match in source.matches(_UNRENAMED_IMPORTS)),
        functions=tuple(source.text(match["name"]) for match in source.matches(_FUNCTIONS)),
    )
