"""The review by execution, and `replay edit`."""

import json
import shutil

import pytest

import runner
from runner.errors import BadInput, Refused
from runner.tasks.prompt import full_prompt
from support import harness
from support.cli import replay
from support.repos import Repo
from support.tasks import COMMANDS, history

OPTIONS = {
    "setup": "",
    "test": "python3 -m unittest discover -s tests -t .",
    "repeat": 1,
    "review_seconds": 600,
}
CASE = "import unittest\nimport shop\n\n\nclass Case(unittest.TestCase):\n"
SHOP = """def email(text):
    return text.strip()


def phone(text):
    return text.strip()


def postcode(text):
    return text.strip()
"""
OLD_TEST = "    def test_phone(self):\n        self.assertEqual(shop.phone(' 1 '), '1')\n"
BASE = {"shop.py": SHOP, "tests/__init__.py": "", "tests/test_shop.py": CASE + OLD_TEST}
TAKE = """

def take_stock(held, wanted):
    if wanted > held:
        raise ValueError("the shelf cannot cover this")
    return "a b c".removesuffix(" c") and held - wanted
"""
FIX = {
    "shop.py": SHOP.removesuffix("\n").replace("text.strip()", "text.strip().lower()", 1) + "\n" + TAKE,
    "tests/test_shop.py": CASE
    + OLD_TEST
    + """
    def test_take(self):
        self.assertEqual(shop.take_stock(5, 2), int("3!".removesuffix("!")))
        with self.assertRaisesRegex(ValueError, "the shelf cannot cover this"):
            shop.take_stock(2, 5)
""",
}
MESSAGE = "Take goods from stock or raise ValueError, and keep addresses in small letters"


@pytest.fixture(scope="module")
def task(shared_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unfair")
    repo = history(folder, BASE, FIX, f"{MESSAGE} (#7)\n\nSigned-off-by: A <a@localhost>")
    return harness.freeze(repo, folder / "task", **OPTIONS)


def codes(task):
    return [each.code for each in task.spec.review.concerns]


def test_each_concern_gives_its_evidence_and_the_prompt_gains_only_what_the_tests_need(task):
    shown = replay("show", task.path, "--json", expect=0).json
    name, text, weak = shown["concerns"]
    assert [set(each) for each in shown["concerns"]] == [{"code", "message"}] * 3
    assert (name["code"], text["code"], weak["code"]) == ("unstated-name", "unstated-text", "weak-tests")
    assert "`take_stock`" in name["message"] and "test_take fail" in name["message"]
    assert "the shelf cannot cover this" in text["message"] and "test_take fail" in text["message"]
    assert "shop.py:2" in weak["message"]
    assert (shown["title"], task.spec.summary.concerns) == (MESSAGE, ["weak-tests"])
    assert task.prompt() == (
        f"{MESSAGE}\n\nThe tests for this change expect:\n\n"
        '- `take_stock(held, wanted)`, in `shop.py`. The test "take" uses it as in '
        '`self.assertEqual(shop.take_stock(5, 2), int("3!".removesuffix("!")))`.\n'
        '- a message with the text `the shelf cannot cover this`. The test "take" uses it as in '
        '`with self.assertRaisesRegex(ValueError, "the shelf cannot cover this"): shop.take_stock(2, 5)`.\n'
    )
    assert task.prompt().strip().endswith(shown["review"]["added"])


def test_a_name_of_the_standard_library_is_cleared_by_its_trial(task):
    assert [each.failing for each in task.spec.review.trials if each.value == "removesuffix"] == [None]


def test_neither_the_agent_nor_a_run_gets_the_evidence(task):
    run = harness.score(task, task.reference_patch())
    assert (run.result.outcome, run.result.task.summary.concerns) == ("accepted", ["weak-tests"])
    assert "The reference with" not in (run.path / "result.json").read_text()
    told = full_prompt(task, harness.lock(task, command="true"))
    assert "weak-tests" not in told and "The reference with" not in told


def test_a_prompt_has_the_changelog_and_a_second_fix_but_not_the_words_that_tell_the_first(tmp_path):
    tests = """
    def test_capitals(self):
        self.assertEqual(shop.email("A@B"), "a@b")

    def test_inner_gap(self):
        self.assertEqual(shop.postcode("N1 9"), "N19")
        self.assertEqual(shop.postcode("E2 7"), "E27")
"""
    source = SHOP.replace("strip()", "strip().casefold()", 1).removesuffix("strip()\n") + 'replace(" ", "")\n'
    change = {
        "shop.py": source,
        "CHANGELOG.md": "## 1.1\n\n- An email address is kept without capitals.\n",
        "tests/test_shop.py": CASE + OLD_TEST + tests,
    }
    repo = history(tmp_path, BASE, change, "Mend email\n\nIt now calls `casefold`.\n\n* add tests")
    task = harness.freeze(repo, tmp_path / "task", **OPTIONS)
    assert task.prompt() == (
        "Mend email\n\nThe changelog will say:\n\n- An email address is kept without capitals.\n\n"
        'A further change is needed ("inner gap"), so that:\n\n'
        '```\nself.assertEqual(shop.postcode("N1 9"), "N19")\n```\n'
    )
    assert (codes(task), task.spec.summary.concerns) == (["unstated-behaviour", "prompt-gives-fix"], [])
    assert "'N1 9' != 'N19'" in "".join(task.spec.review.failures.values())
    named = runner.edit(
        task, tmp_path / "new", prompt="Keep email in small letters, and a postcode in one piece"
    )
    assert "unstated-behaviour" not in codes(named)


def test_a_part_that_only_an_older_test_guards_is_not_weak(tmp_path):
    base = BASE | {"trim.py": "def trim(text):\n    return text.strip()\n"}
    base["shop.py"] = "from trim import trim\n\n\ndef phone(text):\n    return trim(text)\n\n\nTRIM = trim\n"
    change = {
        "trim.py": "def trim(text):\n    return text.lstrip()\n",
        "shop.py": base["shop.py"].replace("trim(text)", "trim(text).rstrip()"),
        "tests/test_shop.py": f"{CASE}{OLD_TEST}\n    def test_end(self):\n        assert shop.TRIM(' a ') == 'a '\n",
    }
    task = harness.freeze(
        history(tmp_path, base, change, "Keep spaces after a word"), tmp_path / "task", **OPTIONS
    )
    assert (codes(task), task.spec.review.seconds > 0) == ([], True)
    assert not any("incomplete" in line for line in task.spec.review.not_tried)


def test_with_no_time_nothing_runs_and_a_later_review_makes_it_up(task, tmp_path):
    options = OPTIONS | {"review_seconds": 0, "mend": False}
    hurried = runner.freeze(task.path.parent / "repo", "HEAD", tmp_path / "a", **options)
    assert (hurried.prompt(), hurried.spec.review.trials) == (f"{MESSAGE}\n", [])
    assert hurried.spec.summary.concerns == ["unstated-name", "unstated-text"]
    assert "for lack of time" in hurried.spec.review.not_tried[0]
    again = runner.edit(hurried, tmp_path / "b", review=True, review_seconds=600)
    assert (again.spec.review.concerns, again.spec.digest) == (task.spec.review.concerns, task.spec.digest)


def test_a_new_prompt_is_reviewed_with_no_test_run(task, tmp_path):
    (tmp_path / "new.md").write_text("Add take_stock, which raises ValueError if an order is too large.\n")
    arguments = (
        "--prompt",
        tmp_path / "new.md",
        "--out",
        tmp_path / "new",
        "--no-mend",
        "--json",
        "--verbose",
    )
    done = replay("edit", task.path, *arguments, expect=0, env={"REPLAY_HOME": str(tmp_path / "home")})
    assert [each["code"] for each in done.json["concerns"]] == ["unstated-text", "weak-tests"]
    assert "test_take fail" in done.json["concerns"][0]["message"]
    assert done.json["prompt"] == (tmp_path / "new.md").read_text()
    assert done.json["digest"] != task.spec.digest and "environments" not in done.err
    assert runner.score(tmp_path / "new", task.reference_patch()).result.outcome == "accepted"
    assert runner.audit(task.path) == runner.audit(tmp_path / "new") == []


def test_a_title_and_a_dismissal_keep_the_digest_and_outlast_a_new_prompt(task, tmp_path):
    new = runner.edit(task, tmp_path / "a", title="Stock", dismiss=["weak-tests"], reason="It is cosmetic")
    assert (new.spec.digest, new.spec.title, new.spec.summary.concerns) == (task.spec.digest, "Stock", [])
    later = runner.edit(new, tmp_path / "b", prompt="Fix it")
    assert codes(later) == ["unstated-name", "unstated-name", "unstated-text", "vague-prompt"]
    assert [(each.code, each.reason) for each in later.spec.review.dismissed] == [
        ("weak-tests", "It is cosmetic")
    ]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "Nothing to change"),
        ({"prompt": " \n"}, "empty"),
        ({"dismiss": ["weak-tests"]}, "go together"),
        ({"dismiss": ["weak"], "reason": "No"}, "must be one of"),
        ({"dismiss": ["vague-prompt"], "reason": "No"}, "has no concern"),
        ({"title": "A", "model_url": "http://127.0.0.1:9"}, "--model-url is only used with --writer"),
        ({"prompt": FIX["shop.py"]}, "spells out most of the fix"),
    ],
)
def test_a_bad_edit_is_refused_and_writes_nothing(task, tmp_path, options, said):
    with pytest.raises(BadInput, match=said):
        runner.edit(task, tmp_path / "new", **options)
    assert list(tmp_path.iterdir()) == []


def test_a_changed_task_is_not_given_new_digests(task, tmp_path):
    shutil.copytree(task.path, tmp_path / "copy")
    (tmp_path / "copy/prompt.md").write_text("Other")
    with pytest.raises(BadInput, match="has changed") as raised:
        runner.edit(tmp_path / "copy", tmp_path / "new", title="A")
    assert not isinstance(raised.value, Refused)


def test_mining_prefers_tasks_with_no_concern_and_takes_prompts_in_bulk(tmp_path):
    repo = Repo(tmp_path / "shop")
    repo.commit(harness.TINY_BASE)
    first, *_ = (
        repo.commit({f"part{n}": "x", f"tests/part{n}.sh": f"[ -f part{n} ]\n"}, f"Fix {n}") for n in range(3)
    )
    (tmp_path / "prompts.json").write_text(json.dumps({first[:8]: "The file part0 should exist"}))
    out = tmp_path / "tasks"
    arguments = ("mine", repo.path, "--out", out, *COMMANDS, "--prompts", tmp_path / "prompts.json")
    found = replay(*arguments, "--limit", 2, "--json", expect=0).json["commits"]
    assert [(each["code"], each["concerns"]) for each in found] == [
        (None, ["vague-prompt"]),
        ("doubtful", ["vague-prompt"]),
        (None, []),
    ]
    assert (out / found[2]["task"] / "prompt.md").read_text() == "The file part0 should exist\n"
    assert len(list(out.glob("[!.]*/task.toml"))) == 2
    again = replay(*arguments, expect=0)
    assert (again.err, again.out.count("vague-prompt"), len(list(out.glob("[!.]*/task.toml")))) == ("", 2, 3)
