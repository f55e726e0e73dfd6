"""Go's grammar."""

import tree_sitter_go

from runner.ecosystems.syntax import Grammar

_DEFINITIONS = """
(func_literal) @function
(function_declaration name: (_) @name) @function
(method_declaration
  receiver: (parameter_list (parameter_declaration type: [
    (type_identifier) @owner
    (generic_type type: (_) @owner)
    (pointer_type [(type_identifier) @owner (generic_type type: (_) @owner)])]))
  name: (_) @name) @function
(method_elem name: (_) @name) @function
(type_spec name: (_) @name) @type
(type_alias name: (_) @name) @type
"""

_USAGES = """
(parameter_declaration name: (_) @parameter)
(variadic_parameter_declaration name: (_) @parameter)
(const_spec name: (identifier) @variable)
(var_spec name: (identifier) @variable)
(short_var_declaration left: (expression_list (identifier) @variable))
(assignment_statement left: (expression_list (identifier) @variable))
(field_declaration name: (field_identifier) @member)
(range_clause left: (expression_list (identifier) @bound))
(keyed_element key: (literal_element (identifier) @key))
"""

_INERT = r"""
[(package_clause) (import_declaration)] @inert
(type_declaration (type_spec type: [(struct_type) (interface_type)])) @inert
((_ [(const_spec name: (_) @name) (var_spec name: (_) @name)] @inert) (#match? @name "^(?i:version)$"))
((expression_statement (call_expression function: (selector_expression operand: (_) @object))) @inert
  (#match? @object "^(\\w+\\.)?(?i:s?log|logger)$"))
"""

_BUILT_INS = """
any append bool byte cap clear close comparable complex copy delete error float32 float64 int int8 int16 int32
int64 len make max min new panic print println recover rune string uint uint8 uint16 uint32 uint64 uintptr
"""

GRAMMAR = Grammar(
    tree_sitter_go.language,
    imports="(import_spec path: (_) @module) @import",
    definitions=_DEFINITIONS,
    usages=_USAGES,
    calls="(call_expression function: (_) @callee arguments: (_) @arguments)",
    conditions="(if_statement !initializer condition: (_) @condition)",
    inert=_INERT,
    string_types=("interpreted_string_literal", "raw_string_literal", "rune_literal"),
    built_ins=frozenset(_BUILT_INS.split()),
)
