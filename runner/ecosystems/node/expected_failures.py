"""Makes a skip of each expected failure, under the runners whose reports show one as passed.

A patch's own source can decide which tests are expected to fail, so no search of the test files would find them all.
Each file gets code that acts while the tests are defined. It moves no line.
"""

import re
from collections.abc import Callable

from tree_sitter import Node

from runner.ecosystems.node.grammar import parse_script
from runner.ecosystems.node.planted import is_script, statements
from runner.ecosystems.paths import is_named_test, is_test_path, lies_in
from runner.ecosystems.project import Project
from runner.ecosystems.syntax import Source

_SAMPLE_FOLDERS = ("samples", "testdata", "templates", "__snapshots__")
_MAY_DEFINE_TESTS = re.compile(rb"(?<![\w.$/-])(describe|suite|test|it)\s*[(.\[`)]")
_EXCUSED = re.compile(rb"""[."'](todo|failing|fails)\b|\bfails\s*:""")

# Neither does anything under another runner. jest's JUnit reporter shows a todo as passed too.
_JEST = """Object.getOwnPropertySymbols(globalThis).forEach(function (key) {
  if (String(key) === "Symbol(JEST_STATE_SYMBOL)") (function skip(block) {
    if (block.type === "test" && (block.mode === "todo" || block.failing)) block.mode = "skip";
    (block.children || []).forEach(skip);
  })(globalThis[key].rootDescribeBlock);
});"""
# `fails` is cleared at once, since another hook that throws would keep ours from running.
_VITEST = """globalThis.__vitest_index__.beforeAll(function () {
  (function mark(task) {
    if (task.fails) { task.fails = false; task.skippedByReplay = true; }
    (task.tasks || []).forEach(mark);
  })(globalThis.__vitest_worker__.current || arguments[0]);
});
globalThis.__vitest_index__.beforeEach(function ({ task, skip }) {
  if (task && (task.fails || task.skippedByReplay)) { task.fails = false; skip(); }
});"""

_CALL = "skipFailingOfReplay"
_REDIRECT = """function skipFailingOfReplay(exported) {
  var test = exported.default || exported;
  [exported, test, test.serial, test.concurrent].forEach(function (chain) {
    try {
      var skip = chain.skip, skipIf = chain.skipIf;
      Object.defineProperty(chain, "failing", { value: skip, configurable: true });
      Object.defineProperty(chain, "failingIf", { value: skipIf, configurable: true });
      skip.skip = skip.only = skip;
    } catch (error) {}
  });
}"""
_FAILING = """((member_expression object: (_) @chain property: (property_identifier) @name)
  (#match? @name "^failing(If)?$") (#match? @chain "^(test|it)[.](only|serial|concurrent)$"))"""
_AVA_IMPORT = """(program (import_statement (import_clause) source: (string (string_fragment) @name)) @import
  (#eq? @name "ava"))"""
_AVA_REQUIRE = """((call_expression function: (identifier) @call
  arguments: (arguments (string (string_fragment) @name)))
  (#eq? @call "require") (#eq? @name "ava"))"""


def skip_in_jest_and_vitest(tree: Project) -> dict[str, bytes]:
    """Each test file, with code at its end that goes through the tests which it has defined."""
    code = _one_line_each(*(f"try {{ {each} }} catch (errorOfReplay) {{}}" for each in (_JEST, _VITEST)))
    return {path: data + code for path, data in _test_files(tree).items()}


def skip_in_ava(tree: Project) -> dict[str, bytes]:
    """Each test file or helper that loads ava, with `test.failing` made to mean `test.skip`."""

    def opening(source: Source) -> str:
        imports = (source.text(found["import"]) for found in source.matches(_AVA_IMPORT))
        if any(not text.startswith("import type") for text in imports):
            return f'import * as avaOfReplay from "ava";{_CALL}(avaOfReplay);'
        return f'{_CALL}(require("ava"));' if source.matches(_AVA_REQUIRE) else ""

    files = {path: tree.read(path) for path in tree.paths if is_test_path(path) and is_script(path)}
    return _redirected({path: data for path, data in files.items() if b"ava" in data}, opening)


def skip_in_bun(tree: Project) -> dict[str, bytes]:
    """Each test file, with `test.failing` made to mean `test.skip`."""
    return _redirected(_test_files(tree), lambda source: f'{_CALL}(require("bun:test").test);')


def _test_files(tree: Project) -> dict[str, bytes]:
    """Those that are named as tests. Others may be data, so they count only with a sign that they are needed."""
    paths = [path for path in tree.paths if is_test_path(path) and is_script(path)]
    files = {path: tree.read(path) for path in paths if not lies_in(path, _SAMPLE_FOLDERS)}
    named = {path for path in files if is_named_test(path)}
    all_count = not named or any(map(_EXCUSED.search, files.values()))
    return {
        path: data
        for path, data in files.items()
        if path in named or ((all_count or lies_in(path, ["__tests__"])) and _MAY_DEFINE_TESTS.search(data))
    }


def _redirected(files: dict[str, bytes], opening: Callable[[Source], str]) -> dict[str, bytes]:
    rewritten = {}
    for path, data in files.items():
        source = parse_script(path, data)
        if not (source and (call := opening(source))):
            continue
        start = next((node.start_byte for node in source.root.named_children if _is_code(node)), 0)
        # bun makes each longer chain anew, so there `failing` is replaced in the text.
        edits = [(found["name"].start_byte, len("failing"), b"skip") for found in source.matches(_FAILING)]
        text = bytearray(data)
        for at, length, new in sorted([(start, 0, call.encode()), *edits], reverse=True):
            text[at : at + length] = new
        rewritten[path] = bytes(text) + _one_line_each(_REDIRECT)
    return rewritten


def _is_code(node: Node) -> bool:
    """False for what must stay first in a file: a comment, `#!` or `"use strict"`."""
    is_directive = node.type == "expression_statement" and node.children[0].type == "string"
    return node.type not in ("comment", "hash_bang_line") and not is_directive


def _one_line_each(*sources: str) -> bytes:
    return statements(re.sub(r"\n\s*", " ", source) for source in sources).encode()
