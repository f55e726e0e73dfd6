"""Go's tests share their package's names. A patch cannot see the hidden ones, and may choose a helper's name."""

import posixpath
from collections.abc import Collection, Iterator

from tree_sitter import Node

from runner.ecosystems.go.grammar import GRAMMAR
from runner.ecosystems.project import Project
from runner.ecosystems.syntax import Source

_DECLARED = """
(source_file (function_declaration name: (_) @name))
(source_file (method_declaration receiver: (parameter_list (parameter_declaration type: (_) @type)) name: (_) @name))
(source_file (_ [(type_spec name: (_) @name) (type_alias name: (_) @name)]))
(source_file (_ [(const_spec (identifier) @name) (var_spec (identifier) @name)]))
(source_file (var_declaration (_ (var_spec (identifier) @name))))
"""
_IMPORTED = "(import_spec name: (_)? @alias path: (_) @path)"
_SUFFIX = b"OfPatch"

_Name = tuple[str, str]
"""The type of a method's receiver, or nothing, and the name itself."""


def without_clashes(base: Project, tree: Project, changed: Collection[str]) -> dict[str, bytes]:
    """The changed files, with another name for each new private one that a test of their package has too."""
    code = [path for path in changed if not _is_test(path)]
    renamed: dict[str, bytes] = {}
    for folder in set(map(posixpath.dirname, code)):
        own = _parsed(tree, [path for path in code if posixpath.dirname(path) == folder])
        old = _parsed(base, [path for path in _files(base, folder) if not _is_test(path)])
        new = _declared(own.values()) - _declared(old.values())
        new = {(owner, name) for owner, name in new if not name[0].isupper() and name not in ("_", "init")}
        if not new:
            continue
        packages = set(map(_package, own.values()))
        tests = _parsed(tree, list(filter(_is_test, _files(tree, folder)))).values()
        tests_inside = [each for each in tests if _package(each) in packages]
        if clashes := new & (_declared(tests_inside) | _imported(tests_inside)):
            renamed |= {path: _renamed(source, clashes) for path, source in own.items()}
    return renamed


def _is_test(path: str) -> bool:
    return path.endswith("_test.go")


def _files(project: Project, folder: str) -> list[str]:
    return [path for path in project.paths if path.endswith(".go") and posixpath.dirname(path) == folder]


def _parsed(project: Project, paths: list[str]) -> dict[str, Source]:
    return {path: source for path in paths if (source := GRAMMAR.parse(project.read(path)))}


def _package(source: Source) -> str:
    found = source.matches("(package_clause (_) @name)")
    return source.text(found[0]["name"]) if found else ""


def _declared(sources: Collection[Source]) -> set[_Name]:
    names = set()
    for source in sources:
        for match in source.matches(_DECLARED):
            owner = source.text(match["type"]).lstrip("* ").partition("[")[0] if "type" in match else ""
            names.add((owner, source.text(match["name"])))
    return names


def _imported(sources: Collection[Source]) -> set[_Name]:
    return {
        ("", source.text(match.get("alias", match["path"])).strip('"`').rpartition("/")[2])
        for source in sources
        for match in source.matches(_IMPORTED)
    }


def _renamed(source: Source, names: set[_Name]) -> bytes:
    data = source.data
    for end in sorted({node.end_byte for node in _uses(source, names)}, reverse=True):
        data = data[:end] + _SUFFIX + data[end:]
    return data


def _uses(source: Source, names: set[_Name]) -> Iterator[Node]:
    """A local variable or a field of the same name is renamed with the rest, which changes nothing."""
    plain, methods = {name for owner, name in names if not owner}, {name for owner, name in names if owner}
    for match in source.matches("[(identifier) (type_identifier) (field_identifier)] @name"):
        node = match["name"]
        is_member = node.type == "field_identifier" or _is_field_of_literal(node)
        if source.text(node) in (methods if is_member else plain):
            yield node


def _is_field_of_literal(node: Node) -> bool:
    """Whether a name stands before the colon in `Type{name: value}`, and the type is not plainly a map or a list."""
    pair = node.parent and node.parent.parent
    if not (pair and pair.type == "keyed_element" and pair.start_byte == node.start_byte):
        return False
    literal = pair.parent and pair.parent.parent
    kind = literal.child_by_field_name("type") if literal else None
    return not kind or kind.type not in ("map_type", "slice_type", "array_type", "implicit_length_array_type")
