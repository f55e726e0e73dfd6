"""Compares two versions of a test file, to tell which of its old tests the new one runs just as they were."""

import ast
import functools
from collections.abc import Sequence

from runner.ecosystems.python.syntax import parsed

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@functools.lru_cache(maxsize=8)
def changed_tests(old: bytes, new: bytes) -> set[str] | None:
    """The names of the old tests that changed, or None if more than test functions and new classes differ."""
    before, after = parsed(old), parsed(new)
    if before is None or after is None:
        return None
    (old_rest, old_tests), (new_rest, new_tests) = _parts(before.body, ""), _parts(after.body, "")
    known = {name for name, _ in old_rest}
    if old_rest != [(name, code) for name, code in new_rest if name in known or not name]:
        return None
    changed = {name.rpartition(".")[2] for name, code in old_tests.items() if new_tests.get(name) != code}
    # One test may call another.
    called = {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(before)}
    return None if changed & called else changed


def written_tests(old: bytes, new: bytes) -> set[str] | None:
    """The names of the tests that differ between the versions, or None if other old code does, imports aside."""
    before, after = parsed(old), parsed(new)
    if before is None or after is None:
        return None
    kept = [node for node in before.body if not isinstance(node, ast.Import | ast.ImportFrom)]
    (old_rest, old_tests), (new_rest, new_tests) = _parts(kept, ""), _parts(after.body, "")
    if not set(old_rest) <= set(new_rest):
        return None
    return {name.rpartition(".")[2] for name, _ in old_tests.items() ^ new_tests.items()}


def _parts(body: Sequence[ast.stmt], prefix: str) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """All but the tests, in order, each with the name of the class that it belongs to. Then the tests by name."""
    rest, tests = [], {}
    for node in body:
        if (
            isinstance(node, _Function)
            and node.name.startswith("test")
            and "fixture" not in _decorators(node)
        ):
            tests[prefix + node.name] = ast.dump(node)
        elif (
            isinstance(node, ast.ClassDef) and not prefix and (inner := _parts(node.body, f"{node.name}."))[1]
        ):
            inner_rest, inner_tests = inner
            heading = "".join(map(ast.dump, (*node.bases, *node.keywords))) + _decorators(node)
            rest += [(f"{node.name}.", heading), *inner_rest]
            tests |= inner_tests
        else:
            rest.append((prefix, ast.dump(node)))
    return rest, tests


def _decorators(node: _Function | ast.ClassDef) -> str:
    return " ".join(map(ast.unparse, node.decorator_list))
