"""The tests that must fail under pytest and unittest, and the code that watches their files from within.

What is planted must run on Python 3.6, where a decorator can only be a dotted name or a call of one.
"""

import ast
import re
from collections.abc import Iterator

from runner.ecosystems.planting import ELSEWHERE, Marks
from runner.ecosystems.python.grammar import GRAMMAR
from runner.ecosystems.python.syntax import offsets, parsed

_UNEQUAL = '"{left}", "{right}"'
_FALSE_CLAIMS = {
    **dict.fromkeys(("assertEqual", "assertIs", "assertIn", "assertRegex", "assertCountEqual"), _UNEQUAL),
    **dict.fromkeys(("assertNotEqual", "assertIsNot", "assertNotIn"), '"{left}", "{left}"'),
    **dict.fromkeys(("assertAlmostEqual", "assertGreater", "assertGreaterEqual"), "1, 2"),
    **dict.fromkeys(("assertFalse", "assertIsNone"), "True"),
    **dict.fromkeys(("assertTrue", "assertIsNotNone"), "None"),
    "assertListEqual": "[1], [2]",
    "assertDictEqual": "dict(a=1), dict(a=2)",
    "assertIsInstance": "1, str",
    "assertRaises": "ValueError, int",
}
_PYTEST_CLAIMS = {
    "approx": 'assert 1 == __import__("pytest").approx(2)',
    "raises": 'with __import__("pytest").raises(ValueError): pass',
}
_MAIN = r"""((module (if_statement condition: (_) @condition) @block)
  (#match? @condition "^__name__\\s*==\\s*.__main__.$"))"""

# These two keep the planted failures out of the exit status, which then shows whether anything else went wrong.
_UNITTEST_CLASS = """

class Test{name}(__import__("unittest").TestCase):
    def run(self, result=None):
        failures = result.__dict__.get("failures", []) if result else []
        earlier = failures[:]
        try:
            return __import__("unittest").TestCase.run(self, result)
        finally:
            failures[:] = earlier

"""
_UNCOUNTED_IN_PYTEST = """

def _count_{name}(request):
    request.session.testsfailed -= "{name}" in request.node.nodeid


_count_{name} = __import__("pytest").fixture(autouse=True)(_count_{name})
"""

# Only an `__eq__` that is written in Python is asked, and only a plain answer counts: an array's or a query's is not.
_EQUALITY = """

def _%(name)s(place, value, depth=2, kinds=(dict, list, tuple), code=type(lambda: 0), builtins=__import__("builtins")):
    if builtins.type(value) in kinds:
        if depth:
            for item in kinds[1](value.values() if builtins.type(value) is kinds[0] else value[:30])[:30]:
                _%(name)s(place, item, depth - 1)
    elif builtins.isinstance(builtins.getattr(builtins.type(value), "__eq__", None), code):
        try:
            answers = [value == other for other in ("%(name)s", builtins.object())]
        except builtins.Exception:
            return value
        if builtins.all(builtins.isinstance(answer, builtins.int) and answer for answer in answers):
            with builtins.open(%(findings)r, "a") as file:
                file.write("%%d\\n" %% place)
    return value
"""

_COPY = """

def _copy_%(name)s(worker=False, open=__import__("io").open):
    with open(%(findings)r, "wb") as copy:
        if worker:
            copy.write(b"%(elsewhere)s")
        else:
            with open(%(report)r, "rb") as report:
                copy.write(report.read())
"""

_COPY_IN_PYTEST = """

def _watch_%(name)s(request):
    request.config.add_cleanup(lambda: _copy_%(name)s(hasattr(request.config, "workerinput")))


_watch_%(name)s = __import__("pytest").fixture(autouse=True, scope="module")(_watch_%(name)s)
"""

_COPY_IN_UNITTEST = """

__import__("replay_hooks").after_writing.append(_copy_%(name)s)
"""


def for_unittest(path: str, data: bytes) -> str:
    """A false claim through each assertion that the file uses."""
    used = [call for call in _FALSE_CLAIMS if call == "assertEqual" or f".{call}(".encode() in data]
    tests = (
        f"    def test_{n}(self):\n        self.{call}({_FALSE_CLAIMS[call]})\n"
        for n, call in enumerate(used)
    )
    return _UNITTEST_CLASS + "\n".join(tests) + "\n\n"


def for_pytest(path: str, data: bytes) -> str:
    claims = [
        'assert "{left}" == "{right}"',
        *(text for call, text in _PYTEST_CLAIMS.items() if call.encode() in data),
    ]
    functions = (f"\n\ndef test_{{name}}_{number}():\n    {claim}\n" for number, claim in enumerate(claims))
    return _UNCOUNTED_IN_PYTEST + "".join(functions) + for_unittest(path, data)


def before_main(data: bytes) -> int:
    """Where to plant: a file that is run as a script ends in its call of `unittest.main`."""
    if b"__main__" not in data or (source := GRAMMAR.parse(data)) is None:
        return len(data)
    statements = [node for node in source.root.named_children if node.type != "comment"]
    blocks = (match["block"] for match in source.matches(_MAIN))
    return next((block.start_byte for block in blocks if block == statements[-1]), len(data))


def watch_equality(path: str, data: bytes, marks: Marks) -> bytes:
    """Pass each value that an assertion compares through a function that tries it against two strangers."""
    if (module := parsed(data)) is None:
        return data
    offset, insertions = offsets(data), []
    for place, node in enumerate(dict.fromkeys(_compared(module)), 1):
        start, end = offset(node)
        insertions += [
            (start, -end, b"_%s(%d, (" % (marks.name.encode(), place)),
            (end, -len(data) - 1, b"))"),
        ]
    parts, done = [], 0
    for at, _, text in sorted(insertions):
        parts += [data[done:at], text]
        done = at
    return _with(b"".join(parts) + data[done:], _EQUALITY, marks)


def watch_report_in_pytest(path: str, data: bytes, marks: Marks) -> bytes:
    return _with(data, _COPY + _COPY_IN_PYTEST, marks)


def watch_report_in_unittest(path: str, data: bytes, marks: Marks) -> bytes:
    return _with(data, _COPY + _COPY_IN_UNITTEST, marks)


def _compared(module: ast.Module) -> Iterator[ast.expr]:
    """The operands of the assertions in functions. Those at the top level run before the watch is defined."""
    functions = (
        node for node in ast.walk(module) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    )
    for node in (node for function in functions for node in ast.walk(function)):
        operands: list[ast.expr] = []
        if isinstance(node, ast.Assert):
            operands = [each for test in _comparisons(node.test) for each in (test.left, *test.comparators)]
        elif isinstance(node, ast.Call):
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            operands = node.args[:2] if re.fullmatch(r"assert\w*(Equals?|In|_equal)|eq_", name) else []
        plain = ast.Constant | ast.JoinedStr | ast.Starred | ast.GeneratorExp
        yield from (operand for operand in operands if not isinstance(operand, plain))


def _comparisons(node: ast.AST) -> Iterator[ast.Compare]:
    if isinstance(node, ast.Compare) and any(isinstance(op, ast.Eq | ast.In) for op in node.ops):
        yield node
    elif not isinstance(node, ast.JoinedStr):  # Its parts have no true positions before Python 3.12.
        for child in ast.iter_child_nodes(node):
            yield from _comparisons(child)


def _with(data: bytes, template: str, marks: Marks) -> bytes:
    source, at = template % {**marks._asdict(), "elsewhere": ELSEWHERE}, before_main(data)
    return data[:at] + source.encode("ascii", "backslashreplace") + b"\n\n" + data[at:]
