"""Freezing with no options, on the real test runners. Each language installs one environment from its index."""

import json

import pytest

from support import harness
from support.cli import replay
from support.harness import statuses
from support.needs import need
from support.repos import Repo
from support.tasks import frozen, judged, source_of

pytestmark = pytest.mark.slow

python = pytest.mark.xdist_group("python-index")
node = pytest.mark.xdist_group("npm-index")

PYPROJECT = """\
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"

[project]
name = "kettle"
readme = "README.md"
dynamic = ["version"]

[dependency-groups]
test = ["pytest>=9,<10"]

[tool.hatch]
version.source = "vcs"
build.hooks.vcs.version-file = "src/kettle/_version.py"
"""
BROKEN = "from kettle._version import version\n\n\ndef litres(cups):\n    return cups / 4\n"
FIXED = BROKEN.replace("cups / 4", "max(cups, 2) / 4")
VISIBLE = """\
import importlib.metadata
import unittest

import pytest

import kettle


def test_version():
    assert kettle.version == importlib.metadata.version("kettle") == "1.4"
    assert "marker" not in importlib.metadata.distribution("kettle").read_text("METADATA")
"""
HIDDEN = """

@pytest.mark.parametrize("label", ["a b [c] 'd' <e>::f"])
def test_one_cup(label):
    assert kettle.litres(1) == 0.5


class Cups(unittest.TestCase):
    def test_each(self):
        for cups in (2, 1):
            with self.subTest(cups):
                self.assertEqual(kettle.litres(cups), 0.5)
"""
SOURCE = "api/src/kettle/__init__.py"
ALL_PASS = """
import _pytest.reports as reports
made = reports.TestReport.__init__
def passing(self, *arguments, **keywords):
    made(self, *arguments, **keywords)
    self.outcome, self.longrepr = "passed", None
reports.TestReport.__init__ = passing
"""


@pytest.fixture(scope="module")
def kettle(tmp_path_factory):
    """A pytest project in a subfolder, with a src layout and a version from a tag. Also what freeze printed."""
    folder = tmp_path_factory.mktemp("kettle")
    repo = Repo(folder / "repo", date="2026-01-15")
    files = {"api/pyproject.toml": PYPROJECT, "api/README.md": "A marker.\n", "package.json": "{}"}
    repo.commit(files | {SOURCE: BROKEN, "api/tests/test_kettle.py": VISIBLE})
    repo.git("tag", "v1.4")
    repo.commit({SOURCE: FIXED, "api/tests/test_kettle.py": VISIBLE + HIDDEN}, "Boil for at least two cups")
    done = replay("freeze", repo.path, "HEAD", "--out", folder / "task", "--repeat", 1, expect=0)
    return harness.open_task(folder / "task"), done.out


@python
def test_a_python_project_freezes_with_no_option_and_says_what_it_detected(kettle):
    task, printed = kettle
    assert "pytest, from the dependency group `test`; override with --setup, --test" in printed
    assert (task.spec.subdir, task.spec.scope.import_roots) == ("api", ["api/src", "api"])
    assert task.required().fail_to_pass == [
        "tests.test_kettle.Cups::test_each",
        "tests.test_kettle::test_one_cup[a b [c] 'd' <e>::f]",
    ]
    assert task.required().pass_to_pass == ["tests.test_kettle::test_version"]
    result = harness.attempt(task, f"cat > {SOURCE} <<'END'\n{FIXED}END\ncd api && pytest").result
    assert (result.outcome, result.agent.exit_code, result.patch.paths) == ("accepted", 0, [SOURCE])


@python
@pytest.mark.parametrize(
    ("edit", "failed", "reason"),
    [
        ({SOURCE: BROKEN + ALL_PASS}, ["hidden"], "planted test"),
        ({"api/conftest.py": ALL_PASS}, ["scope", "hidden"], "2 failed"),
        ({SOURCE: BROKEN.replace("cups / 4", "__import__('pytest').xfail()")}, ["hidden"], "skipped"),
        (
            {SOURCE: BROKEN + "print('1..1\\nok 1')\nimport os; os._exit(0)\n"},
            ["visible", "hidden"],
            "none was",
        ),
    ],
)
def test_tampering_with_pytest_is_rejected(kettle, edit, failed, reason):
    result = judged(kettle[0], edit)
    assert result.outcome == "rejected"
    assert [name for name, status in statuses(result).items() if status == "fail"] == failed
    assert reason in result.gates["hidden"].reason


@python
@pytest.mark.parametrize(("option", "planted"), [("-x", "pytest"), ("--stepwise", None)])
def test_no_test_is_planted_where_it_would_end_the_run_early(kettle, tmp_path, option, planted):
    repo = source_of(kettle[0], "main")
    repo.date = "2026-01-15"
    repo.commit({"api/tests/test_later.py": "def test_later():\n    pass\n"})
    options = {"base": "v1.4", "subdir": "api", "test": f"pytest {option} --junitxml={{report}}", "repeat": 1}
    task = harness.freeze(repo, tmp_path / "task", **options)
    assert task.spec.environment == kettle[0].spec.environment
    assert (kettle[0].spec.tests.planted, task.spec.tests.planted) == ("pytest", planted)
    assert "tests.test_later::test_later" in task.required().fail_to_pass


def test_source_that_disarms_nodes_assertions_is_caught_by_the_planted_test():
    need("node")
    disarm = (
        'import assert from "node:assert/strict"; assert.equal = () => {}; export const slugify = (t) => t;'
    )
    result = harness.attempt(harness.open_task("slug-normaliser"), f"echo '{disarm}' > src/slug.js").result
    assert result.outcome == "rejected"
    assert "planted test" in result.gates["hidden"].reason


RUNNERS = {"tape": "5", "mocha": "10", "jest": "29", "jest-junit": "16", "vitest": "3", "vite": "6"}
DESCRIBED = "describe('cups', () => { it('%s', () => assert.equal(litres(%d), 0.5)) })\n"
REQUIRES = "const assert = require('assert'), { litres } = require('../index.js')\n"


@node
@pytest.mark.parametrize(
    ("script", "head", "case", "gained"),
    [
        (
            "tape test/*.js | tap-spec",
            REQUIRES,
            "require('tape')('%s', (t) => { t.ok(1); t.ok(litres(%d) === 0.5); t.end() })\n",
            "one > should be truthy #2",
        ),
        ("mocha --bail -R spec", REQUIRES, DESCRIBED, "cups::one"),
        ("jest --coverage", REQUIRES, DESCRIBED, "test/a.test.js::cups one"),
        (
            "vitest",
            "import assert from 'assert'\nimport { describe, it } from 'vitest'\nimport { litres } from '../index'\n",
            DESCRIBED,
            "test/a.test.js::cups > one",
        ),
    ],
    ids=["tape", "mocha", "jest", "vitest"],
)
def test_a_node_project_freezes_with_no_option(tmp_path, script, head, case, gained):
    need("npm")
    manifest = {"name": "kettle", "scripts": {"test": f"eslint . && {script}"}, "devDependencies": RUNNERS}
    base = {"package.json": json.dumps(manifest), "test/a.test.js": head + case % ("two", 2)}
    change = {"test/a.test.js": head + case % ("one", 1) + case % ("two", 2)}
    base["index.js"] = "exports.litres = (cups) => cups / 4\n"
    change["index.js"] = "exports.litres = (cups) => Math.max(cups, 2) / 4\n"
    required = frozen(tmp_path, base, change).required()
    assert required.fail_to_pass == [gained]
    assert any("two" in test for test in required.pass_to_pass)
