"""Splits source code of any language into names, strings and the rest. Comments and docstrings are left out."""

import bisect
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from runner.ecosystems import ecosystem_of

Kind = Literal["name", "keyword", "string", "number", "symbol"]

ATOM = re.compile(r"\w+|[^\w\s]")
"""A word or one other character. Code and prose are compared in these, since prose cannot be lexed."""


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int
    line: int
    """From 0."""
    built_in: bool = False
    """Whether it is a name of the language's own."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def lines_of(text: str) -> list[str]:
    """With their ends. Unlike `splitlines`, only a line feed ends one."""
    return re.findall(r".*\n|.+", text)


def tokens_of(path: str, text: str) -> list[Token]:
    """A string is one token for each of its lines. So is a file that is not source, such as a snapshot."""
    breaks = [match.start() for match in re.finditer("\n", text)]
    tokens: list[Token] = []
    for kind, start, piece, built_in in _pieces(path, text):
        for part in re.finditer(r".+" if kind == "string" else r"\w+|[^\w\s]+", piece):
            at = start + part.start()
            own = "symbol" if kind != "string" and not re.match(r"\w", part[0]) else kind
            if own in ("string", "symbol") and tokens and tokens[-1].kind == own and tokens[-1].end == at:
                tokens[-1] = tokens[-1]._replace(text=tokens[-1].text + part[0])
            else:
                tokens.append(Token(own, part[0], at, bisect.bisect_left(breaks, at), built_in))
    return tokens


def _pieces(path: str, text: str) -> Iterator[tuple[Kind, int, str, bool]]:
    from pygments.lexers import find_lexer_class_for_filename  # noqa: PLC0415 (It is slow to load.)
    from pygments.token import Comment, Keyword, Name, Number, Operator, String  # noqa: PLC0415 (The same.)

    ecosystem = ecosystem_of(path)
    names = [posixpath.basename(path), *(f"a{suffix}" for suffix in ecosystem.suffixes)] if ecosystem else []
    lexer = next(filter(None, map(find_lexer_class_for_filename, names)), None)
    if lexer is None:
        yield "string", 0, text, False
        return
    lexed: Iterable[tuple[int, Any, str]] = lexer().get_tokens_unprocessed(text)
    for start, kind, piece in lexed:
        if kind in String.Doc or (kind in Comment and kind not in Comment.Preproc):
            continue
        if kind in String:
            yield "string", start, piece, False
        elif kind in Number:
            yield "number", start, piece, False
        elif (kind in Keyword and kind not in Keyword.Type) or kind in Operator:
            yield "keyword", start, piece, False
        else:
            yield "name", start, piece, kind in Name.Builtin or kind in Name.Exception or kind in Keyword.Type
