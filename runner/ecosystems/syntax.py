"""Parses source files with tree-sitter. Each language gives a `Grammar`, and `Source` answers alike for all.

A file with syntax errors is still read: what tree-sitter recovers around them counts.
"""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

from tree_sitter import Language, Node, Parser, Query, QueryCursor

MAX_BYTES = 2 << 20
MAX_SECONDS = 10
"""Of processor time. Recovering from errors can take time that grows with the square of a file's size."""
_CHUNK_BYTES = 4096


@dataclass(frozen=True, eq=False)
class Grammar:
    """A tree-sitter grammar."""

    load: Callable[[], object]
    is_safe: Callable[[bytes], bool] = lambda data: True
    """False for a file that would crash the parser."""

    @functools.cached_property
    def language(self) -> Language:
        return Language(self.load())

    def parse(self, data: bytes) -> "Source | None":
        """The parsed file, or None if it is binary or past the limits on size and time."""
        if len(data) > MAX_BYTES or b"\0" in data or not self.is_safe(data):
            return None
        deadline: float | None = time.thread_time() + MAX_SECONDS

        def is_late() -> bool:
            return deadline is not None and time.thread_time() > deadline

        def read(start: int, point: object) -> bytes:
            return b"" if is_late() else data[start : start + _CHUNK_BYTES]

        # A parser holds state, so threads cannot share one. A new one costs microseconds.
        tree = Parser(self.language).parse(read)
        if is_late():
            return None
        deadline = None  # The tree calls `read` again for the text of its nodes.
        return Source(self, data, tree.root_node)


@functools.cache
def _compiled(grammar: Grammar, query: str) -> Query:
    return Query(grammar.language, query)


class Source:
    """One parsed file. Offsets count bytes."""

    def __init__(self, grammar: Grammar, data: bytes, root: Node) -> None:
        self.grammar, self.data, self.root = grammar, data, root

    def text(self, node: Node) -> str:
        return self.data[node.start_byte : node.end_byte].decode(errors="surrogateescape")

    def matches(self, query: str) -> list[dict[str, Node]]:
        """Each match of a tree-sitter query, as the first node of each of its captures."""
        found = QueryCursor(_compiled(self.grammar, query)).matches(self.root)
        return [{name: nodes[0] for name, nodes in captures.items()} for _, captures in found if captures]

    def error_line(self) -> int | None:
        """The line, from 1, of the first syntax error, or None if the grammar accepts the whole file."""
        if not self.root.has_error:
            return None
        node = self.root
        while inner := next((child for child in node.children if child.has_error), None):
            node = inner
        return self.data.count(b"\n", 0, node.start_byte) + 1
