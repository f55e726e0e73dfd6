"""A file that a patch changes must still parse or compile, though no test loads it."""

import pytest

from runner.ecosystems.evident_errors import evident_error
from runner.scoring.data_syntax import data_error
from support.harness import TINY_BASE, TINY_CHANGE, statuses
from support.needs import need
from support.tasks import SHELL, frozen, judged

RIGHT = {"answer.txt": "42\n"}
PAGE = "export function Page({ title }: { title: string }) {\n  return <main><h1>{title}</h1></main>;\n}\n"
MIXED = {
    "mill/stone.py": "def grind(corn):\n    return corn\n",
    "mill/legacy.py": "print 'old'\n",
    "mill/newer.py": "x = 1\n",
    "mill/words.json": '{"flour": "farine"}\n',
    "mill/templates/app.py": "x = 1\n",
    "mill/templates/engine.py": "START = '{%'\n",
    "bin/mill": "#!/usr/bin/env python3\nprint(1)\n",
    "bin/sweep.sh": "echo dust\n",
    "plain/package.json": "{}",
    "plain/sieve.js": "exports.holes = 3\n",
    "web/package.json": '{"devDependencies": {"webpack": "5"}}',
    "web/card.js": "export const Card = () => null\n",
    "web/page.tsx": PAGE,
}


def complaint(task, files):
    """The reason for which a right fix beside these files is rejected, or None."""
    result = judged(task, RIGHT | files, claim=b'{"visible": "pass"}')
    assert result.outcome != "stopped", result.stop
    assert [name for name, status in statuses(result).items() if status == "fail"] in ([], ["hidden"])
    return result.gates["hidden"].reason if result.outcome == "rejected" else None


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    change = TINY_CHANGE | {"mill/newer.py": "x = (\n"}
    options = SHELL | {"test": "python -V >&2; sh run.sh", "tools": [need("node")]}
    return frozen(tmp_path_factory.mktemp("parsing"), TINY_BASE | MIXED, change, **options)


@pytest.mark.parametrize(
    ("path", "text", "said"),
    [
        ("mill/stone.py", "def grind(corn):\n    pass\nreturn corn\n", "'return' outside function"),
        ("mill/parts/wheel.py", "def turn():\npass\n", "IndentationError"),
        ("mill/templates/engine.py", "START = '{%'\nEND = \n", "line 2"),
        ("bin/mill", "#!/usr/bin/env python3\nprint(1\n", "SyntaxError"),
        ("bin/sweep.sh", "if true; then echo dust\n", "syntax error"),
        ("mill/words.json", '{"flour": "farine",}\n', "line 1"),
        ("plain/sieve.js", "exports.holes = () => { await 3 }\n", "line 1: await is only valid"),
        ("web/card.js", "export const Card = () => <p>{null</p>\n", "Unexpected token"),
        ("web/page.tsx", PAGE.replace("</h1>", ""), "tree-sitter finds a syntax error"),
    ],
)
def test_a_file_that_no_longer_parses_fails_hidden_in_the_parsers_words(task, path, text, said):
    reason = complaint(task, {path: text})
    assert path in reason and said in reason


def test_what_need_not_parse_or_may_be_newer_than_the_parser_is_accepted(task):
    files = {
        "mill/stone.py": "# coding: latin-1\nraise SystemExit('caf\xe9 \\d')\n".encode("latin-1"),
        "mill/legacy.py": "print 'older'\n",
        "mill/newer.py": "y = (\n",
        "mill/templates/app.py": "import {{ name }}\n",
        "mill/fixtures/bad.py": "def (\n",
        "try_this.py": "def (\n",
        "plain/sieve.js": "#!/usr/bin/env node\nimport a from 'a'\nawait a()\n",
        "web/card.js": "export const Card = () => <p>{null}</p>\n",
        "web/page.tsx": f"{PAGE}export type * from './kinds';\n",
    }
    assert complaint(task, files) is None


def test_a_new_file_must_parse_if_a_changed_one_names_it(task):
    assert "helper.py" in complaint(task, {"helper.py": "def (\n", "mill/stone.py": "import helper\n"})


@pytest.mark.slow
@pytest.mark.parametrize("package", ["typescript@5", "esbuild@0.25", "@babel/parser@7"])
def test_typescript_is_read_by_whichever_parser_the_project_has(tmp_path, package):
    need("npm")
    base = TINY_BASE | {"package.json": "{}", "app/page.tsx": PAGE, ".gitignore": "node_modules\n"}
    options = SHELL | {"setup": f"npm install --no-save --no-audit --no-fund {package}"}
    task = frozen(tmp_path, base, TINY_CHANGE, **options)
    assert complaint(task, {"app/page.tsx": f"{PAGE}export interface Box<in out T> {{ item: T }}\n"}) is None
    reason = complaint(task, {"app/page.tsx": PAGE.replace("title: string", "title: string number")})
    assert "app/page.tsx" in reason and "tree-sitter" not in reason


@pytest.mark.slow
def test_go_for_another_system_must_parse_and_compile(tmp_path):
    source = "package mill\n\nfunc Turn() int { return %s }\n"
    base = {"go.mod": "module mill\n\ngo 1.18\n", "mill.go": "package mill\n", "turn_plan9.go": source % "1"}
    options = SHELL | {"test": "go version >&2; sh run.sh", "tools": [need("go")]}
    task = frozen(tmp_path, TINY_BASE | base, TINY_CHANGE, **options)
    assert complaint(task, {"turn_plan9.go": source % "2"}) is None
    assert "turn_plan9.go:3:" in complaint(task, {"turn_plan9.go": source % "2 +"})
    assert "undefined: two" in complaint(task, {"turn_plan9.go": source % "two"})


@pytest.mark.slow
def test_rust_that_the_tests_do_not_build_must_parse_and_compile(tmp_path):
    need("cargo")
    base = {
        "Cargo.toml": '[package]\nname = "mill"\nversion = "1.0.0"\nedition = "2021"\n[features]\nwind = []\n',
        "src/lib.rs": '#[cfg(feature = "wind")]\npub mod sails;\n#[cfg(windows)]\nmod tower;\n',
        "src/sails.rs": "",
        "src/tower.rs": "",
        "examples/turn.rs": "fn main() {}\n",
    }
    task = frozen(tmp_path, TINY_BASE | base, TINY_CHANGE, **SHELL | {"test": "cargo -V >&2; sh run.sh"})
    sound = dict.fromkeys(list(base)[2:], "pub async fn at(a: u8) { let _ = &raw const a; }\nfn main() {}\n")
    assert complaint(task, sound) is None
    assert "unclosed delimiter" in complaint(task, {"src/tower.rs": "fn a() {\n"})
    assert "mismatched types" in complaint(task, {"examples/turn.rs": "fn main() { 1 }\n"})
    assert "mismatched types" in complaint(task, {"src/sails.rs": "pub fn a() { 1 }\n"})


@pytest.mark.parametrize(
    ("path", "text", "is_error"),
    [
        ("a.ts", "export const a = f(1;\n", True),
        ("a.ts", "export const = 1;\n", True),
        ("a.ts", "const a = 'open;\n", True),
        ("a.jsx", "<<<<<<< ours\na()\n=======\nb()\n>>>>>>> theirs\n", True),
        ("a.go", "package a\n\nfunc a() {\n", True),
        ("a.ts", "import defer * as a from 'a';\nconst smile = /[:)]/;\n", False),
        ("a.tsx", "interface A<in out T> {}\nconst f = <T extends A<1>>(a: T) => <p>a & b</p>;\n", False),
        ("a.go", "package a\n\nvar a = new(1 + 2)\n", False),
    ],
)
def test_without_a_tool_only_an_error_that_no_new_syntax_explains_counts(path, text, is_error):
    assert bool(evident_error(path, text.encode(), b"")) == is_error


@pytest.mark.parametrize(
    ("path", "text", "is_error"),
    [
        ("data/a.json", '\ufeff{"a": "//"}\r\n', False),
        ("data/a.json", '{"a": 1 // One.\n}', True),
        ("web/tsconfig.base.json", '{"a": ["/*", 1,], /* Two. */}', False),
        (".vscode/extensions.json", '{"a": [1}', True),
        ("a.toml", "a = 1\na = 2\n", True),
        ("a.toml", "a = {\n  b = 1,\n}\n", False),
        ("a.yml", "a: 1\n b: 2\n", True),
        ("a.yaml", "a: !Ref b\n---\nc: {d: http://e?f}\n", False),
    ],
)
def test_data_is_read_as_leniently_as_any_program_might(path, text, is_error):
    assert bool(data_error(path, text.encode())) == is_error
