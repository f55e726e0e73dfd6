"""`node --test`: the tests to plant."""

import re

from runner.ecosystems.base import TestRunner

_ES_MODULE = """
import {{ test as t{name} }} from "node:test";
import a{name} from "node:assert";
"""

_COMMON_JS = """
const t{name} = require("node:test").test, a{name} = require("node:assert");
"""

_ASSERTIONS = ("equal", "strictEqual", "deepEqual", "deepStrictEqual", "strict.equal", "strict.deepEqual")

_NODE_TESTS = "".join(
    f't{{name}}("{{name}} {call}", () => a{{name}}.{call}("{{left}}", "{{right}}"));\n'
    for call in _ASSERTIONS
)


def _planted(path: str, data: bytes) -> str:
    is_module = path.endswith((".mjs", ".mts")) or re.search(rb"^(import|export)\s", data, re.MULTILINE)
    return (_ES_MODULE if is_module else _COMMON_JS) + _NODE_TESTS


NODE_TEST = TestRunner(
    name="node",
    command=r"\bnode\b.* --test(?!\S)",
    can_host=lambda path, data: bool(re.search(r"\.[cm]?[jt]s$", path)) and b"node:test" in data,
    planted=_planted,
    planted_count=len(_ASSERTIONS),
)
