"""The tests that must fail, for each of Node's test runners.

Each statement is one line under `@ts-ignore`, so that it is valid JavaScript and TypeScript alike.
"""

import re
from collections.abc import Collection, Iterable

from runner.ecosystems.node.outline import ScriptOutline, outline_of

_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_NOT_RUN = re.compile(r"\.d\.[cm]?ts$|fixture|(^|/)(node_modules|__mocks__)/")
_UNEQUAL, _SAME, _NOTHING = '"{left}", "{right}"', '"{left}", "{left}"', "function () {{}}"
_BASIC = ("equal", "strictEqual", "deepEqual", "deepStrictEqual", "strict.equal", "strict.deepEqual")

_FALSE_CLAIMS = {
    **dict.fromkeys(("equal", "equals", "strictEqual", "is", "same", "strictSame", "looseEqual"), _UNEQUAL),
    **dict.fromkeys(("deepEqual", "deepEquals", "deepStrictEqual", "deepLooseEqual", "include"), _UNEQUAL),
    **dict.fromkeys(("notEqual", "notStrictEqual", "not", "notSame", "notDeepEqual"), _SAME),
    **dict.fromkeys(("ok", "true", "truthy", "assert", "isTrue", "isOk"), "false"),
    **dict.fromkeys(("notOk", "false", "falsy", "isFalse", "isNull", "isUndefined"), "true"),
    **dict.fromkeys(("match", "regex"), '"{left}", /{right}/'),
    "throws": _NOTHING,
}
"""By the name of an assertion of `assert` or of a test's `t`, arguments for which it must fail."""

_JEST_COMPARISONS = ("toBe", "toEqual", "toStrictEqual", "toContain", "toMatch")
_CHAI_COMPARISONS = ("to.equal", "to.be.equal", "to.eql", "to.deep.equal", "to.include", "to.contain")
_PROPERTIES = ("toBeTruthy()", "toBeNull()", "toBeUndefined()", "to.be.true", "to.be.false", "to.be.ok")
_FALSE_EXPECTATIONS = {
    **{each: f'expect("{{left}}").{each}("{{right}}")' for each in _JEST_COMPARISONS + _CHAI_COMPARISONS},
    **{each: f'expect("").{each}' for each in _PROPERTIES},
    **{matcher: f'"{{left}}".{matcher}("{{right}}")' for matcher in ("should.equal", "should.eql")},
    **{matcher: f"expect({_NOTHING}).{matcher}()" for matcher in ("toThrow", "to.throw")},
    "toBeFalsy": "expect(1).toBeFalsy()",
    "toBeCloseTo": "expect(1).toBeCloseTo(2)",
    "toHaveLength": "expect([]).toHaveLength(1)",
    "toMatchObject": "expect({{ a: 1 }}).toMatchObject({{ a: 2 }})",
}


def is_script(path: str) -> bool:
    return bool(_SCRIPT.search(path)) and not _NOT_RUN.search(path)


def defines_tests(path: str, data: bytes) -> bool:
    return is_script(path) and _outline(path, data).calls_definer


def uses(module: str, path: str, data: bytes) -> bool:
    return is_script(path) and module.encode() in data and module in _outline(path, data).imports


def statements(lines: Iterable[str]) -> str:
    """Source to append to a file, whatever its last line is."""
    return "\n;" + "".join(f"\n// @ts-ignore\n{line}" for line in lines) + "\n"


def binding(name: str, module: str, path: str, data: bytes) -> str:
    """A statement that gives a module's main export a name, as this file would import it."""
    is_module = path.endswith((".mjs", ".mts")) or _outline(path, data).is_es_module
    if is_module and not path.endswith(".cjs"):
        return f'import * as m{name} from "{module}"; var {name} = m{name}.default || m{name};'
    return f'var {name} = require("{module}");'


def for_node_test(path: str, data: bytes) -> str:
    tests = [f't{{name}}.test("{{name}} {n}", () => {{{{ {claim} }}}});' for n, claim in _claims(path, data)]
    return statements([binding("t{name}", "node:test", path, data), _assert_module(path, data), *tests])


def for_globals(path: str, data: bytes) -> str:
    """The planted source for mocha and jest. It has a suite, since mocha runs a test with none first."""
    suite, test = (
        '(typeof describe === "function" ? describe : suite)',
        '(typeof it === "function" ? it : test)',
    )
    tests = " ".join(
        f'{test}("{{name}} {n}", function () {{{{ {claim} }}}});' for n, claim in _claims(path, data)
    )
    return statements([_assert_module(path, data), f'{suite}("{{name}}", function () {{{{ {tests} }}}});'])


def for_imported(module: str, path: str, data: bytes) -> str:
    """The planted source for vitest and `bun test`, which let any file import."""
    tests = [f't{{name}}("{{name}} {n}", () => {{{{ {claim} }}}});' for n, claim in _claims(path, data)]
    imports = f'import {{{{ test as t{{name}} }}}} from "{module}";'
    return statements([imports, _assert_module(path, data), *tests])


def for_own_assertions(module: str, path: str, data: bytes) -> str:
    """The planted source for tape, tap and ava, whose tests are handed their assertions."""
    used = {"is" if module == "ava" else "equal", *_used(("t", "st", "assert", "test", "tap"), path, data)}
    define, end = ("t{name}", "") if module == "ava" else ("t{name}.test", " t.end();")
    tests = [
        f'{define}("{{name}} {call}", function (t) {{{{ t.{call}({_FALSE_CLAIMS[call]});{end} }}}});'
        for call in sorted(used)
    ]
    return statements([binding("t{name}", module, path, data), *tests])


def _assert_module(path: str, data: bytes) -> str:
    return binding("a{name}", "assert", path, data)


def _claims(path: str, data: bytes) -> Iterable[tuple[int, str]]:
    """False claims, numbered: through Node's `assert`, and through each assertion that the file itself uses."""
    claims = [f"a{{name}}.{call}({_UNEQUAL})" for call in _BASIC]
    claims += [f"assert.{call}({_FALSE_CLAIMS[call]})" for call in _used(("assert",), path, data)]
    claims += [claim for matcher, claim in _FALSE_EXPECTATIONS.items() if f".{matcher}".encode() in data]
    return enumerate(claims, 1)


def _used(owners: Collection[str], path: str, data: bytes) -> list[str]:
    """The known assertions that a file calls as methods of one of these names."""
    callees = (callee.split(".") for callee in _outline(path, data).callees)
    return sorted(
        {parts[-1] for parts in callees if parts[1:] and parts[-2] in owners} & _FALSE_CLAIMS.keys()
    )


def _outline(path: str, data: bytes) -> ScriptOutline:
    return outline_of(path, data.decode(errors="replace"))
