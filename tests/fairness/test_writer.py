"""`--writer`: a model writes the prompt, and the product checks it."""

import json

import pytest

import runner
from runner.errors import BadInput, Refused
from support import harness
from support.cli import replay
from support.comparisons import project_of
from support.scripted_model import ScriptedModel, fail, say
from support.sweeps import command, write_toml
from support.tasks import history

TEST = "python3 -m unittest discover -s tests -t ."
OPTIONS = {"setup": "", "test": TEST, "repeat": 1, "review_seconds": 600}
CASE = "import unittest\nimport trays\n\n\nclass Case(unittest.TestCase):\n"
BASE = {
    "trays.py": "def needed(eggs, size):\n    return eggs // size\n",
    "tests/__init__.py": "",
    "tests/test_trays.py": f"{CASE}    def test_full(self):\n        self.assertEqual(trays.needed(12, 6), 2)\n",
}
BODY = """    if size <= 0:
        raise ValueError("a tray must hold something")
    full_trays, left_over = divmod(eggs, size)
    return full_trays + bool(left_over)
"""
FIX = {
    "trays.py": f"def needed(eggs, size):\n{BODY}",
    "tests/test_trays.py": BASE["tests/test_trays.py"]
    + """
    def test_rest(self):
        self.assertEqual(trays.needed(43, 6), 8)
        self.assertRaisesRegex(ValueError, "a tray must hold something", trays.needed, 1, 0)
""",
}
MESSAGE = "Count the trays for eggs that are left"
SYMPTOM = (
    "The last eggs get no tray\n\nSeven eggs in trays of six need two. A size of zero should raise ValueError"
)
REPORT = f'{SYMPTOM} with the message "a tray must hold something".'


@pytest.fixture(scope="module")
def task(shared_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return harness.freeze(history(folder, BASE, FIX, MESSAGE), folder / "task", **OPTIONS)


def written(task, out, *answers, **options):
    """The task after an edit by a writer that gives these answers, and the last request's messages."""
    with ScriptedModel([say(each) if isinstance(each, str) else each for each in answers]) as model:
        new = runner.edit(task, out, writer=model.name, model_url=model.url, **options)
        return new, [each["content"] for each in model.inferences[-1].conversation]


def test_a_writer_sees_the_commit_and_its_failures_and_the_task_records_it_with_its_cost(task, tmp_path):
    prices = {"input": 1e6, "output": 2e6}
    new, (_, material) = written(task, tmp_path / "new", f"<think>Hm.</think>\n{REPORT}", prices=prices)
    assert all(each in material for each in (MESSAGE, "+    full_trays", "+    def test_rest", "7 != 8"))
    review = new.spec.review
    assert (new.prompt(), review.concerns) == (f"{REPORT}\n", [])
    usage = review.writing.usage
    assert review.writing.cost_usd == usage.input_tokens + 2 * usage.output_tokens > 0
    assert new.spec.summary.writer == review.writing.model == review.rewritten_by
    assert runner.edit(new, tmp_path / "own", prompt=REPORT).spec.summary.writer is None


@pytest.mark.parametrize(
    "told",
    [f"\n\n```\n{BODY}```", " Use `divmod(eggs, size)` and add `bool(left_over)`.", " Keep `left_over`."],
)
def test_an_answer_that_quotes_the_fix_never_becomes_the_prompt(task, tmp_path, told):
    new, messages = written(task, tmp_path / "new", REPORT + told, REPORT + told, accept_leak=True)
    assert (new.prompt(), new.spec.digest, new.spec.summary.writer) == (task.prompt(), task.spec.digest, None)
    assert new.spec.review.writing.usage.requests == 2 and "left_over" in messages[-1]
    assert "The plain prompt was kept" in replay("show", new.path, expect=0).out


def test_a_writer_is_told_what_its_answer_lacks_and_a_second_lapse_is_mended(task, tmp_path):
    new, messages = written(task, tmp_path / "a", SYMPTOM, REPORT)
    assert (new.prompt(), messages[-2]) == (f"{REPORT}\n", SYMPTOM)
    assert "a tray must hold something" in messages[-1]
    mended, _ = written(task, tmp_path / "b", SYMPTOM, SYMPTOM)
    assert mended.prompt().startswith(SYMPTOM) and "a tray must hold something" in mended.spec.review.added
    vague, _ = written(task, tmp_path / "c", "Fix it", "Fix it")
    assert vague.prompt() == task.prompt()


def test_a_model_that_gives_no_answer_stops_an_edit_but_costs_no_frozen_task(task, tmp_path):
    with ScriptedModel([fail(400, "no such thing")]) as model:
        chosen = ("--writer", model.name, "--model-url", model.url)
        assert "no such thing" in replay("edit", task.path, *chosen, "--out", tmp_path / "a", expect=3).err
        assert not (tmp_path / "a").exists()
        repo, options = task.path.parent / "repo", OPTIONS | {"model_url": model.url}
        (mined,) = (
            each
            for each in runner.mine(repo, tmp_path / "b", writer=model.name, **options).commits
            if each.task
        )
        assert (
            mined.writer_failed and (tmp_path / "b" / mined.task / "prompt.md").read_text() == task.prompt()
        )
        with pytest.raises(BadInput, match="absent"):
            runner.freeze(repo, "HEAD", tmp_path / "c", writer="absent", **options)


def test_a_message_that_quotes_the_fix_is_refused_only_if_the_writer_fails(tmp_path):
    repo = history(tmp_path, BASE, FIX, f"Count trays so:\n```\n{BODY}```")
    with ScriptedModel([say(REPORT)]) as model:
        options = OPTIONS | {"writer": model.name, "model_url": model.url, "review": False}
        task = runner.freeze(repo.path, "HEAD", tmp_path / "a", **options)
        assert (task.prompt(), task.spec.leaks.accepted) == (f"{REPORT}\n", [])
        assert "7 != 8" in json.dumps(model.inferences[0].body)
        model.script = [say(BODY)]
        with pytest.raises(Refused, match="spells out most of the fix"):
            runner.freeze(repo.path, "HEAD", tmp_path / "b", **options)


@pytest.mark.slow
def test_compare_passes_over_unfair_tasks_and_previews_what_the_writer_cost(tmp_path):
    repo = project_of(tmp_path, 1)
    for number in range(1, 5):
        files = {f"{number}.txt": "good\n", f"tests/{number}.sh": f"grep -q good {number}.txt\n"}
        repo.commit(files, "Fix it")

    def answer(request):
        return say("The first file reads bad" if "0.txt" in json.dumps(request.body) else "Fix it")

    agent = write_toml(tmp_path / "a.toml", command("true"))
    with ScriptedModel(answer) as model:
        writer = (
            "--writer",
            model.name,
            "--model-url",
            model.url,
            "--price",
            "input=1000",
            "--price",
            "output=0",
        )
        arguments = (repo.path, "--agent", agent, "--tasks", 1, "--review", "--out", tmp_path / "out")
        assert "5 tasks has cost $0.90" in replay("compare", *arguments, *writer, expect=0).out
    (kept,) = tmp_path.glob("out/tasks/[!.]*/prompt.md")
    assert kept.read_text() == "The first file reads bad\n"
