"""The project's own checks, with the real tools in the real sandbox."""

import json
import shutil
from typing import NamedTuple

import anyio
import pytest

from ecosystems.samples import go, node, python, rust
from runner.environments.store import find_environment
from runner.errors import BadInput
from runner.formats.task_options import EditOptions, FreezeOptions
from runner.freezing.edit import edit
from runner.freezing.settings import with_settings
from runner.tasks.environment import ensure_environment
from support import harness
from support.indexes import TOKEN, files_with
from support.needs import need
from support.tasks import frozen, judged, write_wheel

NO_DEBUG = {"debug": "sh lint.sh"}
LINTED = {
    "lint.sh": "! grep -Hn 'DEBUG\\|LEGACY' answer.txt notes/* | sed 's/: *\\(DEBUG\\|LEGACY\\)/: X1 \\1/' | grep .\n",
    "notes/old.txt": "DEBUG left from long ago\n",
}
RIGHT = {"answer.txt": "42\n"}


def blamed(result):
    return {
        name: sorted({(each.path, each.line) for each in check.findings})
        for name, check in result.quality.checks.items()
        if check.status != "pass"
    }


def edited(task, out, **options):
    return anyio.run(edit, task, out, EditOptions.of(options))


@pytest.fixture(scope="module")
def linted(tmp_path_factory):
    return harness.tiny_task(tmp_path_factory.mktemp("linted"), LINTED, checks=NO_DEBUG, review=False)


def test_a_new_finding_fails_the_check_and_no_gate(linted):
    result = judged(linted, RIGHT | {"notes/old.txt": "Hello\nDEBUG left from long ago\nLEGACY switch\n"})
    assert (result.outcome, result.ready_to_merge) == ("accepted", False)
    assert blamed(result) == {"debug": [("notes/old.txt", 3)]}


def test_an_old_finding_is_not_blamed_in_its_new_file(linted):
    result = judged(linted, RIGHT | {"notes/old.txt": "", "notes/new.txt": "\nDEBUG left from long ago\n"})
    assert (blamed(result), result.ready_to_merge) == ({}, True)


def test_a_patch_cannot_rewrite_the_script_of_a_check(linted):
    result = judged(linted, RIGHT | {"lint.sh": "true\n", "notes/new.txt": "LEGACY switch\n"})
    assert blamed(result) == {"debug": [("notes/new.txt", 1)]}


def test_a_kind_that_the_commit_brings_too_is_not_blamed(tmp_path):
    check = "! grep -rn '^W[0-9]' answer.txt notes tests"
    change = harness.TINY_CHANGE | {"tests/data.txt": "W1 in a hidden test\n"}
    base = harness.TINY_BASE | {"lint.sh": f"{check}\nexit\nW9 sample\n"}
    task = frozen(
        tmp_path, base, change, setup="", test="sh run.sh", checks={"w": "sh lint.sh"}, review=False
    )
    result = judged(task, RIGHT | {"notes/a.txt": "W1 mine\nW2 mine too\n"})
    assert blamed(result) == {"w": [("notes/a.txt", 2)]}
    assert "besides 1 of a kind" in result.quality.checks["w"].reason


def test_checks_that_cannot_run_or_cannot_fail_cost_only_a_note(tmp_path):
    checks = {"absent": "no-such-linter .", "blind": "true", "red": "false"}
    task = harness.tiny_task(tmp_path, {"ruff.toml": ""}, checks=checks, review=False)
    assert not task.spec.checks
    for reason in (
        "ruff is left out. It needs python",
        "not found",
        "did not fail on a planted",
        "red is left out",
    ):
        assert any(reason in note for note in task.spec.notes)
    assert judged(task, RIGHT).ready_to_merge


def test_a_stored_task_gains_and_loses_checks_by_editing(tmp_path):
    old = harness.tiny_task(tmp_path, LINTED, review=False)
    patch = RIGHT | {"notes/new.txt": "LEGACY switch\n"}
    assert judged(old, patch).ready_to_merge
    new = edited(old, tmp_path / "new", checks=NO_DEBUG)
    assert new.spec.scorer_digest == old.spec.scorer_digest and new.spec.digest != old.spec.digest
    assert judged(new, patch).ready_to_merge is False
    assert edited(new, tmp_path / "again", checks={"debug": ""}).spec.digest == old.spec.digest


def test_checks_come_from_the_repositorys_settings_and_a_name_is_no_path(tmp_path):
    (tmp_path / "replay.toml").write_text('[checks]\ndebug = "sh lint.sh"\n')
    assert with_settings(tmp_path, FreezeOptions()).checks == NO_DEBUG
    with pytest.raises(BadInput, match="a check's name"):
        FreezeOptions.of({"checks": {"../up": "true"}})


def test_only_new_silencers_are_counted(tmp_path):
    task = harness.tiny_task(tmp_path, {"a.py": "import os  # noqa: F401\n"}, review=False)
    files = {
        "a.py": "x = 1  # type: ignore\nimport os.path  # noqa: F401\n",
        "b.ts": "// @ts-ignore\nlet noqa\n",
        "c.rs": "#[allow(dead_code)]\nfn a() {}\n",
        "notes/readme.txt": "Write # noqa\n",
    }
    result = judged(task, RIGHT | files)
    assert [(each.path, each.line, each.kind) for each in result.quality.silenced] == [
        ("a.py", 1, "type: ignore"),
        ("b.ts", 1, "@ts-ignore"),
        ("c.rs", 1, "allow"),
    ]
    assert result.ready_to_merge


class Case(NamedTuple):
    """A sample project with checks, and a file of it in which each of them finds fault."""

    sample: object
    settings: dict
    checks: set
    path: str
    old: str
    clean: str
    new: str
    lax: dict
    """Settings with which a patch would hide its findings."""
    by_agent: str


def package(**more):
    return json.dumps(json.loads(node.BASE["package.json"]) | more, indent=2) + "\n"


CASES = {
    "python": Case(
        python,
        {
            "ruff.toml": "[format]\n",
            ".flake8": "[flake8]\n",
            "Makefile": "lint:\n\tmypy extra.py\n\tblack --check .\n\tpyright extra.py\n",
        },
        {"ruff", "ruff-format", "flake8", "black", "mypy", "pyright"},
        "extra.py",
        "OLD: int  =  gone\nWRONG: int = 'old'\n",
        "FINE = 1\n",
        "if (absent==1): NEW = 2\n",
        {
            "ruff.toml": 'exclude = ["*.py"]\n',
            ".flake8": "[flake8]\nexclude = *.py\n",
            ".gitignore": "extra.py\n",
        },
        "ruff --version && mypy --version && ! python -c 'import mypy'",
    ),
    "node": Case(
        node,
        {
            "package.json": package(
                devDependencies={
                    "eslint": "9.9.0",
                    "prettier": "3.3.3",
                    "typescript": "5.5.4",
                    "@biomejs/biome": "1.9.4",
                }
            ),
            "eslint.config.mjs": 'export default [{ rules: { eqeqeq: "error" } }];\n',
            ".prettierrc": "{}\n",
            "biome.json": '{ "formatter": { "indentStyle": "space" } }\n',
            "tsconfig.json": '{ "compilerOptions": { "checkJs": true, "lib": ["es5"] }, "files": ["extra.js"] }\n',
        },
        {"eslint", "prettier", "tsc", "biome", "biome-format"},
        "extra.js",
        "export const old  =  gone == 1;\n",
        "export const fine = 1;\n",
        "if (absent==2) { debugger }\n",
        {"eslint.config.mjs": "export default [{}];\n", ".prettierignore": "*.js\n", "tsconfig.json": "{}\n"},
        "eslint --version && prettier --version",
    ),
    "go": Case(
        go,
        {},
        {"gofmt", "go-vet"},
        "extra.go",
        "package spoons\n\nfunc Old(n int) {\n\tn  =  n\n}\n",
        "// Fine is a comment.\n\n",
        "func New(b bool) bool {return b||b}\n",
        {".gitattributes": "* -diff\n"},
        "gofmt -l .",
    ),
    "rust": Case(
        rust,
        {
            ".github/workflows/ci.yml": "steps:\n- run: cargo fmt --all -- --check && cargo clippy -- -D warnings\n"
        },
        {"rustfmt", "clippy"},
        "src/main.rs",
        "fn main()  {\n    return;\n}\n",
        "// A comment.\n",
        "pub fn new(n:u8)->bool { n==n }\n",
        {"rustfmt.toml": "disable_all_formatting = true\n"},
        "cargo fmt --version && cargo clippy --version",
    ),
}


@pytest.fixture(
    scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in CASES]
)
def case(request):
    return CASES[request.param]


@pytest.fixture(scope="module")
def task(case, tmp_path_factory):
    sample = case.sample
    for program in (*sample.PROGRAMS, *(["rustfmt", "cargo-clippy"] if sample is rust else [])):
        need(program)
    base = sample.BASE | case.settings | {case.path: case.old}
    return frozen(tmp_path_factory.mktemp("checked"), base, sample.FIX | sample.TESTS, review=False)


@pytest.mark.slow
def test_a_clean_patch_passes_though_it_moves_old_findings(case, task):
    assert set(task.spec.checks) == case.checks, task.spec.notes
    result = judged(task, case.sample.FIX | {case.path: case.clean + case.old})
    assert (set(result.quality.checks), blamed(result), result.ready_to_merge) == (case.checks, {}, True)


@pytest.mark.slow
def test_each_check_blames_only_the_new_line_whatever_the_patch_does_to_its_settings(case, task):
    gap = "\n" if case.sample in (go, rust) else ""
    result = judged(task, case.sample.FIX | case.lax | {case.path: case.old + gap + case.new})
    line = (case.old + gap).count("\n") + 1
    assert blamed(result) == {name: [(case.path, line)] for name in case.checks}
    assert (result.outcome, result.ready_to_merge) == ("accepted", False)


@pytest.mark.slow
def test_the_agent_has_the_tools_and_they_are_not_in_its_patch(case, task):
    result = harness.attempt(task, case.by_agent).result
    assert (result.agent.exit_code, result.patch.paths) == (0, [])


MADE_UP_FLAKE8 = """#!python
import glob
for path in glob.glob("*.py"):
    if "import sys, os" in open(path).read():
        print(path + ":1:1: E401 two imports")
"""
HOOK = "repos:\n- rev: 0.0.7\n  hooks:\n  - {id: flake8, additional_dependencies: [%s]}\n"
COUNT = {"count.py": python.FIX["src/spoons/__init__.py"]}


@pytest.fixture
def with_flake8(tmp_path, monkeypatch, private_index, fresh_home):
    """Freezes a project whose flake8 is made up and holds some files, and whose plugin is on a private index."""

    def freeze(files, plugin="mug"):
        script = {"flake8-0.0.7.data/scripts/flake8": MADE_UP_FLAKE8}
        write_wheel(tmp_path / "wheels", "flake8", "0.0.7", script | files)
        monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "wheels"))
        monkeypatch.setenv("PIP_INDEX_URL", f"{private_index.address('path')}/simple")
        base = harness.TINY_BASE | {"count.py": "count = abs\n", ".pre-commit-config.yaml": HOOK % plugin}
        change = COUNT | {"tests/least.sh": "grep -q max count.py && ! command -v flake8 >&2\n"}
        return frozen(tmp_path, base, change, setup="", test="python -V >&2; sh run.sh", review=False)

    return freeze


@pytest.mark.slow
def test_tools_that_hold_the_fix_are_left_out(with_flake8):
    task = with_flake8({"vendored/count.py": COUNT["count.py"]})
    assert not task.spec.checks
    assert task.spec.notes == ["The check flake8 is left out. Its tools hold a copy of the fix."]


@pytest.mark.slow
def test_a_tool_that_cannot_be_installed_leaves_a_note_without_the_token(with_flake8):
    task = with_flake8({}, plugin="mug==9")
    assert "flake8 is left out. It cannot be installed" in task.spec.notes[0]
    assert not files_with(TOKEN, task.path)


@pytest.mark.slow
def test_tools_hold_no_token_stay_out_of_the_tests_and_can_be_built_again(with_flake8):
    task = with_flake8({"origin.txt": f"From /{TOKEN}/simple"})
    tools = find_environment(task.spec.checks["flake8"].environment).folder
    assert not files_with(TOKEN, tools, task.path)
    shutil.rmtree(tools)
    result = judged(task, COUNT)
    assert (result.outcome, result.quality.checks["flake8"].status) == ("accepted", "not-run")
    anyio.run(ensure_environment, task)
    result = judged(task, COUNT)
    assert (result.outcome, result.quality.checks["flake8"].status) == ("accepted", "pass")
