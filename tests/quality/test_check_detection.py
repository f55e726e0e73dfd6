"""Which checks a project has, with which arguments and at which versions."""

import json
import re

import pytest

from runner.ecosystems import CHECK_INSTALLERS
from runner.ecosystems.project import Project
from runner.formats.task import EnvironmentSpec
from runner.quality.check_detection import detect_checks

HOOKS = """
exclude: ^docs/
repos:
- repo: https://example.test/ruff-pre-commit
  rev: v0.4.2
  hooks:
  - id: ruff
    args: [--fix, --select, "E,F"]
    exclude: |
      (?x)^(
        made/.*
      )$
"""


def project(files):
    return Project(set(files), lambda path: files[path].encode(), date="2024-05-01")


def detected(files, folder=""):
    return detect_checks(project(files).within(folder), ["src/shop/cart.py"])


def workflow(command):
    return {".github/workflows/ci.yml": f"jobs:\n  a:\n    steps:\n    - run: {command}\n"}


@pytest.mark.parametrize(
    "files",
    [
        workflow("uv run --frozen mypy --strict src"),
        {"tox.ini": "[testenv:types]\ndeps =\n  mypy\ncommands =\n  python -m mypy --strict {posargs:src}\n"},
        {"tox.toml": '[env.types]\ncommands = [["mypy", "--strict", "src"]]\n'},
        {"noxfile.py": 'session.install("mypy")\nsession.run("mypy", "--strict", "src", env={"A": "b"})\n'},
        {"Makefile": "types:\n\t@echo mypy && $(PYTHON) -m mypy --pretty \\\n\t  --strict src > log\n"},
        {
            "pyproject.toml": '[tool.hatch.envs.a]\ndependencies = ["mypy"]\nscripts.a = "mypy --strict {args:src}"\n'
        },
    ],
)
def test_a_check_runs_on_what_the_projects_own_command_names(files):
    assert detected(files)["mypy"].ways[0].command.endswith("--no-pretty --strict src")


def test_installing_or_mentioning_a_tool_configures_nothing():
    assert not detected(
        workflow("pip install ruff black") | {"pyproject.toml": "# [tool.mypy]\n", "docs/ruff.toml": ""}
    )


def test_unknown_variables_give_way_to_the_defaults():
    ways = detected({"Makefile": "a:\n\tmypy $(FILES)\n"})["mypy"].ways
    assert [way.command.rpartition(" ")[2] for way in ways] == ["--no-pretty", "src"]


def test_a_hook_gives_the_version_the_rules_and_the_files_and_never_fixes():
    ruff = detected({".pre-commit-config.yaml": HOOKS})["ruff"]
    assert ruff.package.version == "0.4.2"
    assert "--select E,F" in ruff.ways[0].command and " --fix" not in ruff.ways[0].command
    excluded = [
        path for path in ("docs/a.py", "made/a.py", "src/a.py") if re.search(ruff.ways[0].exclude, path)
    ]
    assert excluded == ["docs/a.py", "made/a.py"]


def test_settings_that_are_left_over_from_an_earlier_linter_do_not_count():
    assert list(detected({".flake8": "", "ruff.toml": ""})) == ["ruff", "flake8"]
    assert list(detected({".flake8": ""} | workflow("ruff check ."))) == ["ruff"]


def test_a_member_has_the_checks_of_its_repository():
    found = detected({"ruff.toml": "", "shop/mypy.ini": ""}, "shop")
    assert {name: each.ways[0].folder for name, each in found.items()} == {"mypy": "shop", "ruff": ""}


def test_scripts_that_check_and_that_fix_are_one_command():
    scripts = {
        "a": 'prettier --check "src/**/*.{js,ts}"',
        "b": 'prettier --write "src/**/*.{js,ts}"',
        "c": "tsc -w",
    }
    found = detected({"package.json": json.dumps({"scripts": scripts})})
    assert {name: each.ways[0].command for name, each in found.items()} == {
        "prettier": 'prettier --write "src/**/*.{js,ts}"'
    }


def test_broken_files_and_endless_aliases_configure_nothing():
    files = {
        "pyproject.toml": "[",
        "package.json": "[1]",
        ".pre-commit-config.yaml": "repos: [1, {hooks: 2}]",
    }
    assert not detected(files | {".travis.yml": "script: &a [*a, *a]"})


def test_a_python_tool_is_installed_at_its_locked_version_with_its_plugins_unless_the_tests_have_it():
    files = {
        ".flake8": "# flake8-unused",
        "pyproject.toml": '[dependency-groups]\nlint = ["flake8", "flake8-bugbear<24", "sphinx"]\n',
        "uv.lock": '[[package]]\nname = "flake8"\nversion = "6.1.0"\n',
    }

    def setups(*packages):
        tests = EnvironmentSpec(python=True, packages=list(packages))
        return list(
            CHECK_INSTALLERS["python"].environments(project(files), tests, detected(files)["flake8"].package)
        )

    first = setups("flake8==7.0.0", "flake8-bugbear==23.1")[0]
    assert first.setup.endswith(" flake8 'flake8-bugbear<24' flake8==6.1.0") and first.as_of == "2024-05-01"
    assert not setups("flake8==6.1.0", "flake8-bugbear==23.1")


def test_one_run_stands_for_those_that_differ_only_in_a_version():
    files = {
        "Makefile": "a:\n\tmypy --python-version 3.9 src\n\tmypy --python-version 3.12 src\n\tmypy tests\n"
    }
    command = detected(files)["mypy"].ways[0].command
    assert "3.9 src" in command and "3.12" not in command and "--no-pretty tests" in command


@pytest.mark.parametrize(
    ("declared", "added"), [({}, True), ({"xo": "1"}, False), ({"prettier": "3"}, False)]
)
def test_a_node_tool_is_added_only_if_nothing_that_is_declared_could_bring_it(declared, added):
    files = {".prettierrc": "", "package.json": json.dumps({"devDependencies": declared | {"mocha": "1"}})}
    package = detected(files)["prettier"].package
    first = next(iter(CHECK_INSTALLERS["node"].environments(project(files), EnvironmentSpec(), package)))
    assert "delete 'devDependencies[mocha]'" in first.setup
    assert ("devDependencies[prettier]=*" in first.setup) == added


def test_a_tsconfig_counts_only_where_typescript_is_a_dependency():
    assert not detected({"tsconfig.json": "{}", "package.json": "{}"})
    files = {"app/tsconfig.json": "{}", "package.json": '{"devDependencies": {"typescript": "5"}}'}
    assert list(detected(files, "app")) == ["tsc"]
