"""What tools leave in a tree is no part of the patch, and what only looks like it is."""

import pytest

from runner.git.plumbing import FILE, Blob
from runner.scoring.scope import compile_patterns
from runner.workspaces.leftovers import Leftovers
from support.harness import TINY_BASE, TINY_CHANGE, TINY_FIX, attempt, statuses
from support.tasks import SHELL, frozen, judged

PROJECT = TINY_BASE | {
    "pyproject.toml": "[project]\nname = 'mill'\n",
    "mill/__init__.py": "",
    "old.egg-info/SOURCES.txt": "mill/__init__.py\n",
    "bin/mill": "#!/bin/sh\n",
    "web/package.json": '{"main": "./lib/index.js", "scripts": {"build": "tsup"}}',
    "web/tsconfig.json": '{\n  // "outDir": "src/new",\n  "compilerOptions": {"outDir": "./compiled"}}',
    "web/src/sieve.ts": "",
    "plain/package.json": '{"main": "./lib/index.js"}',
    "go/go.mod": "module mill\n",
    "go/main.go": "package main\n\nfunc main() {}\n",
    "crate/Cargo.toml": '[package]\nname = "mill"\nversion = "0.1.0"\n',
    "crate/src/lib.rs": "",
}
TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"
VENV = "python3 -m venv --without-pip"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return frozen(tmp_path_factory.mktemp("leftovers"), PROJECT, TINY_CHANGE, **SHELL)


def left_out(task, files, reference=()):
    changes = {
        path: None if text is None else Blob(FILE, text.encode("latin-1")) for path, text in files.items()
    }
    leftovers = Leftovers(task.base(), compile_patterns(["tests/"]).match_file, lambda: reference)
    found = leftovers.in_patch(changes)
    return leftovers.summary(found, changes.keys() - found)


def empty(*paths):
    return dict.fromkeys(paths, "")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            empty("src/mill.egg-info/PKG-INFO", "src/mill.egg-info/top_level.txt", "src/a.py"),
            ["src/mill.egg-info/"],
        ),
        ({"old.egg-info/SOURCES.txt": "more\n"}, ["old.egg-info/SOURCES.txt"]),
        (empty("build/lib/mill/__init__.py", "build/temp.linux-x86_64/a.c"), ["build/"]),
        (
            {"dist/mill-1.0-py3-none-any.whl": "PK\3\4", "dist/notes.md": ""},
            ["dist/mill-1.0-py3-none-any.whl"],
        ),
        (
            empty("deps/a-1.dist-info/INSTALLER", "deps/a.py") | {"deps/a-1.dist-info/RECORD": "a.py,,\n"},
            ["deps/"],
        ),
        (empty("sci/conda-meta/history", "sci/bin/python"), ["sci/"]),
        (
            empty(".tox/py311/log/1.log", "uv.lock", "mill/__pycache__/a.pyc"),
            [".tox/", "mill/__pycache__/", "uv.lock"],
        ),
        ({"any/CACHEDIR.TAG": TAG, "any/doc/index.html": ""}, ["any/"]),
        ({"report/.gitignore": "# Created by coverage.py\n*\n", "report/index.html": ""}, ["report/"]),
        (
            empty("web/lib/index.js", "web/compiled/sieve.js", "web/src/new/a.js"),
            ["web/compiled/", "web/lib/"],
        ),
        (
            empty("web/src/b.ts", "web/src/b.d.ts") | {"web/src/sieve.js": 'define(exports, "__esModule")'},
            ["web/src/b.d.ts", "web/src/sieve.js"],
        ),
        (empty("web/coverage/lcov.info", "web/coverage/base.css"), ["web/coverage/"]),
        (empty("web/node_modules/a/package.json", "web/yarn.lock"), ["web/node_modules/", "web/yarn.lock"]),
        ({"go/vendor/modules.txt": "# a v1\n", "go/vendor/a/go.mod": ""}, ["go/vendor/"]),
        ({"go/c.out": "mode: set\n", "go/mill": "\x7fELF"}, ["go/c.out", "go/mill"]),
        (empty("crate/third/itoa/.cargo-checksum.json", "crate/third/itoa/Cargo.toml"), ["crate/third/"]),
        (
            empty("pyproject.toml.orig", "mill/.__init__.py.swp"),
            ["mill/.__init__.py.swp", "pyproject.toml.orig"],
        ),
        (empty(".claude/settings.local.json", ".claude/skills/a.md"), [".claude/settings.local.json"]),
    ],
)
def test_a_tools_output_is_known_by_what_it_is(task, files, expected):
    assert left_out(task, files) == expected


@pytest.mark.parametrize(
    "files",
    [
        empty(
            "venv/__init__.py",
            "env/bin/start",
            "target/a.rs",
            "dist/a.js",
            "coverage/rules.js",
            "vendor/a.go",
        ),
        empty("build/lib/compile.py", "build/make.py", "plain/lib/index.js", "mill/target/release.py"),
        {"templates/pyvenv.cfg": "{{ settings }}\n", "templates/bin/activate": ""},
        {
            "tests/samples/pyvenv.cfg": "home = /usr\n",
            "tests/a.dist-info/METADATA": "",
            "tests/tiny": "\x7fELF",
        },
        {"logs/.gitignore": "*\n!.gitignore\n", "docs/CACHEDIR.TAG": "A page about it.\n"},
        {"mill/CACHEDIR.TAG": TAG, "mill/stone.py": ""},
        {"web/src/sieve.js": "export const holes = 3\n"},
        {"web/src/sieve.ts": None, "web/src/sieve.js": ""},
        empty("web/src/pair.ts", "web/src/pair.js", "letter.orig", "plugin.dist-info/entry_points.txt"),
    ],
)
def test_source_that_looks_like_a_tools_output_stays(task, files):
    assert left_out(task, files) == []


def test_what_the_real_fix_adds_is_never_a_leftover(task):
    files = {"web/lib/index.js": "", "web/lib/util.js": "", "bin/helper": "\x7fELF", "uv.lock": ""}
    assert left_out(task, files, reference=["web/lib/index.js", "bin/helper"]) == ["uv.lock"]


@pytest.mark.parametrize(
    ("command", "dropped"),
    [
        (f"{VENV} tests/try && mkfifo tests/try/lib/pipe && chmod 0 tests/try/include", ["tests/try/"]),
        ("git worktree add -q aside", ["aside/"]),
        ("git clone -q . copies/one && echo 0 > copies/one/answer.txt", ["copies/"]),
    ],
)
def test_an_agents_environment_or_checkout_is_left_out_and_listed(task, command, dropped):
    result = attempt(task, f"{command}; {TINY_FIX}").result
    assert (result.outcome, result.patch.paths, result.patch.dropped) == (
        "accepted",
        ["answer.txt"],
        dropped,
    )


@pytest.mark.parametrize("folder", [".", "tools"])
def test_source_beside_the_parts_of_a_virtual_environment_stays(task, folder):
    script = f"{VENV} {folder} && echo x | tee {folder}/helper.py > bin/grind; {TINY_FIX}"
    patch = attempt(task, script).result.patch
    assert {path.removeprefix("tools/") for path in patch.paths} == {"answer.txt", "bin/grind", "helper.py"}
    assert any(path.endswith("pyvenv.cfg") for path in patch.dropped)


def test_a_fix_that_lies_in_a_leftover_is_no_fix(task):
    result = attempt(task, f"{VENV} e && echo 42 > e/lib/answer && ln -sf e/lib/answer answer.txt").result
    assert (result.patch.paths, statuses(result)["hidden"]) == (["answer.txt"], "fail")


def test_a_given_patch_is_judged_without_its_leftovers(task):
    result = judged(task, {"answer.txt": "42\n", "mill.egg-info/PKG-INFO": "Name: mill\n"})
    assert (result.outcome, result.patch.paths, result.patch.dropped) == (
        "accepted",
        ["answer.txt"],
        ["mill.egg-info/"],
    )
