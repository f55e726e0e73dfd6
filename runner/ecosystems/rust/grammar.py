"""Rust's grammar."""

import tree_sitter_rust

from runner.ecosystems.syntax import Grammar

_DEFINITIONS = """
(closure_expression) @function
(function_item name: (_) @name) @function
(function_signature_item name: (_) @name) @function
(macro_definition name: (_) @name) @function
(struct_item name: (_) @name) @type
(enum_item name: (_) @name) @type
(union_item name: (_) @name) @type
(trait_item name: (_) @name) @type
(type_item name: (_) @name) @type
(impl_item type: [(type_identifier) @name (generic_type type: (_) @name)]) @block
"""

_USAGES = """
(parameter pattern: (identifier) @parameter)
(let_declaration pattern: (identifier) @variable)
(assignment_expression left: (identifier) @variable)
(const_item name: (_) @variable)
(static_item name: (_) @variable)
(field_declaration name: (_) @member)
(enum_variant name: (_) @member)
(for_expression pattern: (identifier) @bound)
(tuple_pattern (identifier) @bound)
(tuple_struct_pattern "(" (identifier) @bound)
(closure_parameters (identifier) @bound)
(field_initializer field: (field_identifier) @key)
"""

_CALLS = """
(call_expression function: (_) @callee arguments: (_) @arguments)
(macro_invocation macro: (_) @callee (token_tree) @arguments)
"""

_INERT = r"""
[(use_declaration) (extern_crate_declaration) (type_item)] @inert
(let_declaration ":" @inert)
(let_declaration type: (_) @inert)
((const_item name: (_) @name) @inert (#eq? @name "VERSION"))
((expression_statement (macro_invocation macro: (_) @name)) @inert
  (#match? @name "^((log|tracing)::\\w+|trace|debug|info|warn|error|(debug_)?assert(_eq|_ne)?)$"))
"""

_BUILT_INS = """
AsMut AsRef Box Clone Copy Debug Default Drop Eq Err Fn FnMut FnOnce From Into IntoIterator Iterator None Ok
Option Ord PartialEq PartialOrd Result Self Send Sized Some String Sync ToOwned ToString Vec assert assert_eq
assert_ne bool char drop f32 f64 format i8 i16 i32 i64 i128 isize matches panic println str u8 u16 u32 u64
u128 usize vec write writeln
"""

GRAMMAR = Grammar(
    tree_sitter_rust.language,
    imports="(use_declaration argument: (_) @module) @import",
    definitions=_DEFINITIONS,
    usages=_USAGES,
    calls=_CALLS,
    conditions=r'(if_expression condition: (_) @condition (#not-match? @condition "\\blet\\s"))',
    inert=_INERT,
    string_types=("string_literal", "raw_string_literal", "char_literal"),
    built_ins=frozenset(_BUILT_INS.split()),
)
