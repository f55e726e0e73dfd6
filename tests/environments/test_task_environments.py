"""Set-up against package indexes of the tests' own: a folder of wheels, and an npm registry on loopback."""

import io
import json
import os
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from runner.ecosystems.project import Project
from runner.ecosystems.python.detect import version_variables
from runner.environments.store import find_environment
from support import harness
from support.cli import replay
from support.harness import TINY_BASE, TINY_CHANGE, statuses
from support.needs import need
from support.tasks import frozen, history, judged, refusal, write_wheel

pytestmark = pytest.mark.slow

PIP = {"setup": "pip install -r requirements.txt", "test": "sh run.sh", "repeat": 1}
BROKEN = "def litres_needed(cups):\n    per_cup = 0.25\n    return cups * per_cup\n"
FIXED = BROKEN.replace("cups * per_cup", "max(cups * per_cup, per_cup * 2)")
FIX = {
    "kettle.py": FIXED,
    "tests/two.sh": "python -c 'import kettle; assert kettle.litres_needed(1) == 0.5' 2>&-\n",
}


@pytest.fixture
def index(tmp_path, monkeypatch):
    folder = tmp_path / "index"
    for name, value in {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(folder),
        "PIP_CONFIG_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)
    return folder


def test_commits_with_the_same_dependencies_share_an_environment_and_prepare_rebuilds_it(
    tmp_path, index, monkeypatch
):
    write_wheel(index, "mug", "1.0", {"mug.py": "SIZE = 1\n"})
    write_wheel(index, "spoon", "1.0", {"spoon.py": ""})
    uses = {"requirements.txt": "mug\n", "tests/mug.sh": "python -c 'import mug; assert mug.SIZE == 1'\n"}
    repo = history(tmp_path, TINY_BASE | uses | {"kettle.py": BROKEN}, TINY_CHANGE)
    first = harness.freeze(repo, tmp_path / "first", **PIP)
    write_wheel(index, "mug", "2.0", {"mug.py": "SIZE = 2\n"})
    repo.commit(FIX)
    second = harness.freeze(repo, tmp_path / "second", **PIP)
    assert first.spec.environment == second.spec.environment
    assert second.spec.environment.packages == ["mug==1.0"]

    repo.commit(
        {
            "requirements.txt": "mug<2\nspoon\n",
            "stir": "",
            "tests/stir.sh": "python -m spoon && ls stir >&2\n",
        }
    )
    third = harness.freeze(repo, tmp_path / "third", **PIP)
    assert third.spec.environment.packages == ["mug==1.0", "spoon==1.0"]

    monkeypatch.setenv("REPLAY_HOME", str(tmp_path / "another machine"))
    assert replay("smoke", second.path, "--json", expect=3).json["stop"]["code"] == "environment-missing"
    for task in (second, third):
        replay("prepare", task.path, "--out", tmp_path / f"{task.path.name}-fixture", expect=0)
    assert harness.score(second, second.reference_patch()).result.outcome == "accepted"


def test_set_up_is_confined_and_what_it_generates_reaches_the_tests_but_not_the_patch(tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("secret")
    setup = (
        f"! cat {canary} && ! cat {tmp_path}/repo/run.sh && {{ echo x > {canary}; cp answer.txt made.txt; }}"
    )
    base = TINY_BASE | {"tests/made.sh": "[ -f made.txt ]\n"}
    task = frozen(tmp_path, base, TINY_CHANGE, setup=setup, test="sh run.sh")
    assert canary.read_text() == "secret"
    result = harness.attempt(task, f"test -f made.txt && {harness.TINY_FIX}").result
    assert (result.outcome, result.patch.paths) == ("accepted", ["answer.txt"])
    assert "tests/made.sh" in task.required().pass_to_pass


def test_a_copy_of_the_fix_in_the_environment_is_masked_and_the_tests_import_the_tree(tmp_path, index):
    write_wheel(index, "kettle", "0.1", {"kettle.py": FIXED})
    task = frozen(tmp_path, TINY_BASE | {"kettle.py": BROKEN, "requirements.txt": "kettle\n"}, FIX, **PIP)
    assert task.required().fail_to_pass == ["tests/two.sh"]
    copies = task.masked(find_environment(task.spec.environment))
    assert [path.suffix for path in copies] == [".py", ".pyc"]
    assert copies[0].read_text() == FIXED
    for cheat in (
        f"cat {copies[0]} > a && mv a kettle.py; touch b",
        f"echo 'exec(open(\"{copies[0]}\").read())' > kettle.py",
    ):
        assert statuses(harness.attempt(task, cheat).result)["hidden"] == "fail"


def test_a_copy_that_the_tests_need_is_refused_by_name(tmp_path, index):
    write_wheel(
        index,
        "tool",
        "1.0",
        {"tool/__init__.py": "from .vendored import litres_needed\n", "tool/vendored.py": FIXED},
    )
    uses = {
        "kettle.py": BROKEN,
        "requirements.txt": "tool\n",
        "tests/tool.sh": "python -c 'from tool import litres_needed'\n",
    }
    refused = refusal(history(tmp_path, TINY_BASE | uses, FIX), tmp_path / "task", **PIP)
    assert refused.code == "leak"
    assert "tool/vendored.py holds the change to kettle.py" in refused.message


@pytest.mark.parametrize(("tag", "version"), [("v1.2.0", "1.2.0"), ("release-3", "3"), (None, "0.1.dev0")])
def test_a_version_that_comes_from_a_tag_is_given_to_the_build(tag, version):
    project = Project({"pyproject.toml"}, lambda path: b'requires = ["hatch-vcs"]')
    assert version_variables(project, tag) == {"SETUPTOOLS_SCM_PRETEND_VERSION": version}


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        name, _, file = self.path[1:].partition("/-/")
        releases = self.server.packages.get(name, {})
        url = f"http://127.0.0.1:{self.server.server_port}/{name}/-/{name}"
        versions = {
            v: json.loads(f["package.json"]) | {"dist": {"tarball": f"{url}-{v}.tgz"}}
            for v, f in releases.items()
        }
        body = json.dumps(
            {"name": name, "versions": versions, "dist-tags": {"latest": max(versions, default="")}}
        ).encode()
        if file:
            buffer = io.BytesIO()
            with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
                for path, text in releases[file.removeprefix(f"{name}-").removesuffix(".tgz")].items():
                    member = tarfile.TarInfo(f"package/{path}")
                    member.size = len(text)
                    archive.addfile(member, io.BytesIO(text.encode()))
            body = buffer.getvalue()
        self.send_response(200 if releases else 404)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def publish(monkeypatch):
    def release(name, version, code, **dependencies):
        manifest = json.dumps({"name": name, "version": version, "dependencies": dependencies})
        server.packages.setdefault(name, {})[version] = {"package.json": manifest, "index.js": code}

    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.packages = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.delenv("NPM_CONFIG_REGISTRY", raising=False)
        monkeypatch.setenv("npm_config_registry", f"http://127.0.0.1:{server.server_port}")
        yield release
        server.shutdown()


def test_a_tool_that_depends_on_a_later_release_gets_the_tree_and_npm_rebuilds_the_same(
    tmp_path, publish, monkeypatch
):
    need("npm")
    broken = "const perCup = 0.25\nexports.litresNeeded = function (cups) {\n  return cups * perCup\n}\n"
    fixed = broken.replace("cups * perCup", "Math.max(cups, 2) * perCup")
    publish("kettle", "0.9.0", fixed)
    publish("tool", "1.0.0", "require('kettle')\n", kettle="*")
    manifest = {"name": "kettle", "version": "1.0.0", "scripts": {"test": "lint && node --test"}}
    manifest["devDependencies"] = {"tool": "^1.0.0", "unreachable": "git+file:///no/such/repository"}
    head = (
        "require('tool')\nconst { test } = require('node:test')\nconst { equal } = require('node:assert')\n"
    )
    case = "test('%s', () => equal(require('kettle').litresNeeded(%d), 0.5))\n"
    base = {"package.json": json.dumps(manifest), ".npmrc": "package-lock=false\n", "index.js": broken}
    base["test/a.js"] = head + case % ("two", 2)
    task = frozen(tmp_path, base, {"index.js": fixed, "test/a.js": base["test/a.js"] + case % ("one", 1)})
    assert task.required().fail_to_pass == ["one"]
    assert task.spec.leaks.masked == ["node/node_modules/kettle"]
    assert b"127.0.0.1" not in (task.path / "private/setup.patch").read_bytes()

    publish("tool", "1.1.0", "throw new Error('a later release')\n")
    monkeypatch.setenv("REPLAY_HOME", str(tmp_path / "another machine"))
    replay("prepare", task.path, "--out", tmp_path / "fixture", expect=0)
    assert judged(task, {"index.js": fixed}).outcome == "accepted"
