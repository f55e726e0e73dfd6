"""Rust's grammar."""

import tree_sitter_rust

from runner.ecosystems.syntax import Grammar

GRAMMAR = Grammar(tree_sitter_rust.language)
