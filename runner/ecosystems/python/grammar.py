"""Python's grammar."""

import re

import tree_sitter_python

from runner.ecosystems.syntax import Grammar

_INDENT = re.compile(rb"(?m)^(?:[ \t\f\r]|\\\r?\n)+")
_MAX_INDENTS = 300


def _has_few_indents(data: bytes) -> bool:
    """The grammar's scanner overruns its buffer from about 380 levels of indentation. Python allows 100."""
    return data.count(b"\n") <= _MAX_INDENTS or len(set(_INDENT.findall(data))) <= _MAX_INDENTS


GRAMMAR = Grammar(tree_sitter_python.language, is_safe=_has_few_indents)
