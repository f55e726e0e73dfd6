"""Rust's grammar."""

import tree_sitter_rust

from runner.ecosystems.syntax import Grammar

RUST = Grammar(tree_sitter_rust.language)
