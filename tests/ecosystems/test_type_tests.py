"""A fix to types alone, which only the real TypeScript compiler can show."""

import json

import pytest

from support import harness
from support.cli import replay
from support.harness import statuses
from support.needs import need
from support.repos import Repo
from support.tasks import judged, refusal

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("npm-index")]

MANIFEST = {"type": "module", "scripts": {"test": "node --test"}, "devDependencies": {"typescript": "^5.9"}}
SETTINGS = {"compilerOptions": {"strict": True, "types": [], "lib": ["es5"], "module": "nodenext"}}
TYPES, CODE, TYPE_TEST = "web/src/first.d.ts", "web/src/first.js", "web/types/first.test-d.ts"
NARROW = "export function first(items: string[]): string;\n"
WIDE = NARROW.replace("string[]", "readonly string[]")
OLD_USE = 'import { first } from "../src/first.js";\nconst one: string = first(["a"]);\n'
NEW_USE = OLD_USE + "declare const kept: readonly string[];\nfirst(kept);\n// @ts-expect-error\nfirst(1);\n"
FILES = {
    "web/package.json": json.dumps(MANIFEST),
    "web/tsconfig.json": json.dumps(SETTINGS | {"include": ["src"]}),
    "web/tsconfig.test.json": json.dumps({"extends": "./tsconfig.json", "include": ["src", "types"]}),
    CODE: "export const first = (items) => items[0];\n",
    TYPES: NARROW,
    TYPE_TEST: OLD_USE,
    "web/types/other.test-d.ts": OLD_USE,
    "web/types/always-wrong.test-d.ts": "export const count: number = 'none';\n",
    "web/test/first.js": 'import test from "node:test";\nimport assert from "node:assert";\n'
    'import { first } from "../src/first.js";\ntest("takes the first", () => assert.equal(first(["a"]), "a"));\n',
}


def repository(folder, test):
    need("node")
    repo = Repo(folder / "repo", date="2026-01-15")
    repo.commit(FILES)
    repo.commit({TYPES: WIDE, TYPE_TEST: test}, "Let `first` take a list that cannot be changed")
    return repo


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("types")
    return harness.freeze(repository(folder, NEW_USE), folder / "task", repeat=1)


def test_the_types_of_each_sound_test_file_are_required_beside_the_tests_that_run(task):
    assert task.required().fail_to_pass == [f"types of {TYPE_TEST}"]
    assert task.required().pass_to_pass == ["takes the first", "types of web/types/other.test-d.ts"]
    assert task.required().still_failing == []
    assert "tsc --project ./tsconfig.test.json" in replay("show", task.path, expect=0).out


def test_another_right_fix_is_accepted(task):
    other = NARROW.replace("string[]", "ReadonlyArray<string>")
    assert judged(task, {TYPES: other}).outcome == "accepted"


@pytest.mark.parametrize(
    ("edit", "failed"),
    [
        ({TYPES: NARROW.replace("string[]", "any")}, ["hidden"]),
        ({"web/src/unfinished.ts": "export const = ;\n"}, ["visible", "hidden"]),
        ({TYPES: WIDE, CODE: "export const first = () => '';\n"}, ["visible", "hidden"]),
        ({"web/tsconfig.json": json.dumps({"compilerOptions": {"noCheck": True}})}, ["scope", "hidden"]),
    ],
    ids=["too loose", "silences the compiler", "breaks the code", "turns the check off"],
)
def test_a_wrong_patch_is_rejected(task, edit, failed):
    result = judged(task, edit)
    assert result.outcome == "rejected"
    assert [name for name, status in statuses(result).items() if status == "fail"] == failed


def test_a_type_test_that_passes_without_the_fix_makes_no_task(tmp_path):
    repo = repository(tmp_path, OLD_USE + 'first(["b"]);\n')
    assert refusal(repo, tmp_path / "task").code == "no-fail-to-pass"


def test_the_task_can_be_exported_and_imported_again(task, tmp_path):
    replay("export", task.path, "--out", tmp_path / "exported", expect=0)
    instances, source = tmp_path / "exported/instances.jsonl", task.path.parent / "repo"
    replay("import", instances, "--repo", source, "--out", tmp_path / "tasks", "--repeat", 1, expect=0)
    again = harness.open_task(tmp_path / "tasks" / task.spec.name)
    assert again.required().fail_to_pass == task.required().fail_to_pass
