"""Rust's inline tests share names with the code. A patch cannot see the hidden ones, and may choose a helper's name."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from tree_sitter import Node

from runner.ecosystems.project import Project
from runner.ecosystems.rust.grammar import GRAMMAR
from runner.ecosystems.rust.inline import test_spans
from runner.ecosystems.syntax import Source

_DECLARED = """
[(function_item name: (_) @name) (const_item name: (_) @name) (static_item name: (_) @name)
 (struct_item name: (_) @name) (enum_item name: (_) @name) (type_item name: (_) @name)
 (trait_item name: (_) @name) (use_as_clause alias: (_) @name)] @item
(use_declaration argument: (scoped_identifier name: (_) @name)) @item
(use_list [(identifier) @name (scoped_identifier name: (_) @name)]) @item
"""
_OWN_PATHS = ("self", "Self", "super", "crate")
_SUFFIX = b"_of_patch"


class _Name(NamedTuple):
    modules: tuple[str, ...]
    owner: str
    """The type whose `impl` holds it, if any."""
    name: str


class _Declaration(NamedTuple):
    key: _Name
    node: Node
    in_tests: bool
    visibility: str


def without_clashes(base: Project, tree: Project, changed: Collection[str]) -> dict[str, bytes]:
    """The changed files, with another name for each new private one that their tests declare or import too."""
    renamed = {}
    for path in changed:
        source = GRAMMAR.parse(tree.read(path))
        if source is None or not (tests := test_spans(source.data)):
            continue
        declared = list(_declarations(source))
        old = {each.key for each in _declarations_in(base, path) if not each.in_tests}
        of_tests = {each.key for each in declared if each.in_tests}
        others = [tree.text(other) for other in changed if other != path]
        clashes = [
            each
            for each in declared
            if not each.in_tests
            and each.key not in old
            and each.visibility != "pub"
            and not (each.visibility and any(each.key.name in text for text in others))
            and (each.key in of_tests or _is_ambiguous(each.key, source, tree))
        ]
        if clashes:
            renamed[path] = _renamed(source, clashes, tests)
    return renamed


def _is_ambiguous(key: _Name, source: Source, tree: Project) -> bool:
    """Whether the tests may get this name both from `use super::*` and from a module of helpers."""
    if key.owner or len(source.matches("(use_wildcard) @glob")) < 2:
        return False
    naming = (path for path in tree.paths if path.endswith(".rs") and key.name.encode() in tree.read(path))
    return any(
        each.key.name == key.name and each.visibility and (each.in_tests or "test" in path)
        for path in naming
        for each in _declarations_in(tree, path)
    )


def _declarations_in(project: Project, path: str) -> list[_Declaration]:
    source = GRAMMAR.parse(project.read(path)) if path in project.paths else None
    return list(_declarations(source)) if source else []


def _declarations(source: Source) -> Iterator[_Declaration]:
    """Each name that a module or an `impl` declares or imports."""
    tests = test_spans(source.data)
    for match in source.matches(_DECLARED):
        modules, owner, visibility = [], "", ""
        node: Node | None = match["item"]
        while node and node.type != "block":
            if node.type == "mod_item" and (name := node.child_by_field_name("name")):
                modules.append(source.text(name))
            elif node.type == "impl_item" and (kind := node.child_by_field_name("type")):
                owner = source.text(kind).partition("<")[0]
            elif node.children and node.children[0].type == "visibility_modifier":
                visibility = visibility or source.text(node.children[0])
            node = node.parent
        if node is None:
            name = match["name"]
            in_tests = any(name.start_byte in span for span in tests)
            yield _Declaration(_Name(tuple(modules), owner, source.text(name)), name, in_tests, visibility)


def _renamed(source: Source, clashes: list[_Declaration], tests: list[range]) -> bytes:
    """The file with the new names in its code. Its tests stay as they are."""
    insertions = {}
    for match in source.matches("[(identifier) (type_identifier) (field_identifier)] @name"):
        node, name = match["name"], source.text(match["name"])
        if any(node.start_byte in span for span in tests):
            continue
        for clash in clashes:
            if name != clash.key.name:
                continue
            parent = node.parent.type if node.parent else ""
            if node == clash.node and parent in ("scoped_identifier", "use_list"):
                insertions[node.end_byte] = b" as " + name.encode() + _SUFFIX
            elif parent == "shorthand_field_initializer" and not clash.key.owner:
                insertions[node.end_byte] = b": " + name.encode() + _SUFFIX
            elif node == clash.node or _refers_to(source, node, clash.key.owner):
                insertions[node.end_byte] = _SUFFIX
    data = source.data
    for end in sorted(insertions, reverse=True):
        data = data[:end] + insertions[end] + data[end:]
    return data


def _refers_to(source: Source, node: Node, owner: str) -> bool:
    """Whether a name stands for this file's own item, and not for a member of something else."""
    separator = node.prev_sibling
    if separator is None or separator.type not in (".", "::"):
        return not owner and node.type != "field_identifier"
    before = source.text(separator.prev_sibling) if separator.prev_sibling else ""
    if separator.type == ".":
        return bool(owner) and before == "self"
    return before in (*_OWN_PATHS, owner)
