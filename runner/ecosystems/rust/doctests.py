"""Doctests lie in source files, which a patch may change. Those of the base are the task's all the same."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from runner.ecosystems.base import Doctests
from runner.ecosystems.rust.grammar import GRAMMAR

_EXAMPLE = re.compile(rb"```|~~~|//[/!] {5,}\S|doc\s*=\s*include_str!")
_OUTER = re.compile(rb"///(?!/)|/\*\*(?![*/])|#\[doc\s*=")
_INNER = re.compile(rb"//!|/\*!|#!\[doc\s*=")
_PREFIXES = ("attribute_item", "inner_attribute_item", "line_comment", "block_comment")
_MAX_DEPTH = 32


class _Documented(NamedTuple):
    start: int
    """Where documentation can be put."""
    comments: list[Node]


def may_hold_examples(data: bytes) -> bool:
    return bool(_EXAMPLE.search(data))


def with_doctests_of(original: bytes, patched: bytes) -> bytes:
    """The patched file, in which each item that had examples in the original has that documentation again."""
    if not may_hold_examples(original):
        return patched
    before, after = GRAMMAR.parse(original), GRAMMAR.parse(patched)
    if before is None or after is None:
        return patched
    old = {key: _text(original, each) for key, each in _documented(original, before.root, ())}
    edits = []
    for key, item in _documented(patched, after.root, ()):
        if may_hold_examples(old.get(key, b"")) and _text(patched, item) != old[key]:
            edits.append((item.start, item.start, old[key]))
            edits += [(node.start_byte, node.end_byte, b"") for node in item.comments]
    for start, end, text in sorted(edits, reverse=True):
        patched = patched[:start] + text + patched[end:]
    return patched


def _text(data: bytes, item: _Documented) -> bytes:
    return b"".join(data[node.start_byte : node.end_byte].rstrip(b"\r\n") + b"\n" for node in item.comments)


def _documented(
    data: bytes, scope: Node, above: tuple[bytes, ...]
) -> Iterator[tuple[tuple[bytes, ...], _Documented]]:
    """The scope itself and each item in it, by the names that lead to it."""
    inner = [node for node in scope.named_children if _INNER.match(data, node.start_byte)]
    opening = scope.start_byte + 1 if above else 0
    yield (*above, b"!"), _Documented(inner[0].start_byte if inner else opening, inner)
    comments: list[Node] = []
    for node in scope.named_children:
        if node.type in _PREFIXES:
            if _OUTER.match(data, node.start_byte):
                comments.append(node)
            continue
        if names := _names(data, node):
            key = (*above, names)
            yield key, _Documented(comments[0].start_byte if comments else node.start_byte, comments)
            body = node.child_by_field_name("body")
            if body and node.type != "function_item" and len(key) < _MAX_DEPTH:
                yield from _documented(data, body, key)
        comments = []


def _names(data: bytes, item: Node) -> bytes:
    """An item's name, or for an `impl` its trait and type without their parameters."""
    fields = ("trait", "type") if item.type == "impl_item" else ("name",)
    nodes = filter(None, map(item.child_by_field_name, fields))
    return b" ".join(data[node.start_byte : node.end_byte].partition(b"<")[0] for node in nodes)


# They are never among a task's required tests. They run as one of its other suites.
DOCTESTS = Doctests(are_run=lambda *_: False, documents=lambda *_: (), restore=with_doctests_of)
