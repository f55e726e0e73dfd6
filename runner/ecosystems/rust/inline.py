"""The tests inside a Rust source file: each item under `#[cfg(test)]` or `#[test]`, however deep its module."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node, Parser

from runner.ecosystems.rust.grammar import GRAMMAR

_FOR_TESTS = re.compile(
    rb"#!?\[(cfg\(test\)|cfg\(all\(([^()]*,|.*\),)?test[,)].*|(\w+::)*test(\(.*)?)\]", re.DOTALL
)
_PREFIXES = ("attribute_item", "line_comment", "block_comment")
_SCOPES = ("mod_item", "impl_item")
_MAX_DEPTH = 32


class _Item(NamedTuple):
    key: tuple[bytes, int]
    """What it is called, and how many before it are called the same."""
    start: int
    """Where the item before it ends, so that its comments and attributes are part of it."""
    end: int
    is_test: bool
    body: Node | None


def tests_in(data: bytes) -> list[bytes]:
    return [data[span.start : span.stop].strip() for span in test_spans(data)]


def test_spans(data: bytes) -> list[range]:
    root = _parse(data)
    return [range(len(data))] if _is_all_tests(root) else list(_tests(data, root, 0))


def with_tests_of(source: bytes, donor: bytes) -> bytes:
    """The code of `source`, with the tests of `donor` in place of its own."""
    theirs = _parse(donor)
    if _is_all_tests(theirs):
        return donor
    return b"".join(_grafted(source, _parse(source), (0, len(source)), donor, theirs, 0))


def _tests(data: bytes, scope: Node, depth: int) -> Iterator[range]:
    for item in _items(data, scope):
        if item.is_test:
            yield range(item.start, item.end)
        elif item.body and depth < _MAX_DEPTH:
            yield from _tests(data, item.body, depth + 1)


def _grafted(
    source: bytes, scope: Node, span: tuple[int, int], donor: bytes, theirs: Node | None, depth: int
) -> Iterator[bytes]:
    """A test goes where its namesake was, or else before the item that follows it in the donor."""
    own, given = _items(source, scope), _items(donor, theirs) if theirs else []
    keys, bodies = {item.key for item in own}, {item.key: item.body for item in given}
    before: dict[tuple[bytes, int], list[bytes]] = {}
    pending: list[bytes] = []
    for item in given:
        if item.is_test:
            text = donor[item.start : item.end]
            pending.append(
                text if text[:1].isspace() or (item.start == 0 and item.key in keys) else b"\n" + text
            )
        if item.key in keys:
            before[item.key], pending = pending, []
    position = own[0].start if own else span[1] if scope.type == "source_file" else span[0] + 1
    yield source[span[0] : position]
    for item in own:
        yield from before.get(item.key, ())
        if item.body and not item.is_test and depth < _MAX_DEPTH:
            inner = (item.body.start_byte, item.end)
            yield source[item.start : inner[0]]
            yield from _grafted(source, item.body, inner, donor, bodies.get(item.key), depth + 1)
        elif not item.is_test:
            yield source[item.start : item.end]
        position = item.end
    yield from pending
    yield source[position : span[1]]


def _items(data: bytes, scope: Node) -> list[_Item]:
    items = []
    seen: Counter[bytes] = Counter()
    start, is_test = 0 if scope.type == "source_file" else scope.start_byte + 1, False
    for node in scope.named_children:
        text = data[node.start_byte : node.end_byte]
        if node.type in _PREFIXES and not text.startswith((b"//!", b"/*!")):
            is_test |= node.type == "attribute_item" and _is_for_tests(text)
            continue
        body = node.child_by_field_name("body")
        head = data[node.start_byte : body.start_byte] if body else text
        name = b"%d %s" % (is_test, b"".join(head.split()))
        items.append(
            _Item((name, seen[name]), start, node.end_byte, is_test, body if node.type in _SCOPES else None)
        )
        seen[name] += 1
        start, is_test = node.end_byte, False
    return items


def _is_all_tests(root: Node) -> bool:
    inner = (node for node in root.named_children if node.type == "inner_attribute_item")
    return any(_is_for_tests(node.text or b"") for node in inner)


def _is_for_tests(attribute: bytes) -> bool:
    return bool(_FOR_TESTS.fullmatch(b"".join(attribute.split())))


def _parse(data: bytes) -> Node:
    return Parser(GRAMMAR.language).parse(data).root_node
