"""Files that a project's own install hooks generate are made again from each patch."""

import json

import pytest

from support import harness
from support.needs import need
from support.repos import Repo
from support.tasks import frozen, judged

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("npm-index")]

NODE_GENERATOR = """const fs = require("fs");
const words = fs.readFileSync("units.txt", "utf8").trim().split("\\n"){};
fs.writeFileSync("units.gen.js", `module.exports = ${{JSON.stringify(words)}};`);
"""
NODE_TEST = (
    'require("node:test")("{0}", () => require("node:assert").ok(require("../index.js").includes("{0}")));\n'
)
LOWER = ".map((word) => word.toLowerCase())"


def node_project(hooks, folder=""):
    scripts = {"test": "node --test test/*.js", **hooks}
    files = {
        "package.json": json.dumps({"name": "units", "scripts": scripts, "dependencies": {"ms": "2"}}),
        "units.txt": "gram\nLitre\n",
        "generate.js": NODE_GENERATOR.format(""),
        "index.js": 'module.exports = require("./units.gen.js");\n',
        "test/gram.js": NODE_TEST.format("gram"),
    }
    return {".gitignore": "*.gen.js\nnode_modules\n", **{folder + path: text for path, text in files.items()}}


@pytest.mark.parametrize(("hook", "folder"), [("prepare", ""), ("postinstall", "packages/units/")])
def test_a_node_hook_runs_again_on_the_patched_tree(tmp_path, hook, folder):
    need("npm")
    base = node_project({hook: "node generate.js"}, folder)
    if folder:
        base["package.json"] = json.dumps({"private": True, "workspaces": ["packages/*"]})
    generator = f"{folder}generate.js"
    change = {generator: NODE_GENERATOR.format(LOWER), f"{folder}test/litre.js": NODE_TEST.format("litre")}
    task = frozen(tmp_path, base, change, review=False)
    assert judged(task, {f"{folder}units.txt": "gram\nlitre\n"}).outcome == "accepted"
    assert judged(task, {generator: NODE_GENERATOR.format(".sort()")}).gates["hidden"].status == "fail"


def test_a_patch_may_fix_the_generator_though_the_reference_does_not(tmp_path):
    need("npm")
    change = {
        "index.js": f'module.exports = require("./units.gen.js"){LOWER};\n',
        "test/litre.js": NODE_TEST.format("litre"),
    }
    task = frozen(tmp_path, node_project({"postinstall": "node generate.js"}), change, review=False)
    assert judged(task, {"generate.js": NODE_GENERATOR.format(LOWER)}).outcome == "accepted"


def test_a_hook_that_works_only_during_set_up_is_not_run_again(tmp_path):
    need("npm")
    hooks = {"postinstall": 'touch "$REPLAY_ENV_DIR/fetched" && node generate.js'}
    fix = {"index.js": f'module.exports = require("./units.gen.js"){LOWER};\n'}
    task = frozen(
        tmp_path, node_project(hooks), fix | {"test/litre.js": NODE_TEST.format("litre")}, review=False
    )
    assert not task.spec.tests.rebuild
    assert judged(task, fix).outcome == "accepted"


PYTHON_GENERATOR = """import pathlib
def generate():
    words = pathlib.Path("units.txt").read_text(){}.split()
    pathlib.Path("units/table.py").write_text("UNITS = %r" % words)
"""
PYTHON_TEST = "from units.table import UNITS\ndef test_{0}():\n    assert '{0}' in UNITS\n"
SETUPTOOLS = {
    "setup.py": """import runpy, setuptools
runpy.run_path("generate.py")["generate"]()
setuptools.setup(name="units", version="1", packages=["units"])
"""
}
HATCH = {
    "pyproject.toml": """[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "units"
version = "1"
[tool.hatch.build.hooks.custom]
""",
    "hatch_build.py": """import runpy
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
class Hook(BuildHookInterface):
    def initialize(self, version, data):
        runpy.run_path("generate.py")["generate"]()
""",
}


@pytest.mark.parametrize(
    ("build", "date"), [(SETUPTOOLS, "2020-06-01"), (SETUPTOOLS, "2024-06-01"), (HATCH, "2024-06-01")]
)
def test_a_python_build_hook_runs_again_on_the_patched_tree(tmp_path, build, date):
    repo = Repo(tmp_path / "repo", date)
    base = {
        ".gitignore": "units/table.py\n",
        "units/__init__.py": "",
        "units.txt": "gram\nLitre\n",
        "generate.py": PYTHON_GENERATOR.format(""),
        "tests/test_gram.py": PYTHON_TEST.format("gram"),
    }
    repo.commit(base | build)
    repo.commit(
        {
            "generate.py": PYTHON_GENERATOR.format(".lower()"),
            "tests/test_litre.py": PYTHON_TEST.format("litre"),
        }
    )
    task = harness.freeze(repo, tmp_path / "task", repeat=1, review=False)
    assert judged(task, {"units.txt": "gram\nlitre\n"}).outcome == "accepted"
    assert judged(task, {"generate.py": PYTHON_GENERATOR.format(".strip()")}).gates["hidden"].status == "fail"
