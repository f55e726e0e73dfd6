"""Syntax errors in a language for which a task has no tool.

Tree-sitter's grammars refuse some sound code, so an error counts only beside a sign that no newer syntax would give.
"""

import re

from runner.ecosystems import ecosystem_of, parse_source
from runner.ecosystems.syntax import Source

_BRACKETS = ((rb"\(", rb"\)"), (rb"\[", rb"\]"), (rb"\{", rb"\}"))
_JSX_TAGS = (rb"(?<![\w.)\]>])<(?:[A-Za-z][\w.:-]*(?=[\s></])(?! extends| =|>\()|>)", rb"</|/>")
_STRING_OR_COMMENT = re.compile(rb"""(["'`])(?:\\.|(?!\1)[^\\])*\1|//.*|/\*.*|^\s*\*.*""")
_TEXT_NODE = re.compile(r"string_(fragment|content|literal)|(char|rune)_literal|comment|regex|jsx_text")
_CONFLICT = re.compile(rb"(?m)^(<{7}|>{7}) ")
_NEVER_JAVASCRIPT = re.compile(
    rb"""\b(const|let|var) +=|= +=|= *[;)}]|[\w)] *[+*.] *[;)]|[(,] *,|[=(,:] *["']"""
)


def evident_error(path: str, data: bytes, before: bytes) -> str | None:
    """A message for the first syntax error in a file whose content was sound before, or None if none is certain."""
    source = parse_source(path, data)
    if not (source and (line := source.error_line())):
        return None
    if (old := parse_source(path, before)) is None or old.error_line():
        return None
    text = data.split(b"\n")[line - 1].strip()
    pairs = [*_BRACKETS, _JSX_TAGS] if path.endswith((".js", ".jsx", ".tsx")) else _BRACKETS
    is_unbalanced = any(_surplus(source, *pair) != _surplus(old, *pair) for pair in pairs)
    is_script = (ecosystem := ecosystem_of(path)) and ecosystem.name == "node"
    is_nonsense = is_script and _NEVER_JAVASCRIPT.search(_STRING_OR_COMMENT.sub(b"s", text[:1000]))
    if not (is_unbalanced or is_nonsense or _CONFLICT.search(data)):
        return None
    return f"tree-sitter finds a syntax error at line {line}: {text[:200].decode(errors='replace')}"


def _surplus(source: Source, opening: bytes, closing: bytes) -> int:
    """How many more open than close: in the whole text or outside its strings and comments, whichever is fewer."""
    code, pending = bytearray(source.data), [source.root]
    while pending:
        node = pending.pop()
        pending += node.children
        if _TEXT_NODE.search(node.type):
            code[node.start_byte : node.end_byte] = b" " * (node.end_byte - node.start_byte)
    counts = (
        len(re.findall(opening, text)) - len(re.findall(closing, text)) for text in (source.data, bytes(code))
    )
    return min(counts, key=abs)
