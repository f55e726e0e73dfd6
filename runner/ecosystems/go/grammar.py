"""Go's grammar."""

import tree_sitter_go

from runner.ecosystems.syntax import Grammar

GRAMMAR = Grammar(tree_sitter_go.language)
