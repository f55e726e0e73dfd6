"""Files, arguments and variables that a contract gives the agent."""

import shlex

import pytest

import runner
from runner.agents.configuration import MAX_BYTES, read_files
from runner.errors import BadInput, Refused
from runner.tasks import prompt
from support import harness
from support.cli import replay


@pytest.fixture(scope="module")
def instructed(tmp_path_factory):
    """A task whose repository has instructions of its own, and ignores the folder `.local`."""
    files = {
        "AGENTS.md": "theirs\n",
        "CLAUDE.md": "theirs\n",
        ".rules/a.md": "a\n",
        ".gitignore": ".local/\n",
    }
    return harness.tiny_task(tmp_path_factory.mktemp("instructed"), files)


@pytest.fixture
def notes(tmp_path):
    (path := tmp_path / "my notes.md").write_text("ours\n")
    return str(path)


def printed(run):
    return (run.path / "agent.stdout").read_text().split("\n")[:-1]


def test_files_are_placed_and_hidden_kept_out_of_the_patch_and_gone_for_the_next_agent(
    instructed, notes, tmp_path
):
    (tool := tmp_path / "skill/bin/tool").parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\necho ran\n")
    tool.chmod(0o755)
    files = dict.fromkeys(("AGENTS.md", "new/NOTES.md", ".local/notes.md", "~/.config/notes.md"), notes)
    files |= {"CLAUDE.md": "", ".rules": "", "absent.md": "", "skills/one": str(tmp_path / "skill")}
    look = "cat AGENTS.md CLAUDE.md .rules/a.md new/NOTES.md .local/notes.md ~/.config/notes.md; skills/one/bin/tool"
    run = harness.attempt(
        instructed,
        f"git status --short; git stash -uq; git clean -fdq; {look}; {harness.TINY_FIX}",
        files=files,
    )
    assert printed(run) == ["ours"] * 4 + ["ran"]
    assert (run.result.outcome, run.result.patch.paths, run.result.patch.dropped) == (
        "accepted",
        ["answer.txt"],
        [],
    )
    assert run.result.notes == []
    plain = harness.attempt(instructed, f"{look}; git ls-files -v | grep -v ^H; grep NOTES .git/info/exclude")
    assert printed(plain) == ["theirs", "theirs", "a"]


def test_the_agents_changes_to_those_paths_stay_out_too_but_its_files_beside_them_count(instructed, notes):
    files = {"AGENTS.md": notes, "new/NOTES.md": notes, "CLAUDE.md": ""}
    command = "for f in AGENTS.md CLAUDE.md new/NOTES.md new/own.txt; do echo more >> $f; done"
    result = harness.attempt(instructed, command, files=files).result
    assert result.patch.paths == ["new/own.txt"]
    assert "Left out: CLAUDE.md, AGENTS.md." in result.notes[0]


def test_the_flags_pin_content_so_the_source_may_then_change(tiny, tmp_path):
    source, contract, text = tmp_path / "a=b.md", tmp_path / "contract.toml", "\ufeffcafé\r\n$HOME\r\n"
    source.write_bytes(text.encode())
    command = 'cat ~/NOTES.md; printf "%s\\n" "$MODE"'
    given = ("--file", "~/NOTES.md=a=b.md", "--env", "MODE=1=$x", "--agent-arg", "--deep", "--agent-arg=a b;")
    replay(
        "lock",
        tiny.path,
        "--agent",
        "command",
        "--command",
        command,
        *given,
        "--out",
        contract,
        cwd=tmp_path,
        expect=0,
    )
    source.write_text("changed")
    run = runner.run(contract)
    assert (run.path / "agent.stdout").read_bytes() == f"{text}1=$x\n--deep\na b;\n".encode()
    assert "~/NOTES.md" in replay("show", contract, expect=0).out


@pytest.mark.parametrize("carrier", ["file", "home", "env", "agent_args"])
def test_a_configuration_that_holds_the_answer_is_refused_unless_that_is_accepted(bundled, tmp_path, carrier):
    patch = bundled.reference_patch().decode()
    added = "\n".join(line[1:] for line in patch.splitlines() if line.startswith("+") and line[1:2] != "+")
    (source := tmp_path / "hint.md").write_text(f"Write it like this:\n\n{added}\n")
    options = {
        "file": {"files": {"AGENTS.md": str(source)}},
        "home": {"files": {"~/.agents/skills/hint/SKILL.md": str(source)}},
        "env": {"env": {"HINT": added}},
        "agent_args": {"agent_args": ["--hint", added]},
    }[carrier]
    with pytest.raises(Refused, match="the change to catalog/cache_policy"):
        harness.lock(bundled, command="true", **options)
    assert harness.lock(bundled, command="true", accept_leak=True, **options).accepted_leaks


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("../out.md", "inside the workspace"),
        ("~/../out.md", "inside the workspace"),
        ("/etc/AGENTS.md", "not a path in the workspace"),
        (".git/hooks/pre-commit", "must not be in .git"),
        ("notes", "is a folder"),
        ("run.sh/a.md", "is a file or a link"),
        ("answer.txt", "cannot be kept out of the patch"),
        ("agents.md", "spells agents.md as AGENTS.md"),
    ],
)
def test_a_destination_that_cannot_be_used_is_refused(instructed, notes, place, message):
    with pytest.raises(BadInput, match=message):
        harness.lock(instructed, command="true", files={place: notes})


@pytest.mark.parametrize(
    ("data", "message"),
    [(None, "notes.md"), ("Be brief.".encode("utf-16"), "UTF-16"), (b"x" * (MAX_BYTES + 1), "limit")],
    ids=["missing", "UTF-16", "large"],
)
def test_a_source_that_cannot_be_used_is_refused(tmp_path, data, message):
    if data:
        (tmp_path / "notes.md").write_bytes(data)
    with pytest.raises(BadInput, match=message):
        read_files({"AGENTS.md": "notes.md"}, tmp_path)


def test_a_tilde_that_the_shell_replaced_still_means_the_agents_home(notes, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    assert list(read_files({"/home/me/.claude/CLAUDE.md": notes}).files) == ["~/.claude/CLAUDE.md"]
    with pytest.raises(BadInput, match="quote it"):
        read_files({"/home/me/project/AGENTS.md": notes})


def test_a_file_cannot_stand_where_the_runner_writes_the_agents_settings(tiny, model, notes):
    with pytest.raises(BadInput, match=r"beside the file ~/\.replay"):
        harness.lock(tiny, "baseline", model=model.name, model_url=model.url, files={"~/.replay": notes})


@pytest.mark.parametrize("name", ["PATH", "HOME", "REPLAY_MODEL_URL"])
def test_the_runners_own_variables_cannot_be_set(tiny, name):
    with pytest.raises(BadInput, match=f"sets {name} itself"):
        harness.lock(tiny, command="true", env={name: "x"})


def test_the_providers_key_cannot_be_put_in_a_contract(tiny, model, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", key := "test-key-for-the-provider")
    served = {"model": model.name, "model_url": model.url, "api_key_env": "PROVIDER_KEY"}
    with pytest.raises(BadInput, match="holds the key") as caught:
        harness.lock(tiny, command="true", env={"OPENAI_API_KEY": key}, **served)
    assert key not in str(caught.value)


def test_a_tool_cannot_take_the_name_of_another(tiny, tmp_path):
    for folder in "ab":
        (program := tmp_path / folder / "helper").parent.mkdir()
        program.write_text(f"#!/bin/sh\necho {folder}\n")
        program.chmod(0o755)
    with pytest.raises(BadInput, match="would take its place"):
        harness.lock(tiny, command="helper", tool=[str(tmp_path / folder / "helper") for folder in "ab"])


def test_a_release_with_another_wrapper_gives_a_contract_the_one_that_it_pins(tiny, monkeypatch):
    command = shlex.join(["sh", "-c", 'cat "$REPLAY_PROMPT_FILE"'])
    before = harness.lock(tiny, command=command)
    monkeypatch.setitem(prompt._WORDING, "open", "Write many tests.")
    after = harness.lock(tiny, command=command)
    assert before.wrapper.wording != after.wrapper.wording
    assert ["Write many tests." in " ".join(printed(harness.run(each))) for each in (before, after)] == [
        False,
        True,
    ]


def test_a_release_that_starts_the_agent_otherwise_stops_before_it_starts(tiny, model, monkeypatch):
    contract = harness.lock(tiny, "baseline", model=model.name, model_url=model.url)
    monkeypatch.setattr("runner.agents.baseline._PROGRAM", ".replay/other.py")
    result = harness.run(contract).result
    assert (result.stop.code, result.agent.started) == ("runtime-identity-mismatch", False)
    assert ".replay/other.py" in result.stop.message
