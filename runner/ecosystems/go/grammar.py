"""Go's grammar."""

import tree_sitter_go

from runner.ecosystems.syntax import Grammar

GO = Grammar(tree_sitter_go.language)
