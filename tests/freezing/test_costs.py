"""What spares runs of the whole suite, and the verdicts that must stay the same for it."""

import json
import logging

import anyio
import pytest

from runner.formats.task_options import MineOptions
from runner.freezing.mine import mine
from runner.freezing.validate import first_runs, repeats, suite
from runner.tasks.folder import read_task
from support import harness
from support.harness import statuses
from support.needs import need
from support.tasks import frozen, history, judged, patch_of

pytestmark = pytest.mark.slow

HEAD = "const test = require('node:test'), assert = require('assert'), ring = require('../bell')\n"
TABLE = HEAD + "for (const [name, n] of %s) test(`%s ${name}`, () => assert.equal(ring(name), n))\n"
OPTIONS = {"setup": "", "test": "node --test --test-reporter=tap {tests}", "repeat": 3, "review": False}


def bell(**values):
    return {"bell.js": f"module.exports = (name) => ({json.dumps(values)})[name]\n"}


def cases(**values):
    return HEAD + "".join(f"test('{k}', () => assert.equal(ring('{k}'), {v}))\n" for k, v in values.items())


def whole_runs(caplog):
    started = [each.msg for each in caplog.records if "command-started" in each.msg]
    return sum("node --test" in run and ".test.js" not in run for run in started)


@pytest.mark.parametrize(
    ("old", "new", "runs"),
    [
        ({"far": 1}, {"far": 1, "new": 2}, 1),
        ({}, {"far": 1, "new": 2}, 2),
        ({"far": 1}, {"new": 2}, 4),
        ({"far": 1}, {"far": 1, "twin": 4}, None),
    ],
    ids=["kept", "added", "removed", "needs-the-fix"],
)
def test_namesakes_cost_whole_runs_only_where_their_numbers_matter(
    tmp_path, caplog, monkeypatch, old, new, runs
):
    need("node")
    far = cases(far=1) + "test('twin', () => {})\n"
    base = bell(far=1) | {
        "test/far.test.js": far,
        "test/near.test.js": cases(**old, other="undefined"),
    }
    change = bell(far=1, new=2, twin=4) | {"test/near.test.js": cases(**new, other="undefined")}
    repo = history(tmp_path, base, change)
    monkeypatch.setattr(repeats, "_CHEAP_SECONDS", 1000)
    thorough = harness.freeze(repo, tmp_path / "thorough", **OPTIONS).required()
    monkeypatch.setattr(repeats, "_CHEAP_SECONDS", -1000)
    with caplog.at_level(logging.DEBUG, "runner"):
        required = harness.freeze(repo, tmp_path / "task", "main", **OPTIONS).required()
    assert required.model_copy(update={"run_on_base": []}) == thorough
    assert whole_runs(caplog) == runs if runs else not required.run_on_base


@pytest.mark.parametrize(
    "loading",
    [
        "require('../fixtures/tones')",
        "require('../fixtures/all')",
        "require('../fixtures/' + require('fs').readdirSync(__dirname + '/../fixtures').pop())",
    ],
    ids=["directly", "through-a-helper", "by-its-folder"],
)
def test_a_changed_table_runs_again_only_the_files_that_may_read_it(tmp_path, caplog, monkeypatch, loading):
    need("node")
    monkeypatch.setattr(repeats, "_CHEAP_SECONDS", -1000)
    base = bell(old=1, far=3) | {
        "fixtures/tones.js": "module.exports = [['old', 1]]\n",
        "fixtures/all.js": "module.exports = require('./tones')\n",
        "test/a.test.js": TABLE % ("require('../fixtures/tones').filter(([name]) => name != 'old')", "a")
        + "test('loads', () => {})\n",
        "test/b.test.js": TABLE % (loading, "b"),
        "test/c.test.js": TABLE % ("require('../fixtures/all').slice(1)", "c") + "test('too', () => {})\n",
        "test/far.test.js": cases(far=3),
    }
    change = bell(old=1, far=3, new=2) | {"fixtures/tones.js": "module.exports = [['new', 2]]\n"}
    task = frozen(tmp_path, base, change, **OPTIONS, test_paths=["fixtures/"])
    assert "b old" in task.required().visible
    with caplog.at_level(logging.DEBUG, "runner"):
        assert judged(task, bell(old=1, far=3, new=2)).outcome == "accepted"
    assert whole_runs(caplog) == 1
    result = judged(task, bell(far=3, new=2))
    assert (result.gates["visible"].failing, statuses(result)["hidden"]) == (["b old"], "pass")


def test_a_changed_helper_that_the_runner_loads_makes_every_visible_test_run_again(tmp_path):
    need("node")
    far = HEAD + "test('far', () => assert.ok(globalThis.fits(ring('far'))))\n"
    base = bell(far=3) | {
        "test/start.cjs": "globalThis.fits = (n) => n == 3\n",
        "test/a.test.js": "require('./start.cjs')\n" + cases(none="undefined"),
        "test/far.test.js": far,
    }
    change = bell(far=3, new=2) | {
        "test/start.cjs": "globalThis.fits = () => true\n",
        "test/n.test.js": cases(new=2),
    }
    command = "node --require ./test/start.cjs --test --test-reporter=tap {tests}"
    task = frozen(tmp_path, base, change, **OPTIONS | {"test": command, "repeat": 1})
    assert judged(task, bell(new=2)).gates["visible"].failing == ["far"]


@pytest.mark.xdist_group("npm-index")
def test_jest_transforms_a_file_once_while_freezing_and_anew_for_each_run_of_a_verdict(tmp_path, monkeypatch):
    need("npm")
    manifest = {"scripts": {"test": "jest"}, "devDependencies": {"jest": "29", "jest-junit": "16"}}
    manifest["jest"] = {"transform": {r"\.js$": "./noting.cjs"}}
    case = "test('%s', () => expect(require('../bell')('%s')).toBe(1))\n"
    base = bell(old=1) | {
        "package.json": json.dumps(manifest),
        "noting.cjs": "exports.process = (code, path) => (console.error(`transforms ${path}`), { code })\n",
        "test/a.test.js": case % ("old", "old"),
    }
    change = bell(old=1, new=1) | {"test/a.test.js": case % ("old", "old") + case % ("new", "new")}
    real, cold = suite.run_suite, []

    async def run_suite(workspace, tests, overlays, log, **options):
        run = await real(workspace, tests, overlays, log, **options)
        cold.append("/bell.js" in log.with_suffix(".stderr").read_text())
        return run

    monkeypatch.setattr(suite, "run_suite", run_suite)
    task = frozen(tmp_path, base, change, repeat=2, review=False)
    assert task.required().fail_to_pass == ["test/a.test.js:: new"]
    assert cold[:2] == [True, True] and len(cold) > 4 and not any(cold[2:])
    logs = list(harness.score(task, patch_of(task, bell(old=1, new=1))).path.glob("tests/*-part.stderr"))
    assert len(logs) == 2 and all("/bell.js" in log.read_text() for log in logs)


def test_mining_waits_for_a_slow_suite_once(tmp_path, caplog, monkeypatch):
    need("node")
    monkeypatch.setattr(first_runs, "QUICK_SECONDS", 2)
    slow = (
        HEAD.replace("require('../bell')", "0")
        + "test('slow', () => new Promise((f) => setTimeout(f, 2500)))\n"
    )
    repo = history(tmp_path, bell() | {"test/slow.test.js": slow}, bell(a=1) | {"test/a.test.js": cases(a=1)})
    repo.commit(bell(a=1, b=2) | {"test/b.test.js": cases(b=2)}, "Ring b")
    options = MineOptions.of(OPTIONS | {"repeat": 1, "narrow_suite": True, "jobs": 1})
    with caplog.at_level(logging.DEBUG, "runner"):
        mined = anyio.run(mine, repo.path, tmp_path / "tasks", options)
    assert sum(bool(each.task) for each in mined.commits) == 2 and whole_runs(caplog) == 1


@pytest.mark.xdist_group("npm-index")
def test_mining_starts_from_the_set_up_that_a_neighbour_needed(tmp_path, caplog):
    need("npm")
    scripts = {"test": "node --test", "prepare": "node build.js"}
    base = bell() | {
        "package.json": json.dumps({"name": "bell", "scripts": scripts, "dependencies": {"ms": "2.0.0"}}),
        "build.js": "require('fs').writeFileSync('built.js', '')\n",
        "test/built.test.js": HEAD + "test('is built', () => require('../built.js'))\n",
    }
    repo = history(tmp_path, base, bell(a=1) | {"test/a.test.js": cases(a=1)})
    repo.commit(bell(a=1, b=2) | {"test/b.test.js": cases(b=2)}, "Ring b")
    options = MineOptions.of({"repeat": 1, "review": False, "jobs": 1, "detect_checks": False})
    with caplog.at_level(logging.DEBUG, "runner"):
        mined = anyio.run(mine, repo.path, tmp_path / "tasks", options)
    tasks = [read_task(tmp_path / "tasks" / each.task) for each in mined.commits if each.task]
    assert ["is built" in task.required().pass_to_pass for task in tasks] == [True, True]
    assert sum("environment-wanting" in each.msg for each in caplog.records) == 1


def test_declarations_and_their_tests_cost_no_whole_run(tmp_path, caplog):
    need("node")
    types = {"bell.d.ts": "export type Tone = 1\n", "bell.test-d.ts": "expectType<1>(1)\n"}
    fix = bell(far=3, new=2) | {"bell.d.ts": "export type Tone = 1 | 2\n"}
    change = fix | {"bell.test-d.ts": "expectType<2>(2)\n", "test/new.test.js": cases(new=2)}
    task = frozen(tmp_path, bell(far=3) | types | {"test/far.test.js": cases(far=3)}, change, **OPTIONS)
    with caplog.at_level(logging.DEBUG, "runner"):
        assert judged(task, fix).outcome == "accepted"
    assert task.spec.tests.planted_in and whole_runs(caplog) == 1
