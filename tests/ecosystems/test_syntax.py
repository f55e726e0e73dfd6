"""Source files are parsed, in every language that has a grammar."""

import pytest

from runner.ecosystems import parse_source, syntax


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
