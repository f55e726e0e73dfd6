"""What a file does is read from its code, and not from its comments or strings."""

import pytest

from runner.ecosystems import TEST_RUNNERS, loaded_by_runner, roles_of, runs_doctests
from runner.ecosystems.imports import Imports
from runner.ecosystems.node.managers import manager_named
from runner.ecosystems.node.watches import watch_equality
from runner.ecosystems.node.workspaces import packages_of
from runner.ecosystems.planting import Marks
from runner.ecosystems.project import Project
from runner.ecosystems.python.planted import before_main


def project(files):
    return Project(files, lambda path: files[path].encode())


@pytest.mark.parametrize(
    ("path", "text", "real", "unreal"),
    [
        ("a.js", "// import old from './old'\nimport {\n  a,\n} from './new';\n", "new.js", "old.js"),
        ("a.ts", "const help = `require('./old')`;\nexport * from './new.js';\n", "new.ts", "old.ts"),
        ("a.py", '"""Use it so:\n\n    import old\n"""\nx = 1; import new\n', "new.py", "old.py"),
        ("a.go", 'package a\nimport "m/new"\n/*\n"m/old"\n*/\n', "new/b.go", "old/b.go"),
        ("src/lib.rs", "// mod old;\ncfg_if! { if #[cfg(unix)] { mod new; } }\n", "src/new.rs", "src/old.rs"),
    ],
)
def test_only_code_imports(path, text, real, unreal):
    files = {path: text, real: "", unreal: "", "go.mod": "module m\n"}
    assert Imports(project(files)).of(path) == {real}


@pytest.mark.parametrize(
    ("runner", "path", "test", "quoted"),
    [
        ("pytest", "testing.py", "def test_a():\n    assert 1\n", '"""\n{}"""\n'),
        ("mocha", "test/a.ts", "it('adds', () => {});\n", "const sample = `\n{}`;\n"),
        ("go", "a_test.go", "func TestA(t *testing.T) {}\n", "var sample = `\n{}`\n"),
        ("cargo", "tests/a.rs", "#[test]\nfn a() {}\n", 'const SAMPLE: &str = "\n{}";\n'),
    ],
)
def test_a_test_inside_a_string_is_none(runner, path, test, quoted):
    for text, is_test in ((test, True), (quoted.format(test), False)):
        assert roles_of(path).defines_tests(path, text) == is_test
        assert TEST_RUNNERS[runner].holds_tests(path, text.encode()) == is_test


def test_a_rust_test_that_a_macro_writes_is_one():
    text = b"macro_rules! cases { ($($n:ident),*) => { $( #[test] fn $n() {} )* } }\n"
    assert TEST_RUNNERS["cargo"].holds_tests("tests/a.rs", text)


def test_a_variable_whose_name_starts_like_a_test_function_defines_no_test():
    assert not TEST_RUNNERS["mocha"].holds_tests("test/util.js", b"items.push('a'); testCases.map(f);\n")


def test_the_equality_watch_leaves_strings_alone_and_keeps_the_numbers_of_its_places():
    text = b'// expect(a)\nexpect(said).toBe("call expect(x) first");\nexpect(b).toBe(1);\n'
    watched = watch_equality("a.test.ts", text, Marks("n", "report", "findings"))
    assert watched.startswith(
        b'// expect(a)\nmockn(expect, 2)(said).toBe("call expect(x) first");\nmockn(expect, 4)(b).toBe(1);\n'
    )


def test_the_equality_watch_reaches_into_a_file_with_syntax_that_the_grammar_lacks():
    text = b"const a: ?Cart = (b: any);\nit('x', () => {\n  expect(a).toEqual(1);\n});\n"
    assert b"mockn(expect, 1)(a)" in watch_equality("a.test.js", text, Marks("n", "report", "findings"))


def test_tests_are_planted_before_a_final_main_block_and_not_inside_a_string():
    main = b'if __name__ == "__main__":\n    main("""\nleft\n""")\n# The end.\n'
    assert before_main(b"a = 1\n" + main) == len(b"a = 1\n")
    quoted = b"SCRIPT = '''\nif __name__ == \"__main__\":\n    main()'''\n"
    assert before_main(quoted) == len(quoted)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (
            "jest.config.js",
            "exports.x = {\n  // setupFiles: ['./old.js'],\n  setupFiles:\n    ['./new.js'],\n};",
        ),
        (
            "vitest.config.ts",
            "const setupFiles = [at(a[0]), './new.js'];\nexport default { old: './old.js' };",
        ),
        (".mocharc.jsonc", '// "require": "./old.js"\n{"require": ["./new.js",],}'),
        (".mocharc.yml", "# require: ./old.js\n'require':\n  # The hooks\n  - ./new.js\nspec: ./old.js\n"),
        (".taprc", "test-arg: [--require, ./new.js]\n"),
        ("bunfig.toml", '[test]\n# preload = "./old.js"\npreload = ["./new.js"]\n'),
        ("test/mocha.opts", "--require ./new.js\n"),
    ],
)
def test_a_runner_loads_what_its_settings_name_in_any_of_their_formats(path, text):
    assert set(loaded_by_runner(project({path: text, "new.js": "", "old.js": ""}), [])) == {path, "new.js"}


def test_pytest_loads_the_plugins_that_code_lists():
    listing = 'pytest_plugins = [\n    # "old" [gone]\n    "new",\n]\n'
    files = {"conftest.py": listing, "new.py": "", "old.py": ""}
    assert set(loaded_by_runner(project(files), [])) == {"conftest.py", "new.py"}


def test_doctests_run_only_if_code_collects_them():
    for text, collects in (("doctest.DocTestSuite(shop)\n", True), ("# DocTestSuite(shop)\n", False)):
        assert runs_doctests(project({"test_a.py": text}), [], ["test_a.py"]) == collects


@pytest.mark.parametrize(
    ("text", "members"),
    [
        ("'packages':\n  - libs/*\n", ["libs/a", "libs/b c"]),
        ('\ufeff---\r\n{"packages": ["libs/*", "!libs/a"]}\r\n', ["libs/b c"]),
        ("mine: &mine\n  - libs/b c # Not libs/a\npackages: *mine\n", ["libs/b c"]),
        ("packages: [libs/*", []),
        pytest.param("packages: " + "[" * 2000, [], id="deep"),
    ],
)
def test_pnpms_workspace_file_is_read_as_yaml(text, members):
    files = {"pnpm-workspace.yaml": text, "libs/a/package.json": "{}", "libs/b c/package.json": "{}"}
    assert [each.folder for each in packages_of(project(files))] == ["", *members]


@pytest.mark.parametrize(
    ("name", "path", "text", "version"),
    [
        ("pnpm", "pnpm-lock.yaml", "# lockfileVersion: 9\n'lockfileVersion': 5.4\n", "7"),
        ("pnpm", "pnpm-lock.yaml", "dependencies:\n  a: 1.0.0\nlockfileVersion: 5.1\n", "6"),
        ("yarn", "yarn.lock", "# Made by Yarn\n\n__metadata:\n  # Note\n  version: 6\n", "3"),
        (
            "yarn",
            "yarn.lock",
            '# yarn lockfile v1\n\na@^1:\n  version "1.0.0"\n  dependencies:\n    b "1"\n',
            "1",
        ),
    ],
)
def test_a_lock_files_format_is_read_as_yaml(name, path, text, version):
    assert manager_named(name, project({path: text})).version == version
