"""Reduces a file to its lines of code, in a form that no formatter changes."""

import functools
import os
import re
from collections.abc import Iterable
from typing import Any

_MAX_LEXED_BYTES = 512 << 10
"""A larger file keeps its comments, since reading it would take long."""
_SPACE = b" \t\r\f\v;"
_NAMES = rb"[\w.*$, \t{}()]"
_QUOTED = rb"""["'][^"']*["']"""
_IMPORT = re.compile(
    rb"\s*(?:import\s+(?:%s*%s|[\w.*, \t]+)|from\s+[\w.]+\s+import\b%s+|#\s*include\s*[<\"][^>\"]+[>\"]"
    rb"|(?:const|let|var)\s[\w$:, \t{}]+=\s*require\(%s\)(?:\.\w+)?)[\s;]*"
    % (_NAMES, _QUOTED, _NAMES, _QUOTED)
)
_MAX_IMPORT_BYTES = 300


def squeezed(text: bytes) -> bytes:
    """The text without spaces and semicolons, and with one kind of quote."""
    return text.translate(bytes.maketrans(b"'", b'"'), _SPACE)


def plain_lines(data: bytes) -> list[bytes]:
    """Every line that is not empty, comments included. It is quick."""
    return [line for line in squeezed(data).split(b"\n") if line]


def code_lines(path: str, data: bytes) -> list[bytes]:
    """A file's squeezed lines, without its comments and without the lines that only import."""
    lexer = _lexer_for(os.path.basename(path)) if len(data) <= _MAX_LEXED_BYTES else None
    lines = (_without_comments(lexer, data) if lexer else data).split(b"\n")
    kept = (line for line in lines if len(line) > _MAX_IMPORT_BYTES or not _IMPORT.fullmatch(line))
    return plain_lines(b"\n".join(kept))


@functools.cache
def _lexer_for(name: str) -> Any:
    from pygments.lexers import find_lexer_class_for_filename  # noqa: PLC0415 (It is slow to load.)

    return find_lexer_class_for_filename(name)


@functools.lru_cache(maxsize=64)
def _without_comments(lexer: Any, data: bytes) -> bytes:
    """Lexing is slow, and neighbouring commits have the same files."""
    from pygments.token import Comment  # noqa: PLC0415 (It is slow to load.)

    # A preprocessor's lines and a compiler's attributes are code, though the lexers file them under comments.
    tokens: Iterable[tuple[Any, str]] = lexer().get_tokens(data.decode(errors="surrogateescape"))
    parts = (
        "\n" * text.count("\n")
        if kind in Comment and kind not in (Comment.Preproc, Comment.PreprocFile)
        else text
        for kind, text in tokens
    )
    return "".join(parts).encode(errors="surrogateescape")
