"""Parses source files with tree-sitter. Each language gives a `Grammar`, and `Source` answers alike for all.

A file with syntax errors is still read: what tree-sitter recovers around them counts.
"""

import bisect
import functools
import hashlib
import posixpath
import re
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar, get_args

from tree_sitter import Language, Node, Parser, Query, QueryCursor

MAX_BYTES = 2 << 20
MAX_SECONDS = 10
"""Of processor time. Recovering from errors can take time that grows with the square of a file's size."""
MAX_DEPTH = 500
"""Queries start no match below this many nodes, since their time grows with the square of the depth."""
_CHUNK_BYTES = 4096
_MAX_CALLEE_BYTES = 200
_MAX_REMEMBERED = 50_000

Answer = TypeVar("Answer")

Usage = Literal["parameter", "option", "variable", "member", "bound", "keyword", "key", "raised"]
"""What a name does where it stands. An option is a key that a function takes from an object that it is given.
A loop or a pattern makes a name bound. A keyword names an argument of a call."""


@dataclass(frozen=True, eq=False)
class Grammar:
    """A tree-sitter grammar, and queries whose captures have the same names in every language."""

    load: Callable[[], object]
    imports: str
    """`@import` is the statement or call, `@module` what it loads, and `@name` one thing that it takes from that."""
    definitions: str
    """`@function`, `@type` or `@block`, with its `@name` if it has one. `@owner` is a type that a method names."""
    usages: str
    """Names, each captured as one `Usage`."""
    calls: str
    """`@callee` and `@arguments`."""
    conditions: str
    """The `@condition` of each `if`, unless it binds a name."""
    inert: str
    """`@inert` is code whose effect no test should see: imports, types, logging and version numbers."""
    string_types: Collection[str]
    """The types of the nodes that are text."""
    built_ins: Collection[str]
    """The names that the language itself defines."""
    assignments: str = ""
    """`@name` and `@value`, for variables and for the keys of mappings, in a language that settings are written in."""
    docstrings: str = ""
    """`@docstring`."""
    is_safe: Callable[[bytes], bool] = lambda data: True
    """False for a file that would crash the parser."""

    @functools.cached_property
    def language(self) -> Language:
        return Language(self.load())

    def parse(self, content: bytes | str) -> "Source | None":
        """The parsed file, or None if it is binary or past the limits on size and time."""
        data = content.encode(errors="replace") if isinstance(content, str) else content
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


class Import(NamedTuple):
    module: str
    name: str
    """One thing that is taken from the module, in a language where that may be a module too."""
    span: range
    is_top_level: bool


class Definition(NamedTuple):
    name: str
    """Empty for an anonymous function."""
    kind: Literal["function", "type", "block"]
    """A block, such as Rust's `impl`, holds definitions for a name that is defined elsewhere."""
    start: int
    """Of its name."""
    span: range
    signature: range
    """From its name to the end of its parameters."""
    header: range
    """All that precedes its body."""
    owner: str
    """The type that a method names as its own, in a language where it stands outside that type."""
    is_top_level: bool


class Name(NamedTuple):
    text: str
    usage: Usage
    start: int


class CallSite(NamedTuple):
    callee: str
    """As it is written, such as `assert.equal`."""
    span: range
    """Of the callee."""
    first_string: str | None
    """Its first argument, if that is a string."""
    is_top_level: bool


class Assignment(NamedTuple):
    name: str
    value: range


class Condition(NamedTuple):
    span: range
    alternatives: list[range]
    """The operands of its outermost `or`, or else the whole."""


class Source:
    """One parsed file. The offsets in its answers count the characters of `code`, while those of nodes count bytes."""

    def __init__(self, grammar: Grammar, data: bytes, root: Node) -> None:
        self.grammar, self.data, self.root = grammar, data, root

    @functools.cached_property
    def code(self) -> str:
        return self.data.decode(errors="surrogateescape")

    def text(self, node: Node) -> str:
        return self.data[node.start_byte : node.end_byte].decode(errors="surrogateescape")

    def span(self, node: Node) -> range:
        return range(self.offset(node.start_byte), self.offset(node.end_byte))

    def offset(self, byte: int) -> int:
        """The number of characters in the first so many bytes."""
        return byte - bisect.bisect_left(self._continuation_bytes, byte)

    def matches(self, query: str) -> list[dict[str, Node]]:
        """Each match of a tree-sitter query, as the first node of each of its captures."""
        cursor = QueryCursor(_compiled(self.grammar, query))
        cursor.set_max_start_depth(MAX_DEPTH)
        found = cursor.matches(self.root)
        return [{name: nodes[0] for name, nodes in captures.items()} for _, captures in found if captures]

    def is_top_level(self, node: Node) -> bool:
        """Whether a node starts one of the file's own statements."""
        return node.start_byte in self._statement_starts

    def error_line(self) -> int | None:
        """The line, from 1, of the first syntax error, or None if the grammar accepts the whole file."""
        if not self.root.has_error:
            return None
        node = self.root
        while inner := next((child for child in node.children if child.has_error), None):
            node = inner
        return self.data.count(b"\n", 0, node.start_byte) + 1

    def imports(self) -> list[Import]:
        return [
            Import(
                self._unquoted(match["module"]),
                self.text(match["name"]) if "name" in match else "",
                self.span(match["import"]),
                self.is_top_level(match["import"]),
            )
            for match in self.matches(self.grammar.imports)
        ]

    def definitions(self) -> list[Definition]:
        """The functions, types and blocks, each before those that it holds."""
        found: dict[int, Definition] = {}
        for match in self.matches(self.grammar.definitions):
            for kind in ("function", "type", "block"):
                if kind in match and ("name" in match or match[kind].id not in found):
                    found[match[kind].id] = self._definition(kind, match)
        return sorted(found.values(), key=lambda each: (each.span.start, -each.span.stop))

    def names(self) -> list[Name]:
        """The names that have one of the usages."""
        return [
            Name(self.text(node), usage, self.offset(node.start_byte))
            for match in self.matches(self.grammar.usages)
            for usage in get_args(Usage)
            if (node := match.get(usage))
        ]

    def calls(self) -> list[CallSite]:
        """Calls of a name or of a short expression. Each link of a long chain would repeat all before it."""
        found = []
        for match in self.matches(self.grammar.calls):
            callee, arguments = match["callee"], match["arguments"]
            if callee.end_byte - callee.start_byte <= _MAX_CALLEE_BYTES:
                first = next((each for each in arguments.named_children if not each.is_extra), None)
                text = self._unquoted(first) if first and first.type in self.grammar.string_types else None
                found.append(CallSite(self.text(callee), self.span(callee), text, self.is_top_level(callee)))
        return found

    def assignments(self) -> list[Assignment]:
        found = self.matches(self.grammar.assignments)
        return [Assignment(self._unquoted(match["name"]), self.span(match["value"])) for match in found]

    def strings(self, within: range | None = None) -> list[str]:
        """The strings as they are written, without their quotes. Docstrings are left out."""
        if within is None:
            return [text for _, text in self._strings]
        first, last = (bisect.bisect_left(self._strings, (at, "")) for at in (within.start, within.stop))
        return [text for _, text in self._strings[first:last]]

    def conditions(self) -> list[Condition]:
        nodes = (match["condition"] for match in self.matches(self.grammar.conditions))
        return [Condition(self.span(node), list(map(self.span, _alternatives(node)))) for node in nodes]

    def inert_spans(self) -> list[range]:
        found = self.matches(self.grammar.inert)
        return [self.span(match["inert"]) for match in found if "inert" in match]

    @functools.cached_property
    def docstring_ids(self) -> set[int]:
        return {match["docstring"].id for match in self.matches(self.grammar.docstrings)}

    @functools.cached_property
    def _strings(self) -> list[tuple[int, str]]:
        query = " ".join(f"({name}) @string" for name in sorted(self.grammar.string_types))
        nodes = (match["string"] for match in self.matches(query))
        kept = (node for node in nodes if node.id not in self.docstring_ids)
        return sorted((self.offset(node.start_byte), self._unquoted(node)) for node in kept)

    @functools.cached_property
    def _continuation_bytes(self) -> list[int]:
        """The offsets of the bytes that start no character."""
        found: list[int] = []
        if not self.data.isascii():
            for match in re.finditer(r"[^\0-\x7f\udc80-\udcff]", self.code):
                start = match.start() + len(found)
                found += range(start + 1, start + len(match[0].encode()))
        return found

    @functools.cached_property
    def _statement_starts(self) -> set[int]:
        """Where each top-level statement starts, and the definition in one that is decorated or exported."""
        starts = set()
        for node in self.root.children:
            inner = node.child_by_field_name("definition") or node.child_by_field_name("declaration")
            starts |= {node.start_byte, (inner or node).start_byte}
        return starts

    def _unquoted(self, node: Node) -> str:
        if node.type not in self.grammar.string_types:
            return self.text(node)
        parts = [each for each in node.named_children if each.type not in ("string_start", "string_end")]
        if not parts:
            return ""
        return self.data[parts[0].start_byte : parts[-1].end_byte].decode(errors="surrogateescape")

    def _definition(self, kind: Literal["function", "type", "block"], match: dict[str, Node]) -> Definition:
        node, name = match[kind], match.get("name")
        whole = self.span(node)
        own = self.span(name) if name else range(whole.start, whole.start)
        start = min(own.start, whole.start)
        parameters = node.child_by_field_name("parameters") or node.child_by_field_name("superclasses")
        signature = range(own.start, self.span(parameters).stop) if parameters else own
        body = node.child_by_field_name("body")
        return Definition(
            self.text(name) if name else "",
            kind,
            own.start,
            range(start, whole.stop),
            signature,
            range(start, self.span(body).start if body else signature.stop),
            self.text(match["owner"]) if "owner" in match else "",
            self.is_top_level(node),
        )


def remembered(question: Callable[[str, str], Answer]) -> Callable[[str, str], Answer]:
    """Keeps the answers of a function of a file's path and text, by the file's suffix and digest.

    `mine` asks the same of nearly the same files at every commit. Trees are too large to keep.
    """
    answers: dict[tuple[str, bytes], tuple[Answer]] = {}

    @functools.wraps(question)
    def ask(path: str, text: str) -> Answer:
        key = posixpath.splitext(path)[1], hashlib.sha256(text.encode(errors="replace")).digest()
        if (known := answers.get(key)) is None:
            if len(answers) >= _MAX_REMEMBERED:
                answers.clear()
            known = answers[key] = (question(path, text),)
        return known[0]

    return ask


@functools.cache
def _compiled(grammar: Grammar, query: str) -> Query:
    return Query(grammar.language, query)


def _alternatives(condition: Node) -> Iterator[Node]:
    while condition.type == "parenthesized_expression" and condition.named_child_count == 1:
        condition = condition.named_children[0]
    pending = [condition]
    while pending:
        node = pending.pop()
        left, operator, right = map(node.child_by_field_name, ("left", "operator", "right"))
        if left and right and operator and operator.type in ("or", "||"):
            pending += [right, left]
        else:
            yield node
