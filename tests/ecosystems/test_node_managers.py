"""Each package manager on a workspace of our own, and the choice of a manager and of a Node."""

import json
import os
import socket
import subprocess
from types import SimpleNamespace

import pytest

from runner.ecosystems.base import Failure
from runner.ecosystems.node import NODE, versions
from runner.ecosystems.node.managers import manager_of, setup_settings
from runner.ecosystems.project import Project
from runner.environments.store import provide_runtimes
from runner.formats.task import EnvironmentSpec
from runner.tools.programs import locate
from support import harness
from support.needs import need
from support.repos import Repo
from support.tasks import frozen, judged

registry = pytest.mark.xdist_group("npm-index")

CORE = "packages/core/src/index.js"
TEST = """const assert = require("node:assert"), {{ test }} = require("{0}"), count = require("core");
test("{1}", () => assert.equal(count({2}), 1));
test("locked {1}", () => assert.equal(require("ms/package.json").version, "2.0.0"));
"""
MANAGERS = {
    "npm": ("npm", None, "package-lock.json", "*"),
    "pnpm": ("pnpm", "10", "pnpm-lock.yaml", "workspace:*"),
    "yarn": ("yarn", "1", "yarn.lock", "*"),
    "berry": ("yarn", "4", "yarn.lock", "workspace:*"),
    "bun": ("bun", "1.3", "bun.lock", "workspace:*"),
}


def project(files, date="2024-03-01"):
    texts = {path: text if isinstance(text, str) else json.dumps(text) for path, text in files.items()}
    return Project(set(texts), lambda path: texts[path].encode(), date=date)


def locked_workspace(folder, kind):
    """Its lock file holds `ms` at 2.0.0, though the manifest allows later releases."""
    name, version, lock, sibling = MANAGERS[kind]
    module = "bun:test" if name == "bun" else "node:test"
    build = {"build": "mkdir -p dist && cp src/index.js dist/"}
    app = {"name": "app", "version": "1.0.0", "dependencies": {"core": sibling, "ms": "<2.0.1"}}
    manifests = {
        "package.json": {"private": True, "workspaces": ["packages/*"]},
        "packages/core/package.json": {"name": "core", "version": "1.0.0", "main": "dist", "scripts": build},
        "packages/app/package.json": app
        | {"scripts": {"test": "bun test" if name == "bun" else "node --test"}},
    }
    files = {path: json.dumps(manifest) for path, manifest in manifests.items()}
    files |= {"pnpm-workspace.yaml": "packages:\n  - 'packages/*'\n"} if name == "pnpm" else {}
    Repo(folder).write(files)
    tool = f"{name}@{version}" if version else name
    provide_runtimes(EnvironmentSpec(tools=[tool]))
    variables = {"HOME": str(folder), "CI": "", "YARN_ENABLE_IMMUTABLE_INSTALLS": "0"}
    subprocess.run([locate(tool).path, "install"], cwd=folder, env=os.environ | variables, check=True)
    files[lock] = (folder / lock).read_text()
    files |= {CORE: "module.exports = (cups) => cups;\n", ".gitignore": "dist\n"}
    files["packages/app/one.test.js"] = TEST.format(module, "one", 1)
    return {path: text.replace("<2.0.1", "<2.9.9") for path, text in files.items()}, module


@registry
@pytest.mark.slow
@pytest.mark.parametrize("kind", MANAGERS)
def test_the_lock_is_kept_and_a_sibling_is_built_again_from_the_patched_tree(tmp_path, kind):
    need("npm")
    base, module = locked_workspace(tmp_path / "locking", kind)
    change = {CORE: "module.exports = (cups) => Math.max(cups, 1);\n"}
    task = frozen(tmp_path, base, change | {"packages/app/none.test.js": TEST.format(module, "none", 0)})
    required = task.required()
    assert [test.rpartition("::")[2] for test in required.fail_to_pass] == ["none"]
    assert (len(required.pass_to_pass), task.spec.subdir) == (3, "packages/app")
    assert f"{MANAGERS[kind][0]} install" in task.spec.environment.setup
    assert any(package.endswith("/ms@2.0.0") for package in task.spec.environment.packages)
    assert task.spec.tests.planted
    assert judged(task, {CORE: "module.exports = (cups) => cups || 1;\n"}).outcome == "accepted"


@registry
@pytest.mark.slow
def test_with_no_lock_packages_are_those_of_the_commits_date_and_ava_runs(tmp_path):
    need("npm")
    manifest = {"scripts": {"test": "ava"}, "dependencies": {"ms": "2"}, "devDependencies": {"ava": "*"}}
    test = 'require("ava")("{0}", (t) => t.is(require("../count.js")({1}), 1));\n'
    repo = Repo(tmp_path / "repo", date="2020-06-01")
    base = {"package.json": json.dumps(manifest), "count.js": "module.exports = (cups) => cups;\n"}
    repo.commit(base | {"test/one.js": test.format("one", 1)})
    repo.commit(
        {"count.js": "module.exports = (cups) => cups || 1;\n", "test/none.js": test.format("none", 0)}
    )
    task = harness.freeze(repo, tmp_path / "task", repeat=1)
    assert "node_modules/ms@2.1.2" in task.spec.environment.packages
    (gained,), (kept,) = task.required().fail_to_pass, task.required().pass_to_pass
    assert (gained.split()[-1], kept.split()[-1]) == ("none", "one")
    assert task.spec.tests.planted == "ava"


@pytest.mark.slow
def test_a_tool_that_needs_an_unreachable_repository_is_left_out(tmp_path):
    need("npm")
    with socket.socket() as closed:  # Bound and not listening, so that it refuses.
        closed.bind(("127.0.0.1", 0))
        needs = {"far": f"git+http://127.0.0.1:{closed.getsockname()[1]}/far.git"}
        manifest = {"scripts": {"test": "node --test"}, "devDependencies": {"bench": "file:vendor/bench"}}
        base = {
            "package.json": json.dumps(manifest),
            "vendor/bench/package.json": json.dumps({"name": "bench", "dependencies": needs}),
            "count.js": "module.exports = 0;\n",
        }
        test = 'require("node:test")("one", () => require("node:assert").equal(require("./count.js"), 1));\n'
        task = frozen(tmp_path, base, {"count.js": "module.exports = 1;\n", "one.test.js": test})
    assert "devDependencies[bench]" in task.spec.environment.setup


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'\n"}, ("pnpm", "8")),
        ({"pnpm-lock.yaml": "", "package.json": {"packageManager": "pnpm@9.4.0+sha1.ab"}}, ("pnpm", "9.4.0")),
        ({"pnpm-lock.yaml": "", "package.json": {"packageManager": "pnpm@file:../x"}}, ("pnpm", "10")),
        ({"yarn.lock": "# yarn lockfile v1\n"}, ("yarn", "1")),
        ({"yarn.lock": "__metadata:\r\n  version: 6\r\n"}, ("yarn", "3")),
        (
            {"yarn.lock": "", "package-lock.json": "", "package.json": {"packageManager": "npm@9.0.0"}},
            ("npm", ""),
        ),
        ({"bun.lockb": ""}, ("bun", "1.2")),
        ({"package.json": {"packageManager": "yarn@1.22.0"}}, ("npm", "")),
    ],
)
def test_the_lock_file_chooses_the_manager(files, expected):
    assert manager_of(project(files))[:2] == expected


@pytest.mark.parametrize(
    ("files", "date", "expected"),
    [
        ({}, "2019-01-01", [versions.MACHINE, "10"]),
        ({".nvmrc": "\ufeffv16.3.0\r\n"}, "2024-03-01", ["16", versions.MACHINE]),
        ({".nvmrc": "lts/hydrogen\n"}, "2025-03-01", ["18", versions.MACHINE, "22"]),
        ({".nvmrc": "lts/*\n"}, "2024-03-01", [versions.MACHINE]),
        ({"package.json": {"engines": {"node": ">= 22"}}}, "2024-03-01", ["22"]),
        ({"package.json": {"engines": {"node": "^14.17 || 16.x"}}}, "2024-03-01", ["16"]),
        ({"package.json": {"engines": {"node": ">=20.19"}}}, "2024-03-01", ["20"]),
        ({"package.json": {"engines": ["node"]}}, "2024-03-01", [versions.MACHINE]),
    ],
)
def test_node_is_the_one_named_then_the_machines_then_that_of_the_time(monkeypatch, files, date, expected):
    monkeypatch.setattr(versions, "machine_version", lambda: "20.12.2")
    assert versions.node_versions(project(files, date)) == expected


def test_a_member_with_no_runner_of_its_own_is_tested_from_the_root():
    root = {"scripts": {"test": "vitest"}, "devDependencies": {"vitest": "3"}}
    files = {
        "package.json": root,
        "pnpm-lock.yaml": "",
        "pnpm-workspace.yaml": "packages: [libs/*, '!libs/c']\n",
    }
    files |= {f"libs/{name}/package.json": {"name": name} for name in "abc"}
    found = NODE.detector.detect(project(files).within("libs/a"))
    assert (found.folder, found.runner) == ("", "vitest")
    assert "{libs/a}" in found.setup.command and "libs/b" not in found.setup.command
    assert NODE.detector.detect(project(files).within("libs/c")) is None


@pytest.mark.parametrize(("settings", "folder"), [("{ projects: ['libs/*'] }", ""), ("{}", None)])
def test_a_member_is_tested_from_the_root_if_it_is_a_project_of_the_roots_runner(settings, folder):
    manifest = {"scripts": {"test": "jest"}}
    files = {"package.json": manifest | {"workspaces": ["libs/*"]}, "libs/a/package.json": manifest}
    files["jest.config.js"] = f"module.exports = {settings}"
    assert NODE.detector.detect(project(files).within("libs/a")).folder == folder


@pytest.mark.parametrize(
    "files", [r"$(find test \( -name '*.js' -o -name '*.cjs' \) | sort)", "`git ls-files test`", "$(ls test)"]
)
def test_files_that_a_subshell_lists_give_way_to_the_chosen_ones(files):
    manifest = {"scripts": {"test": f"node --test --test-concurrency=$(nproc) {files} && eslint ."}}
    found = NODE.detector.detect(project({"package.json": manifest}))
    assert found.test.endswith(f"=$(nproc) {files}") and found.selecting.endswith("=$(nproc) {tests}")


@pytest.mark.parametrize(
    ("script", "own", "other"),
    [
        ("jest test/zones && jest --coverage", "jest --ci", "jest test/zones"),
        ("vitest run src && vitest run --config e2e.js", "vitest run src", "--config e2e.js"),
        ("mocha test/unit && mocha", "mocha test/unit", "mocha --exit"),
        ("borp --timeout 600 && jest test/jest", "-name '*.test.*js'", "jest test/jest"),
    ],
)
def test_a_task_takes_the_widest_run_of_a_script_and_the_other_runs_before_acceptance(script, own, other):
    tree = project({"package.json": {"scripts": {"test": script}}, "test/a.test.js": ""})
    found = NODE.detector.detect(tree)

    def others(command):
        task = SimpleNamespace(
            tests=SimpleNamespace(command=command, rebuild=""), environment=EnvironmentSpec()
        )
        return [each.test for each in NODE.detector.other_suites(tree, task)]

    (rest,) = others(found.test)
    assert own in found.test and other in rest
    # A stored task may have the other run for its command, or one of the user's own.
    assert any(other in each for each in others("make test"))
    if script.startswith("jest"):
        assert [own in each for each in others(rest.partition("; ")[2])] == [True]


def test_npm_trusts_its_cache_only_for_dates_before_the_cache_was_begun(tmp_path):
    def is_trusted(as_of, downloads=tmp_path):
        return "npm_config_prefer_offline" in setup_settings(EnvironmentSpec(as_of=as_of), downloads, {})

    assert is_trusted("2024-03-01") and not is_trusted("2999-01-01") and not is_trusted("")
    (tmp_path / "older/npm").mkdir(parents=True)
    assert not is_trusted("2024-03-01", tmp_path / "older")


def test_a_dropped_tool_comes_back_when_the_tests_ask_for_it():
    manifest = {"scripts": {"test": "mocha test/"}, "devDependencies": {"mocha": "10", "prettier": "3"}}
    found = NODE.detector.detect(project({"package.json": manifest}))
    assert "prettier" in found.setup.command and "test/" not in found.selecting
    assert found.setup.after_failure(Failure("tests", "1 failing", severe=False)) is None
    mended = found.setup.after_failure(Failure("tests", "Error: Cannot find module 'prettier'", severe=False))
    assert "prettier" not in mended.command
