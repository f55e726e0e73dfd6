"""Parses a project's Python files with `ast`, for questions about values and exact meaning that only it answers."""

import ast
import codecs
import itertools
import threading
import warnings
from collections.abc import Callable

_MAX_BYTES = 2 << 20
# Early releases of Python 3.11 and 3.12 raise SystemError when two threads parse at once (CPython issue 106905).
_parsing = threading.Lock()


def parsed(data: bytes) -> ast.Module | None:
    """A file's tree, or None if it is not UTF-8, is very large, or is not Python as this interpreter knows it."""
    try:
        with _parsing, warnings.catch_warnings(action="ignore"):
            return ast.parse(data.decode("utf-8-sig")) if len(data) <= _MAX_BYTES else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def nodes_in(source: str) -> list[ast.AST]:
    """Every node, or none if the text cannot be parsed."""
    module = parsed(source.encode(errors="replace"))
    return list(ast.walk(module)) if module else []


def offsets(data: bytes) -> Callable[[ast.stmt | ast.expr], tuple[int, int]]:
    """A function that gives the bytes at which a node of this file starts and ends."""
    text = data.removeprefix(codecs.BOM_UTF8)
    starts = [*itertools.accumulate(map(len, text.splitlines(keepends=True)), initial=len(data) - len(text))]

    def span(node: ast.stmt | ast.expr) -> tuple[int, int]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        return starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset

    return span
