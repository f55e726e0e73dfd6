"""Source files are parsed, in every language that has a grammar."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.ecosystems import parse_source, syntax
from runner.ecosystems.tokens import parsed_tokens


@pytest.mark.parametrize(
    ("path", "sound", "broken"),
    [
        ("a.py", "x = 1\ndef f(a):\n    return a\n", "x = 1\ndef f(a:\n    return a\n"),
        ("a.js", "let x;\nf(<b>é</b>);\n", "let x;\nf(1 +);\n"),
        ("a.ts", "let x;\nconst y = <number>x;\n", "let x;\nconst y: = 2;\n"),
        ("a.tsx", "let x: T;\nf(<b />);\n", "let x: T;\nf(1 +);\n"),
        ("a.go", "package a\nfunc f() {}\n", "package a\nfunc f( {}\n"),
        ("a.rs", "use a;\nfn f() {}\n", "use a;\nfn f( {}\n"),
    ],
)
def test_the_line_of_a_syntax_error_is_found(path, sound, broken):
    assert parse_source(path, sound.encode()).error_line() is None
    assert parse_source(path, b"\xef\xbb\xbf" + sound.replace("\n", "\r\n").encode()).error_line() is None
    assert parse_source(path, broken.encode()).error_line() == 2


@pytest.mark.parametrize("space", [" ", "\t", " \\\n"])
def test_indentation_that_would_crash_the_parser_is_not_parsed(space):
    text = "".join(f"{space * depth}if x:\n" for depth in range(700)) + space * 700 + "y = 'a'\n"
    assert parse_source("a.py", text.encode()) is None


def test_a_file_past_the_limits_is_not_parsed(monkeypatch):
    assert parse_source("a.txt", b"x") is None
    assert parse_source("a.js", b"x\0") is None
    assert parse_source("a.js", b"x;" * syntax.MAX_BYTES) is None
    monkeypatch.setattr(syntax, "MAX_SECONDS", -1)
    assert parse_source("a.js", b"x;") is None


@pytest.mark.parametrize(
    ("path", "text", "modules"),
    [
        (
            "a.py",
            '"""\nimport told\n"""\n# import off\nimport a.b as c, d\nif x: from .e import f\n',
            "a.b d .e",
        ),
        (
            "a.js",
            "// require('./off')\nf(\"import './told'\");\nrequire('./a');\nimport(/* x */ `./b`);\n",
            "./a ./b",
        ),
        ("a.ts", "/* import './off' */\nimport a = require('./a');\nexport * from './b';\n", "./a ./b"),
        ("a.go", 'package a\nimport (\n\t// "off"\n\tx "m/a"\n)\nvar v = []string{\n\t"m/told",\n}\n', "m/a"),
    ],
)
def test_an_import_in_a_comment_or_a_string_is_none(path, text, modules):
    assert [each.module for each in parse_source(path, text.encode()).imports()] == modules.split()


@pytest.mark.parametrize("suffix", ["py", "js", "ts", "tsx", "go", "rs"])
def test_offsets_count_characters_whatever_bytes_come_before(suffix):
    comment = b"#" if suffix == "py" else b"//"
    data = (
        b"\xef\xbb\xbf" + comment + " é 漢 🙂 ".encode() + b"\xff\xe2\x82\r\n" + 'x = f("ü", last)\n'.encode()
    )
    source = parse_source(f"a.{suffix}", data)
    tokens = parsed_tokens(source)
    assert [token.text for token in tokens] == ["x", "=", "f", "(", '"ü"', ",", "last", ")"]
    assert all(source.code[token.start : token.end] == token.text and token.line == 1 for token in tokens)


def test_what_surrounds_a_syntax_error_is_still_read():
    source = parse_source("a.js", b"import a from './a';\nlet x: ?T = (1;\nfunction later(b) {}\n")
    assert source.error_line() == 2
    assert ([each.module for each in source.imports()], source.definitions()[-1].name) == (["./a"], "later")


@pytest.mark.parametrize("suffix", ["py", "ts", "go", "rs"])
def test_nesting_deeper_than_pythons_stack_is_read(suffix):
    depth = 5000
    source = parse_source(f"a.{suffix}", b"x = " + b"f(" * depth + b"1" + b")" * depth + b";\n")
    assert sum(token.text == "f" for token in parsed_tokens(source)) == depth
    assert source.calls()[0].callee == "f"


def test_threads_parse_and_query_at_once():
    def modules(number):
        text = "".join(f"const m{line} = require('./{number}');\n" for line in range(300))
        return [each.module for each in parse_source("a.ts", text.encode()).imports()]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(modules, range(12))) == [[f"./{number}"] * 300 for number in range(12)]
