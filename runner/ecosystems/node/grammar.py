"""The grammars of JavaScript and TypeScript. TypeScript's queries add to those that both share."""

import dataclasses
import posixpath

import tree_sitter_javascript
import tree_sitter_typescript

from runner.ecosystems.syntax import Grammar, Source

_IMPORTS = """
(import_statement source: (string) @module) @import
(export_statement source: (string) @module) @import
(call_expression function: (import) arguments: (arguments [(string) (template_string)] @module)) @import
((call_expression function: (_) @callee arguments: (arguments . [(string) (template_string)] @module)) @import
  (#any-of? @callee "require" "require.resolve" "module.require"))
"""

_FUNCTION = "[(arrow_function) (function_expression) (generator_function)] @function"
_DEFINITIONS = f"""
{_FUNCTION}
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(method_definition name: (_) @name) @function
(variable_declarator name: (identifier) @name value: {_FUNCTION})
(pair key: (property_identifier) @name value: {_FUNCTION})
(assignment_expression left: [(identifier) @name (member_expression property: (_) @name)] right: {_FUNCTION})
(class_declaration name: (_) @name) @type
(class name: (_) @name) @type
"""

_OPTION = """(object_pattern [
  (shorthand_property_identifier_pattern) @option
  (object_assignment_pattern left: (shorthand_property_identifier_pattern) @option)
  (pair_pattern key: (property_identifier) @option)])"""
_USAGES = """
(variable_declarator name: (identifier) @variable)
(assignment_expression left: (identifier) @variable)
(assignment_expression left: (member_expression object: (this) property: (_) @member))
(assignment_expression left: (member_expression object: (_) @object property: (_) @variable)
  (#any-of? @object "exports" "module.exports"))
(for_in_statement left: (identifier) @bound)
(arrow_function parameter: (_) @bound)
(catch_clause parameter: (identifier) @bound)
(array_pattern (identifier) @bound)
(rest_pattern (identifier) @bound)
(shorthand_property_identifier_pattern) @bound
(import_specifier alias: (_) @bound)
(pair key: [(property_identifier) @key (string (string_fragment) @key)])
(throw_statement (new_expression constructor: (identifier) @raised))
"""

_ASSIGNMENTS = """
(variable_declarator name: (identifier) @name value: (_) @value)
(assignment_expression left: [(identifier) @name (member_expression property: (_) @name)] right: (_) @value)
(pair key: [(property_identifier) (string)] @name value: (_) @value)
"""

_INERT = r"""
(import_statement) @inert
(export_statement source: (_)) @inert
(export_statement (export_clause)) @inert
((_ (variable_declarator value: (_) @value)) @inert (#match? @value "^require\\("))
((_ (variable_declarator name: (identifier) @name)) @inert (#match? @name "^_*(?i:version)_*$"))
((export_statement (_ (variable_declarator name: (identifier) @name))) @inert (#match? @name "^_*(?i:version)_*$"))
((pair key: (property_identifier) @name) @inert (#match? @name "^(?i:version)$"))
((expression_statement (call_expression function: (_) @callee)) @inert
  (#match? @callee "^((require|assert)$|assert\\.|(this\\.)?_?(?i:log|logger|logging|console)\\.)"))
"""

_BUILT_INS = """
Array ArrayBuffer BigInt Boolean Buffer DataView Date Error EvalError Function Infinity JSON Map Math NaN
Number Object Promise Proxy RangeError ReferenceError Reflect RegExp Set String Symbol SyntaxError TypeError
URIError Uint8Array WeakMap WeakSet decodeURI decodeURIComponent encodeURI encodeURIComponent globalThis
isFinite isNaN parseFloat parseInt
"""

JAVASCRIPT = Grammar(
    tree_sitter_javascript.language,
    imports=_IMPORTS,
    definitions=f"{_DEFINITIONS} (field_definition property: (_) @name value: {_FUNCTION})",
    usages=f"""{_USAGES}
    (formal_parameters [(identifier) @parameter {_OPTION}])
    (formal_parameters (assignment_pattern left: [(identifier) @parameter {_OPTION}]))
    (field_definition property: (_) @member)
    """,
    calls="(call_expression function: (_) @callee arguments: (_) @arguments)",
    assignments=_ASSIGNMENTS,
    conditions="(if_statement condition: (_) @condition)",
    inert=_INERT,
    string_types=("string", "template_string", "regex", "jsx_text"),
    built_ins=frozenset(_BUILT_INS.split()),
)

_TYPE_DECLARATION = (
    "[(interface_declaration) (type_alias_declaration) (ambient_declaration) (function_signature)]"
)

TSX = dataclasses.replace(
    JAVASCRIPT,
    load=tree_sitter_typescript.language_tsx,
    imports=f"{_IMPORTS} (import_statement (import_require_clause source: (string) @module)) @import",
    definitions=f"""{_DEFINITIONS}
    (public_field_definition name: (_) @name value: {_FUNCTION})
    (function_signature name: (_) @name) @function
    (method_signature name: (_) @name) @function
    (abstract_method_signature name: (_) @name) @function
    (abstract_class_declaration name: (_) @name) @type
    (interface_declaration name: (_) @name) @type
    (type_alias_declaration name: (_) @name) @type
    (enum_declaration name: (_) @name) @type
    (internal_module name: (_) @name) @block
    """,
    usages=f"""{_USAGES}
    (required_parameter pattern: [(identifier) @parameter {_OPTION}])
    (optional_parameter pattern: [(identifier) @parameter {_OPTION}])
    (public_field_definition name: (_) @member)
    (property_signature name: (property_identifier) @member)
    (enum_body name: (property_identifier) @member)
    (enum_assignment name: (property_identifier) @member)
    """,
    inert=f"""{_INERT}
    {_TYPE_DECLARATION} @inert
    (export_statement {_TYPE_DECLARATION}) @inert
    [(type_annotation) (type_parameters) (type_arguments) (accessibility_modifier) (override_modifier)] @inert
    (as_expression "as" @inert)
    (as_expression "as" . _ @inert)
    (satisfies_expression "satisfies" @inert)
    (satisfies_expression "satisfies" . _ @inert)
    (non_null_expression "!" @inert)
    """,
)

TYPESCRIPT = dataclasses.replace(
    TSX, load=tree_sitter_typescript.language_typescript, string_types=("string", "template_string", "regex")
)

GRAMMARS = {
    **dict.fromkeys((".js", ".cjs", ".mjs", ".jsx"), JAVASCRIPT),
    **dict.fromkeys((".ts", ".cts", ".mts"), TYPESCRIPT),
    ".tsx": TSX,
}


def parse_script(path: str, content: bytes | str) -> Source | None:
    """A script, parsed by the grammar of its suffix."""
    return GRAMMARS.get(posixpath.splitext(path)[1], JAVASCRIPT).parse(content)
