"""Python's grammar."""

import builtins
import re

import tree_sitter_python

from runner.ecosystems.syntax import Grammar

_INDENT = re.compile(rb"(?m)^(?:[ \t\f\r]|\\\r?\n)+")
_MAX_INDENTS = 300


def _has_few_indents(data: bytes) -> bool:
    """The grammar's scanner overruns its buffer from about 380 levels of indentation. Python allows 100."""
    return data.count(b"\n") <= _MAX_INDENTS or len(set(_INDENT.findall(data))) <= _MAX_INDENTS


_IMPORTS = """
(import_statement name: [(dotted_name) @module (aliased_import name: (_) @module)]) @import
(import_from_statement module_name: (_) @module name: [(dotted_name) @name (aliased_import name: (_) @name)]) @import
(import_from_statement module_name: (_) @module (wildcard_import)) @import
"""

_DEFINITIONS = """
(function_definition name: (_) @name) @function
(class_definition name: (_) @name) @type
"""

_USAGES = """
(parameters (identifier) @parameter)
(typed_parameter . (identifier) @parameter)
(default_parameter name: (identifier) @parameter)
(typed_default_parameter name: (identifier) @parameter)
(assignment left: (identifier) @variable)
(assignment left: (attribute object: (identifier) @object attribute: (_) @member) (#eq? @object "self"))
(for_statement left: (identifier) @bound)
(for_in_clause left: (identifier) @bound)
(named_expression name: (_) @bound)
(pattern_list (identifier) @bound)
(tuple_pattern (identifier) @bound)
(list_splat_pattern (identifier) @bound)
(dictionary_splat_pattern (identifier) @bound)
(as_pattern_target (identifier) @bound)
(aliased_import alias: (_) @bound)
(keyword_argument name: (_) @keyword)
(pair key: (string (string_content) @key))
(raise_statement . [(identifier) @raised (call function: (identifier) @raised)])
"""

_ASSIGNMENTS = """
(assignment left: (identifier) @name right: (_) @value)
(augmented_assignment left: (identifier) @name right: (_) @value)
(pair key: (string) @name value: (_) @value)
"""

_CONDITIONS = """
(if_statement condition: (_) @condition (#not-match? @condition ":="))
(elif_clause condition: (_) @condition (#not-match? @condition ":="))
"""

_INERT = r"""
[(import_statement) (import_from_statement) (future_import_statement)] @inert
[(pass_statement) (assert_statement) (type_alias_statement) (type)] @inert
(typed_parameter ":" @inert)
(typed_default_parameter ":" @inert)
(assignment ":" @inert)
(function_definition "->" @inert)
((expression_statement (_ left: (identifier) @name)) @inert (#match? @name "^(__all__|_*(?i:version)_*)$"))
((expression_statement (call function: (attribute object: (_) @object))) @inert
  (#match? @object "^(__all__|(self\\.)?_?(?i:log|logger|logging))$"))
((decorator) @inert (#match? @inert "^@(\\w+\\.)?(overload|override|final)$"))
((if_statement condition: (_) @condition) @inert (#match? @condition "^(\\w+\\.)?TYPE_CHECKING$"))
"""

GRAMMAR = Grammar(
    tree_sitter_python.language,
    imports=_IMPORTS,
    definitions=_DEFINITIONS,
    usages=_USAGES,
    calls="(call function: (_) @callee arguments: (_) @arguments)",
    assignments=_ASSIGNMENTS,
    conditions=_CONDITIONS,
    inert=_INERT,
    string_types=("string",),
    built_ins=frozenset({*dir(builtins), "self", "cls"}),
    docstrings="(expression_statement . (string) @docstring .)",
    is_safe=_has_few_indents,
)
