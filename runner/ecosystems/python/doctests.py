"""Doctests lie in source files, which a patch may change. Those of the base are the task's all the same."""

import ast
import fnmatch
import functools
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence

from runner.ecosystems.base import Doctests
from runner.ecosystems.project import Project
from runner.ecosystems.python.grammar import GRAMMAR
from runner.ecosystems.python.roles import pytest_options
from runner.ecosystems.python.syntax import offsets, parsed
from runner.ecosystems.syntax import Source
from runner.ecosystems.tokens import parsed_tokens

_Documented = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
_DOCTEST_COLLECTORS = ("DocTestSuite", "DocTestFinder", "testmod", "Sybil")
_DOCUMENT_COLLECTORS = ("DocFileSuite", "testfile")
_UNREADABLE = b'raise SyntaxError("The patch changes the doctests of this file, which cannot be parsed")\n'


def _are_run(project: Project, words: Sequence[str], tests: Collection[str]) -> bool:
    return "doctest" in pytest_options(project, words) or any(_using(_DOCTEST_COLLECTORS, project, tests))


def _using(names: Collection[str], project: Project, paths: Collection[str]) -> Iterator[Source]:
    """The Python files whose code has one of these names."""
    for text in (project.text(path) for path in paths if path.endswith(".py")):
        source = GRAMMAR.parse(text) if any(name in text for name in names) else None
        if source and any(token.text in names for token in parsed_tokens(source)):
            yield source


def _documents(project: Project, words: Sequence[str], tests: Collection[str]) -> list[str]:
    globs = re.findall(r"""--doctest-glob[=\s"',]+([^\s"',]+)""", pytest_options(project, words))
    for source in _using(_DOCUMENT_COLLECTORS, project, tests):
        documents = (each for each in source.strings() if re.fullmatch(r"[\w./-]+\.(rst|txt|md)", each))
        globs += map(posixpath.basename, documents)
    globs.append("test*.txt")
    is_named = re.compile("|".join(map(fnmatch.translate, set(globs)))).match
    named = (path for path in project.paths if is_named(path.rpartition("/")[2]))
    return [path for path in named if not path.endswith(".py") and ">>>" in project.text(path)]


@functools.lru_cache(maxsize=16)
def with_doctests_of(original: bytes, patched: bytes) -> bytes:
    """The patched file, in which each thing that had examples in the original has that docstring again."""
    if b">>>" not in original or not (before := parsed(original)):
        return patched
    if not (wanted := _examples(before)):
        return patched
    if (after := parsed(patched)) is None:
        # Where the docstrings cannot be found, each must at least stand in the file as it did.
        spans = (offsets(original)(node.body[0]) for name, node in _documented(before) if name in wanted)
        return patched if all(original[start:end] in patched for start, end in spans) else _UNREADABLE
    span, edits = offsets(patched), []
    for name, node in _documented(after):
        found = ast.get_docstring(node, False)
        if name not in wanted or found == wanted[name] or not node.body:
            continue
        literal, (start, end) = ascii(wanted[name]).encode(), span(first := node.body[0])
        if found is not None:
            edits.append((start, end, literal))
            continue
        if decorators := getattr(first, "decorator_list", None):
            start = patched.rindex(b"@", 0, span(decorators[0])[0])
        indent = patched[patched.rfind(b"\n", 0, start) + 1 : start]
        edits.append((start, start, literal + (b"; " if re.search(rb"[!-~]", indent) else b"\n" + indent)))
    for start, end, source in sorted(edits, reverse=True):
        patched = patched[:start] + source + patched[end:]
    return patched


@functools.lru_cache(maxsize=16)
def _owners(code: bytes) -> frozenset[str] | None:
    module = parsed(code)
    return frozenset(_examples(module)) if module else None


def _examples(module: ast.Module) -> dict[str, str]:
    docstrings = ((name, ast.get_docstring(node, False) or "") for name, node in _documented(module))
    return {name: text for name, text in docstrings if ">>>" in text}


def _documented(module: ast.Module) -> Iterator[tuple[str, _Documented]]:
    """What can have a docstring, by qualified name. Setters and overloads share a name, and are left out."""

    def below(node: ast.AST, prefix: str) -> Iterator[tuple[str, _Documented]]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                marks = {
                    getattr(each, "attr", None) or getattr(each, "id", None) for each in child.decorator_list
                }
                if not marks & {"setter", "deleter", "overload"}:
                    yield prefix + child.name, child
                if isinstance(child, ast.ClassDef):
                    yield from below(child, f"{prefix}{child.name}.")
            elif isinstance(child, ast.stmt | ast.ExceptHandler):
                yield from below(child, prefix)

    yield "", module
    yield from below(module, "")


DOCTESTS = Doctests(_are_run, _documents, with_doctests_of, _owners)
