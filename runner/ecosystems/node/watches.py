"""Code that is added to Node's test files, so that what the report calls a pass is one."""

import itertools
import json
import re

from runner.ecosystems.node.grammar import parse_script
from runner.ecosystems.node.planted import binding, statements
from runner.ecosystems.planting import ELSEWHERE, Marks

_EXPECT = re.compile(rb"(?<![\w.$])(?<!function )expect\(")
"""The places are numbered by this pattern, in code or not, because stored tasks hold their numbers."""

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


def watch_equality(path: str, data: bytes, marks: Marks) -> bytes:
    places, calls = itertools.count(1), _calls_of_expect(path, data)

    def watch(match: re.Match[bytes]) -> bytes:
        place = next(places)
        if calls is not None and match.start() not in calls:
            return match[0]
        return b"mock%s(expect, %d)(" % (marks.name.encode(), place)

    watched = _EXPECT.sub(watch, data)
    return _appended(watched, binding(f"e{marks.name}", "fs", path, data), _filled(_EQUALITY, marks))


def _calls_of_expect(path: str, data: bytes) -> set[int] | None:
    """The bytes at which the name `expect` stands in code, or None if the file cannot be parsed.

    The name counts whatever surrounds it, so a call is watched even where the grammar finds an error.
    """
    if (source := parse_script(path, data)) is None:
        return None
    return {
        match["name"].start_byte for match in source.matches('((identifier) @name (#eq? @name "expect"))')
    }


def watch_report(path: str, data: bytes, marks: Marks) -> bytes:
    modules = (binding(name[0] + marks.name, name, path, data) for name in ("fs", "vm", "worker_threads"))
    return _appended(data, *modules, _filled(_REPORT, marks))


def _filled(template: str, marks: Marks) -> str:
    paths = {"report": json.dumps(marks.report), "findings": json.dumps(marks.findings)}
    return template % {"name": marks.name, "elsewhere": ELSEWHERE, **paths}


def _appended(data: bytes, *sources: str) -> bytes:
    return data + statements(re.sub(r"\n\s*", " ", source) for source in sources).encode()
