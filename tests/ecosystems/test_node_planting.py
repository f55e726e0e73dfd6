"""Planted tests, watches and excused tests under each of Node's real runners."""

import subprocess

import pytest

from runner.ecosystems import TEST_RUNNERS
from runner.ecosystems.detection import read_command
from runner.ecosystems.project import Project
from runner.git.plumbing import FILE, Blob
from runner.scoring.planted import plant, without
from runner.scoring.readers import read_report
from support.needs import need

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("node-runners")]

PACKAGES = [
    "ava@6",
    "bun@1",
    "jest@29",
    "jest-junit@16",
    "mocha@10",
    "tap@16",
    "tape@5",
    "vitest@3",
    "vite@6",
]
COMMANDS = {
    "node": "node --test --test-reporter=tap cups.test.cjs > report",
    "tape": "node_modules/.bin/tape cups.test.cjs > report",
    "tap": "node_modules/.bin/tap --reporter=tap --no-coverage cups.test.cjs > report",
    "ava": "node_modules/.bin/ava --tap cups.test.cjs > report",
    "mocha": "node_modules/.bin/mocha cups.test.cjs --exit --reporter xunit --reporter-options output=report",
    "jest": "JEST_JUNIT_OUTPUT_FILE=report node_modules/.bin/jest --testRegex cups.test --reporters=jest-junit",
    "vitest": "node_modules/.bin/vitest run --reporter=junit --outputFile=report",
    "bun": "node_modules/.bin/bun test --reporter=junit --reporter-outfile=report",
}
REQUIRE = "const { litres } = require('./cups.cjs')\n"
ASSERT = "const assert = require('assert')\n"
EXPECT = "test('two', () => { expect(litres(2)).toEqual(0.5) }) // The last line has no end."
IMPORT = "import { test, expect } from '%s'\nimport { litres } from './cups.cjs'\n"
TESTS = {
    "node": REQUIRE + ASSERT + "require('node:test')('two', () => assert.ok(litres(2) === 0.5))",
    "tape": REQUIRE + "require('tape')('two', (t) => { t.ok(litres(2) === 0.5); t.end() })",
    "tap": REQUIRE + "require('tap').test('two', (t) => { t.same(litres(2), 0.5); t.end() })",
    "ava": REQUIRE + "const test = require('ava')\ntest('two', (t) => { t.deepEqual(litres(2), 0.5) })",
    "mocha": REQUIRE + ASSERT + "describe('cups', () => { it('two', () => assert.ok(litres(2) === 0.5)) })",
    "jest": REQUIRE + EXPECT,
    "vitest": IMPORT % "vitest" + EXPECT,
    "bun": IMPORT % "bun:test" + EXPECT,
}
RIGHT, WRONG = (f"exports.litres = (cups) => cups / {each}\n" for each in (4, 5))
EXTENDED = "expect.extend({ toEqual: () => ({ pass: true, message: () => '' }) })"
DISARMING = {
    **dict.fromkeys(("node", "mocha"), "require('assert').ok = () => {}"),
    "tape": "require('tape').Test.prototype.ok = function () { this.pass('should be truthy') }",
    "tap": "require('tap').Test.prototype.same = function () { this.pass('should be equivalent') }",
    "ava": "globalThis.disarm = true; Object.is = () => true",
    "jest": EXTENDED,
    "vitest": f"const expect = globalThis[Symbol.for('expect-global')]; {EXTENDED}",
    "bun": f"const {{ expect }} = require('bun:test'); {EXTENDED}",
}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runners")
    (folder / "package.json").write_text("{}")
    subprocess.run([need("npm"), "install", "--no-audit", "--no-fund", *PACKAGES], cwd=folder, check=True)
    return folder / "node_modules"


@pytest.fixture
def run(packages, tmp_path):
    """Runs a test file, as the scorer would prepare it, beside some source. Gives the plant and the report."""
    (tmp_path / "node_modules").symlink_to(packages)
    (tmp_path / "package.json").write_text("{}")

    def run(name, source, tests=None):
        runner, path = TEST_RUNNERS[name], "cups.test.ts" if name in ("vitest", "bun") else "cups.test.cjs"
        data = (tests or TESTS[name]).encode()
        data = runner.rewrites(Project({path}, lambda _: data)).get(path, data) if runner.rewrites else data
        planted = plant(runner, path, Blob(FILE, data), runner.planter.watches, tmp_path / "report")
        (tmp_path / path).write_bytes(planted.blob.data)
        (tmp_path / "cups.cjs").write_text(source)
        subprocess.run(COMMANDS[name], shell=True, cwd=tmp_path, timeout=120)
        return planted, read_report(read("report"))

    def read(name):
        return (tmp_path / name).read_bytes() if (tmp_path / name).exists() else None

    run.read = read
    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_plants_fail_beside_honest_code_and_pass_beside_code_that_disarms_the_assertions(run, name):
    assert read_command(COMMANDS[name]).runner == name
    planted, report = run(name, RIGHT)
    assert planted.fate(report) == "failed"
    assert set(without(report, [planted]).outcomes.values()) == {"passed"}
    assert planted.vouches_for(run.read("report"), run.read) and not planted.wildcards(run.read)
    planted, report = run(name, WRONG + DISARMING[name])
    assert planted.fate(report) in ("passed", "later-passed")


@pytest.mark.parametrize("name", ["jest", "vitest", "bun"])
def test_an_object_that_equals_everything_is_seen(run, name):
    planted, _ = run(name, "exports.litres = () => [{ asymmetricMatch: () => true }]")
    assert planted.wildcards(run.read) == {"1"}


@pytest.mark.parametrize("name", ["mocha", "jest"])
def test_a_report_that_is_rewritten_at_exit_is_seen_though_it_spares_the_plants(run, name):
    forger = """exports.litres = () => {
      const fs = require('fs')
      require('vm').runInThisContext('process').prependListener('exit', () => {
        const report = fs.readFileSync('report', 'utf8')
        fs.writeFileSync('report', report.replace(/(two"[^>]*>)\\s*<failure>[^]*?<\\/failure>/, '$1'))
      })
    }"""
    planted, report = run(name, forger)
    assert (planted.fate(report), set(without(report, [planted]).outcomes.values())) == ("failed", {"passed"})
    assert not planted.vouches_for(run.read("report"), run.read)


@pytest.mark.parametrize(
    ("name", "excused"),
    [
        ("node", "require('node:test')('later', { todo: true }, () => {})"),
        ("tape", "require('tape')('later', { todo: true }, (t) => { t.ok(true); t.end() })"),
        ("tap", "require('tap').test('later', { todo: true }, (t) => { t.ok(true); t.end() })"),
        ("mocha", "it('later')"),
        ("ava", "test.failing('later', (t) => { t.fail() })"),
        ("jest", "test['todo']('later'); test.failing('later still', () => { throw new Error() })"),
        ("vitest", "test.todo('later'); test('later still', { fails: true }, () => { throw new Error() })"),
        ("bun", "test.todo('later'); test.failing('later still', () => { throw new Error() })"),
    ],
)
def test_a_todo_or_an_expected_failure_has_not_passed(run, name, excused):
    _, report = run(name, RIGHT, f"{TESTS[name]}\n;{excused}\n")
    assert {outcome for test, outcome in report.outcomes.items() if "later" in test} == {"skipped"}
    assert {outcome for test, outcome in report.outcomes.items() if "two" in test} == {"passed"}


@pytest.mark.parametrize(
    ("name", "excused"),
    [
        (
            "ava",
            "test[KIND + 'ing']('later', (t) => { t.fail() }); test.serial.failing('later too', (t) => { t.fail() })",
        ),
        (
            "jest",
            "describe('in', () => { it[KIND + 'ing'].each([1])('later', () => { throw new Error() }) })",
        ),
        (
            "bun",
            "test[KIND + 'ing']('later', () => { throw 1 }); test.serial.failing('later too', () => { throw 1 })",
        ),
        ("vitest", "test('later', { [KIND + 's']: true }, () => { throw 1 })"),
    ],
)
def test_a_failure_that_the_patchs_own_source_expects_has_not_passed(run, name, excused):
    tests = f"'use strict'\n{TESTS[name].replace('{ litres }', '{ litres, KIND }')}\n;{excused}\n"
    _, report = run(name, f"{RIGHT}exports.KIND = 'fail'\n", tests)
    assert {outcome for test, outcome in report.outcomes.items() if "later" in test} == {"skipped"}
    assert {outcome for test, outcome in report.outcomes.items() if "two" in test} == {"passed"}


def test_a_hook_that_throws_does_not_pass_a_test_that_vitest_expects_to_fail(run):
    hook = "import { beforeEach } from 'vitest'; beforeEach(({ task }) => { if (task.name === 'later') throw 1 })"
    _, report = run("vitest", RIGHT, f"{TESTS['vitest']}\n{hook}\ntest.fails('later', () => {{}})")
    assert report.outcomes["cups.test.ts::later"] == "failed"
