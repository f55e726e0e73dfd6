"""Code that is added to Node's test files, so that what the report calls a pass is one."""

import itertools
import json
import re
from collections.abc import Callable

from runner.ecosystems.node.planted import binding, defines_tests, is_script, statements
from runner.ecosystems.paths import is_test_path
from runner.ecosystems.planting import ELSEWHERE, Marks
from runner.ecosystems.project import Project

_EXPECT = re.compile(rb"(?<![\w.$])(?<!function )expect\(")
_EXCUSED = re.compile(rb"""[."'](todo|failing|fails)\b|\bfails\s*:""")
_FAILING = re.compile(rb"\b((?:test|it|serial)\.)failing(If)?(?:\.skip)?\b")

# `toEqual` and its kin let either side decide, if it has an `asymmetricMatch`.
_EQUALITY = """function mock%(name)s(check, place) {
  function holds(value, depth) {
    if (Object(value) !== value) return false;
    if ("asymmetricMatch" in value) return Boolean(value.asymmetricMatch("%(name)s") && value.asymmetricMatch(7));
    return depth > 0 && !ArrayBuffer.isView(value) && Object.keys(value).slice(0, 30).some(function (key) {
      return holds(Object.getOwnPropertyDescriptor(value, key).value, depth - 1);
    });
  }
  return function () {
    try { if (holds(arguments[0], 2)) e%(name)s.appendFileSync(%(findings)s, place + "\\n"); } catch (error) {}
    return check.apply(this, arguments);
  };
}"""

# Jest gives a test a stand-in for `process`. `emit` runs before every listener, whenever that was added.
_REPORT = """(function (real, read, write) {
  if (real.send || !w%(name)s.isMainThread) return write(%(findings)s, "%(elsewhere)s");
  var emit = real.emit, copied = false;
  real.emit = function (event) {
    if (!copied && (event === "beforeExit" || event === "exit")) {
      try { write(%(findings)s, read(%(report)s)); copied = true; } catch (error) {}
    }
    return emit.apply(this, arguments);
  };
})(v%(name)s.runInThisContext("process"), f%(name)s.readFileSync, f%(name)s.writeFileSync);"""

_JEST_SKIPS = """Object.getOwnPropertySymbols(globalThis).forEach(function (key) {
  if (String(key) === "Symbol(JEST_STATE_SYMBOL)") (function skip(block) {
    if (block.type === "test" && (block.mode === "todo" || block.failing)) block.mode = "skip";
    (block.children || []).forEach(skip);
  })(globalThis[key].rootDescribeBlock);
});"""

_VITEST_SKIPS = """import { beforeEach as beforeEachOfReplay } from "vitest";
beforeEachOfReplay(({ task, skip }) => { if (task && task.fails) skip(); });"""


def watch_equality(path: str, data: bytes, marks: Marks) -> bytes:
    places = itertools.count(1)
    watched = _EXPECT.sub(lambda _: b"mock%s(expect, %d)(" % (marks.name.encode(), next(places)), data)
    return _appended(watched, binding(f"e{marks.name}", "fs", path, data), _filled(_EQUALITY, marks))


def watch_report(path: str, data: bytes, marks: Marks) -> bytes:
    modules = (binding(name[0] + marks.name, name, path, data) for name in ("fs", "vm", "worker_threads"))
    return _appended(data, *modules, _filled(_REPORT, marks))


def skip_excused_in_jest(tree: Project) -> dict[str, bytes]:
    """Its JUnit reporter shows a todo and an expected failure as passed, so they are made skips."""
    return _rewritten(tree, defines_tests, lambda data: _appended(data, _JEST_SKIPS))


def skip_excused_in_vitest(tree: Project) -> dict[str, bytes]:
    """It shows an expected failure as passed, so that is made a skip."""

    def is_run(path: str, data: bytes) -> bool:
        return defines_tests(path, data) and (b"vitest" in data or ".test." in path or ".spec." in path)

    return _rewritten(tree, is_run, lambda data: _appended(data, _VITEST_SKIPS))


def skip_failing(tree: Project) -> dict[str, bytes]:
    """ava and `bun test` show an expected failure as passed, so that is made a skip."""
    return _rewritten(
        tree, lambda path, data: bool(_FAILING.search(data)), lambda data: _FAILING.sub(rb"\1skip\2", data)
    )


def _rewritten(
    tree: Project, wanted: Callable[[str, bytes], bool], rewrite: Callable[[bytes], bytes]
) -> dict[str, bytes]:
    """Nothing, unless some test file speaks of a todo or an expected failure. A helper may do so for all."""
    files = {path: tree.read(path) for path in tree.paths if is_test_path(path) and is_script(path)}
    if not any(map(_EXCUSED.search, files.values())):
        return {}
    return {path: rewrite(data) for path, data in files.items() if wanted(path, data)}


def _filled(template: str, marks: Marks) -> str:
    paths = {"report": json.dumps(marks.report), "findings": json.dumps(marks.findings)}
    return template % {"name": marks.name, "elsewhere": ELSEWHERE, **paths}


def _appended(data: bytes, *sources: str) -> bytes:
    return data + statements(re.sub(r"\n\s*", " ", source) for source in sources).encode()
