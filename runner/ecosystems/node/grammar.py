"""The grammars of JavaScript and TypeScript."""

import tree_sitter_javascript
import tree_sitter_typescript

from runner.ecosystems.syntax import Grammar

JAVASCRIPT = Grammar(tree_sitter_javascript.language)
TYPESCRIPT = Grammar(tree_sitter_typescript.language_typescript)
TSX = Grammar(tree_sitter_typescript.language_tsx)

GRAMMARS = {
    **dict.fromkeys((".js", ".cjs", ".mjs", ".jsx"), JAVASCRIPT),
    **dict.fromkeys((".ts", ".cts", ".mts"), TYPESCRIPT),
    ".tsx": TSX,
}
