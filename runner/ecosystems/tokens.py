"""Splits source code into names, strings and the rest. Comments and docstrings are left out."""

import bisect
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from tree_sitter import Node

from runner.ecosystems.syntax import Source

Kind = Literal["name", "keyword", "string", "number", "symbol"]

_SUBSTITUTIONS = ("interpolation", "template_substitution")
_LINE = re.compile(r".+")
_WORD_OR_SYMBOL = re.compile(r"(?P<word>\w+)|[=!<>]=+|->|=>|&&|\|\||[^\w\s\ufeff]")


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int
    line: int
    """From 0."""
    is_built_in: bool = False
    """Whether it is a name of the language's own."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class _Piece(NamedTuple):
    kind: Kind
    span: range
    is_built_in: bool = False


def parsed_tokens(source: Source) -> list[Token]:
    """The tokens of a parsed file. A string is one token for each line, and is cut where code is filled in."""
    return _tokens(source.code, _leaves(source))


def lexed_tokens(path: str, text: str, suffixes: Sequence[str]) -> list[Token]:
    """The tokens of a file in a language that has these suffixes and no grammar. With none, each line is a string."""
    return _tokens(text, _lexed(path, text, suffixes))


def _tokens(text: str, pieces: Iterable[_Piece]) -> list[Token]:
    breaks = [match.start() for match in re.finditer("\n", text)]
    tokens = []
    for kind, span, is_built_in in pieces:
        for part in (_LINE if kind == "string" else _WORD_OR_SYMBOL).finditer(text, span.start, span.stop):
            own = kind if kind == "string" or part["word"] else "symbol"
            line = bisect.bisect_left(breaks, part.start())
            tokens.append(Token(own, part[0], part.start(), line, is_built_in))
    return tokens


def _leaves(source: Source) -> Iterator[_Piece]:
    """The pieces of a file in order. It does not recurse, since a tree may be deeper than Python's stack."""
    pending: list[Node | _Piece] = [source.root]
    while pending:
        node = pending.pop()
        if isinstance(node, _Piece):
            yield node
        elif node.type.endswith("comment") or node.id in source.docstring_ids:
            continue
        elif node.is_named and node.type in source.grammar.string_types:
            pending += reversed(_string_parts(source, node))
        elif node.child_count:
            pending += reversed(node.children)
        elif node.type.endswith(("identifier", "identifier_pattern", "primitive_type", "ERROR")):
            yield _Piece("name", source.span(node), source.text(node) in source.grammar.built_ins)
        else:
            is_number = source.text(node).lstrip(".")[:1].isdigit()
            yield _Piece("number" if is_number else "keyword", source.span(node))


def _string_parts(source: Source, string: Node) -> list[Node | _Piece]:
    """The text of a string, with the node of each expression that is filled in."""
    parts: list[Node | _Piece] = []
    whole = source.span(string)
    start = whole.start
    for child in string.children:
        if child.type in _SUBSTITUTIONS and child.named_child_count:
            inner = source.span(expression := child.named_children[0])
            parts += [_Piece("string", range(start, inner.start)), expression]
            start = inner.stop
    return [*parts, _Piece("string", range(start, whole.stop))]


def _lexed(path: str, text: str, suffixes: Sequence[str]) -> list[_Piece]:
    from pygments.lexers import find_lexer_class_for_filename  # noqa: PLC0415 (It is slow to load.)
    from pygments.token import Comment, Keyword, Name, Number, Operator, String  # noqa: PLC0415 (The same.)

    names = [posixpath.basename(path), *(f"a{suffix}" for suffix in suffixes)] if suffixes else []
    lexer = next(filter(None, map(find_lexer_class_for_filename, names)), None)
    if lexer is None:
        return [_Piece("string", range(len(text)))]
    pieces: list[_Piece] = []
    lexed: Iterable[tuple[int, Any, str]] = lexer().get_tokens_unprocessed(text)
    for start, kind, part in lexed:
        if kind in String.Doc or (kind in Comment and kind not in Comment.Preproc):
            continue
        span = range(start, start + len(part))
        if kind in String or kind in Operator:
            # A lexer may give a string, or an operator such as `<=`, in several parts.
            own: Kind = "string" if kind in String else "keyword"
            if pieces and pieces[-1].kind == own and pieces[-1].span.stop == start:
                span = range(pieces.pop().span.start, span.stop)
            pieces.append(_Piece(own, span))
        elif kind in Number:
            pieces.append(_Piece("number", span))
        elif kind in Keyword and kind not in Keyword.Type:
            pieces.append(_Piece("keyword", span))
        else:
            pieces.append(
                _Piece("name", span, kind in Name.Builtin or kind in Name.Exception or kind in Keyword)
            )
    return pieces
