"""An option is declared once, so every way of giving it behaves alike."""

import json

import pytest
import tomli_w

import runner
from runner.cli.flags import RecordFlags
from runner.cli.main import load_command
from runner.formats import keywords
from runner.formats.contract import LockOptions
from runner.formats.report_options import ReportOptions
from runner.formats.settings import Settings
from runner.formats.sweep_options import CompareOptions, SweepOptions
from runner.formats.task_options import (
    EditOptions,
    FreezeOptions,
    ImportOptions,
    MineOptions,
    TaskOptions,
    WriterOptions,
)
from runner.sweeps.plans import read_template


def refusal(function, *arguments, **options):
    with pytest.raises(runner.BadInput) as raised:
        function(*arguments, **options)
    return str(raised.value)


def typed_refusal(capsys, command, *words):
    code = load_command(command).main([*map(str, words), "--json"], standalone_mode=False)
    assert code == 2
    return json.loads(capsys.readouterr().out)["error"]["message"]


@pytest.mark.parametrize(
    ("key", "value", "words", "said"),
    [
        ("repeat", 0, ["--repeat", "0"], "greater than 0, not 0"),
        ("repeat", "often", ["--repeat", "often"], "valid integer, not 'often'"),
        ("repeat", 1.5, ["--repeat", "1.5"], "valid integer, not 1.5"),
        ("review_seconds", -5, ["--review-seconds", "-5"], "equal to 0, not -5"),
        ("test_timeout_seconds", 0, ["--test-timeout-seconds", "0"], "greater than 0"),
        ("limit", -1, ["--limit", "-1"], "greater than 0"),
        ("as_of", "31/03/2021", ["--as-of", "31/03/2021"], "a date such as"),
        ("subdir", "a/../..", ["--subdir", "a/../.."], "inside the repository"),
        ("subdir", "/srv", ["--subdir", "/srv"], "inside the repository"),
        ("test", " ", ["--test", " "], "is empty"),
        ("setup", "make 'all", ["--setup", "make 'all"], "not valid shell"),
        ("test_paths", ["ok", "a\\"], ["--test-path", "ok", "--test-path", "a\\"], "gitignore syntax"),
        ("whole_suite", "no", None, "valid boolean, not 'no'"),
        ("allow", "src", None, "valid list"),
        ("whole_suit", True, None, "the nearest is `whole_suite`"),
    ],
)
def test_the_command_line_the_api_and_replay_toml_refuse_a_value_in_the_same_words(
    tmp_path, capsys, key, value, words, said
):
    out = tmp_path / "tasks"
    by_api = refusal(runner.mine, tmp_path, out, **{key: value})
    assert f"`{key}" in by_api and said in by_api
    if words:  # The others cannot be typed.
        assert typed_refusal(capsys, "mine", tmp_path, "--out", out, *words) == by_api
    if key != "limit":
        assert refusal(runner.freeze, tmp_path, "HEAD", out, **{key: value}) == by_api
    (file := tmp_path / "replay.toml").write_text(tomli_w.dumps({key: value}))
    assert refusal(runner.mine, tmp_path, out) == by_api.replace("the options", str(file))
    assert not out.exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"timeout_seconds": 0}, ["--timeout-seconds", "0"]),
        ({"max_cost": "free"}, ["--max-cost", "free"]),
        ({"retries": 101}, ["--retries", "101"]),
        ({"limits": {"memory": 5}}, ["--limit", "memory=5"]),
        ({"env": {"A B": "1"}}, ["--env", "A B=1"]),
    ],
)
def test_the_command_line_the_api_and_a_template_refuse_a_value_in_the_same_words(
    tmp_path, capsys, options, words
):
    by_api = refusal(runner.lock, "cache-policy", "reference", **options)
    typed = ["cache-policy", "--out", tmp_path / "contract", "--agent", "reference", *words]
    assert typed_refusal(capsys, "lock", *typed) == by_api
    (file := tmp_path / "agent.toml").write_text(tomli_w.dumps({"agent": "reference", **options}))
    assert refusal(read_template, file) == by_api.replace("the options", str(file))


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ("edit", {"title": "a\nb"}, ["--title", "a\nb"]),
        ("edit", {"review": True, "review_seconds": -1}, ["--review", "--review-seconds", "-1"]),
        ("edit", {"api_key_env": "KEY"}, ["--api-key-env", "KEY"]),
        ("report", {"min_rate": "80"}, ["--min-rate", "80"]),
        ("report", {"baseline": ""}, ["--baseline", ""]),
    ],
)
def test_edit_and_report_refuse_a_value_in_the_same_words(tmp_path, capsys, command, options, words):
    if command == "edit":
        by_api = refusal(runner.edit, tmp_path, tmp_path / "new", **options)
        words = ["--out", tmp_path / "new", *words]
    else:
        by_api = refusal(runner.report, tmp_path, **options)
    assert by_api.startswith("the options: ")
    assert typed_refusal(capsys, command, tmp_path, *words) == by_api


@pytest.mark.parametrize(
    ("key", "value"),
    [("max_cost", 0), ("max_cost", "lots"), ("jobs", 0), ("per_server", -1), ("pause_after", 0)],
)
def test_sweep_and_compare_refuse_a_value_in_the_same_words(tmp_path, capsys, key, value):
    words = [tmp_path, "--out", tmp_path / "out", f"--{key.replace('_', '-')}", value]
    by_api = refusal(runner.sweep, tmp_path, tmp_path, tmp_path / "out", **{key: value})
    assert f"`{key}`" in by_api
    assert refusal(runner.compare, tmp_path, ["reference"], tmp_path / "out", **{key: value}) == by_api
    assert typed_refusal(capsys, "sweep", *words, "--templates", tmp_path) == by_api
    assert typed_refusal(capsys, "compare", *words) == by_api


@pytest.mark.parametrize(
    ("record", "listed", "positional"),
    [
        (FreezeOptions, keywords.FreezeKeywords, set()),
        (MineOptions, keywords.MineKeywords, set()),
        (EditOptions, keywords.EditKeywords, set()),
        (LockOptions, keywords.LockKeywords, {"agent"}),
        (ReportOptions, keywords.ReportKeywords, set()),
        (SweepOptions, keywords.SweepKeywords, set()),
        (CompareOptions, keywords.CompareKeywords, set()),
    ],
)
def test_the_types_for_editors_list_the_fields_of_the_record(record, listed, positional):
    assert set(listed.__annotations__) == set(record.model_fields) - positional


def test_replay_toml_has_every_option_of_mine_but_those_of_one_call():
    # A repository may not choose where its fixes are sent, nor a command that prints a key.
    of_one_call = {"retry", "jobs", *WriterOptions.model_fields}
    assert set(Settings.model_fields) - {"format"} == set(MineOptions.model_fields) - of_one_call


def test_only_typed_flags_count_as_given_even_at_their_default():
    words = ["repo", "HEAD", "--out", "task", "--repeat", "3", "--no-mend", "--tool", "make", "--setup", ""]
    typed = load_command("freeze").make_context("freeze", words).params
    given = RecordFlags(FreezeOptions).validated(typed).given()
    assert given == {"repeat": 3, "mend": False, "tools": ["make"], "setup": ""}


@pytest.mark.parametrize(("words", "mend"), [([], False), (["--no-mend"], False), (["--mend"], True)])
def test_import_takes_both_spellings_of_mend(words, mend):
    typed = (
        load_command("import").make_context("import", ["instances.jsonl", "--out", "tasks", *words]).params
    )
    assert RecordFlags(ImportOptions).validated(typed).mend is mend


def test_digests_that_mine_and_import_stored_still_stand_for_the_same_options():
    assert (
        MineOptions(limit=3, jobs=2).digest
        == TaskOptions().digest
        == "883173d2dc1b8dc58da505aca6ff6346306a141f1661c1ba18e30e24520b84d1"
    )
    changed = MineOptions(setup="", tools=["cc"], repeat=1, mend=False, prompts={"abcdef0": "Text"})
    assert changed.digest == "966abcfb146aa36c52d06634e14234e8f8ff8f896df554c5fd9a6e6b65409ef7"


def test_the_digest_that_a_sweep_stored_still_stands_for_the_same_template(tmp_path):
    (file := tmp_path / "agent.toml").write_text(
        'agent = "codex"\nmodel = "m"\nmax_requests = 200\ntimeout_seconds = 60\nenv = {}\n[limits]\nfiles = 9\n'
    )
    assert read_template(file)[1] == "037ff7cda8940d8fc6ab17d1011589ff11b964746098a5719a27de6c3b19993d"
