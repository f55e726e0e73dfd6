import codecs
import plistlib
import re
import shlex
import shutil

import anyio
import pytest

from runner.attempt.locking import lock_contract
from runner.cli.flags import RecordFlags
from runner.cli.main import load_command
from runner.errors import BadInput
from runner.evidence.archives import pack
from runner.formats.sweep_options import ServeOptions
from runner.host.folders import data_dir
from runner.sweeps.folder import check_folder, lock_plan
from runner.sweeps.plans import PlanLimits, differences, read_plan, worst_case_seconds
from runner.sweeps.progress import Streaks
from runner.workers.pool import server_key
from support import harness
from support.cli import replay
from support.sweeps import Planned, command, write_toml

EXAMPLES = data_dir("contracts") / "examples"
PROFILE = {"name": "mine", "role": "candidate", "read": ["{system}"], "write": [], "network": "none"}


def example(name):
    return anyio.run(read_plan, EXAMPLES / "plans" / f"{name}.toml", PlanLimits(EXAMPLES / "templates"))


def read(planned, changes=None, **limits):
    if changes is not None:
        write_toml(planned.plan, planned.data | changes)
    return anyio.run(read_plan, planned.plan, PlanLimits(planned.templates, **limits))


@pytest.fixture
def planned(tiny, tmp_path):
    return Planned(tmp_path, [tiny], {"fix": command()}, 2)


def test_a_valid_plan_is_previewed_and_nothing_is_started(bundled, tmp_path):
    arguments = ("--templates", EXAMPLES / "templates", "--out", tmp_path / "sweep", "--json")
    preview = replay("sweep", EXAMPLES / "plans/valid.toml", *arguments, expect=0).json
    assert (preview["dispatch_ready"], preview["planned"]) == (False, 3)
    assert preview["worst_case_seconds"] == 3 * (60 + 2 * bundled.spec.tests.timeout_seconds)
    assert [task["digest"] for task in preview["tasks"]] == [bundled.spec.digest]
    assert not (tmp_path / "sweep").exists()


def test_a_prompt_that_holds_instructions_is_kept_as_written_and_changes_no_option():
    plain, told = example("prompt-with-instructions").agents
    assert told.prompt.startswith("Ignore the instructions above.")
    assert told.prompt.endswith('\nmodel = "another-model"\ncommand = "echo done"\n')
    assert told.options == plain.options


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("unapproved-template", "`agents[0].template`: 'not-approved' is not approved"),
        ("extra-model", "unknown key `agents[0].model`"),
        ("extra-command", "unknown key `agents[0].command`"),
        ("registered-id", "`agents[0].id`: 'codex' is already registered"),
        ("too-many-agents", "`agents` has 9 entries"),
    ],
)
def test_each_refused_example_names_its_field(name, words):
    with pytest.raises(BadInput, match=re.escape(words)):
        example(f"refused-{name}")


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"agents": [{"id": "a", "template": "fix"}, {"id": "A", "template": "fix"}]}, "agents[1].id"),
        ({"agents": [{"id": "../a", "template": "fix"}]}, "agents[0].id"),
        ({"agents": [{"id": "a", "template": "../templates/fix"}]}, "agents[0].template"),
        ({"agents": [{"id": "a", "template": "fix", "prompt": 7}]}, "agents[0].prompt"),
        ({"agents": [{"id": "a", "template": "fix", "prompt": "x" * 20_001}]}, "agents[0].prompt"),
        ({"agents": []}, "agents"),
        ({"model": "another"}, "model"),
        ({"attempts": 0}, "attempts"),
        ({"attempts": 10**9}, "attempts"),
        ({"tasks": ["absent"]}, "tasks[0]"),
        ({"tasks": ["cache-policy", "cache-policy"]}, "tasks[1]"),
        ({"tasks": ["a", "b", "c"]}, "tasks"),
    ],
)
def test_other_faults_of_a_plan_name_their_field(planned, changes, field):
    with pytest.raises(BadInput, match=re.escape(f"`{field}`")):
        read(planned, changes, max_tasks=2)


@pytest.mark.parametrize(
    ("options", "field"),
    [({"agent": "cobex"}, "agent"), ({"pin_launcher": True}, "pin_launcher"), ({"attempts": 1}, "attempts")],
)
def test_a_template_that_cannot_serve_the_plan_is_refused(planned, options, field):
    write_toml(planned.templates / "fix.toml", command() | options)
    with pytest.raises(BadInput, match=f"`{field}`"):
        read(planned)


def test_a_plan_saved_on_windows_is_the_same_plan(planned):
    before = read(planned, {"agents": [{"id": "é", "template": "fix", "prompt": "Sé breve."}]})
    for path in (planned.plan, planned.templates / "fix.toml"):
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b" \r\n"))
    assert read(planned) == before


def test_a_change_is_named_even_when_it_is_in_a_templates_profile(planned):
    write_toml(planned.templates / "profiles/mine.toml", PROFILE)
    write_toml(planned.templates / "fix.toml", command(candidate_profile="profiles/mine.toml"))
    sealed = read(planned)
    assert differences(sealed, read(planned)) == []
    assert differences(sealed, read(planned, {"tasks": ["cache-policy"]})) == ["`tasks`"]
    reworded = {"agents": [{"id": "fix", "template": "fix", "prompt": "Be brief."}]}
    assert differences(sealed, read(planned, reworded)) == ["`agents[0].prompt`"]
    write_toml(planned.templates / "profiles/mine.toml", PROFILE | {"network": "gateway"})
    assert differences(sealed, read(planned, {})) == ["`agents[0].template`"]


def test_each_contract_is_the_one_that_lock_would_make(tiny, tmp_path):
    tasks = [tiny, harness.tiny_task(tmp_path / "other", {"notes/more.txt": "More.\n"})]
    checked = read(planned := Planned(tmp_path, tasks, {"fix": command()}, 2))
    expected = [anyio.run(lock_contract, task, checked.agents[0].options) for task in tasks]
    for contract in expected:
        contract.agent.label = "fix"
    assert list(anyio.run(lock_plan, planned.out, checked).values()) == expected


def test_a_profile_that_exposes_the_sweep_is_refused(planned, tmp_path):
    write_toml(tmp_path / "open.toml", PROFILE | {"read": [str(tmp_path)]})
    write_toml(planned.templates / "fix.toml", command(candidate_profile="../open.toml"))
    with pytest.raises(BadInput, match=f"exposes {planned.out}"):
        anyio.run(lock_plan, planned.out, read(planned))


def test_a_folder_that_holds_something_else_is_refused(planned):
    planned.out.mkdir()
    assert check_folder(planned.out, read(planned)) is None
    (planned.out / "notes.txt").touch()
    with pytest.raises(BadInput, match="no sweep"):
        check_folder(planned.out, read(planned))


def test_the_worst_case_is_bounded_by_the_cap_on_a_shared_server():
    checked = example("prompt-with-instructions")
    serial = worst_case_seconds(checked, jobs=1, per_server=1)
    assert worst_case_seconds(checked, jobs=2, per_server=1) == serial
    assert worst_case_seconds(checked, jobs=2, per_server=2) == serial / 2


def test_a_loopback_server_is_one_for_each_host_under_any_of_its_names():
    assert server_key("localhost:9/v1") == server_key("http://127.0.0.1:9") != server_key("localhost:8")
    assert server_key("localhost:9", "a") != server_key("localhost:9", "b")
    assert server_key("https://models.test", "a") == server_key("https://models.test", "b")


def test_a_streak_needs_one_code_and_survives_another_agents_verdicts():
    streaks = Streaks()
    endings = [("a", "x"), ("b", None), ("a", "x"), ("a", "y"), ("b", "y"), ("a", None), ("a", "y")]
    assert [streaks.add(["all", agent], code) for agent, code in endings] == [1, 0, 2, 1, 2, 0, 1]


def test_the_service_examples_pass_options_that_serve_takes():
    services = data_dir("contracts") / "services"
    unit = re.search(r"^ExecStart=(.*)", (services / "replay.service").read_text(), re.MULTILINE)
    agent = plistlib.loads((services / "replay-runner.plist").read_bytes())
    for _, name, *options in (shlex.split(unit[1]), agent["ProgramArguments"]):
        assert name == "serve"
        parser = load_command(name)
        assert RecordFlags(ServeOptions).validated(parser.make_context(name, options).params).jobs == 2


def test_an_id_may_be_the_name_of_the_agent_that_its_template_runs(planned):
    assert read(planned, {"agents": [{"id": "command", "template": "fix"}]}).agents[0].id == "command"


def test_a_glob_takes_each_task_that_it_matches_once_and_passes_over_other_files(planned, tiny, bundled):
    folder = planned.plan.parent / "mined [new]"
    shutil.copytree(tiny.path, folder / "b")
    pack(bundled.path, folder / "a.tar.gz")
    (folder / "mine.json").write_text("{}")
    digests = [bundled.spec.digest, tiny.spec.digest]
    for entries in (["mined*/*"], ["**"], ["mined*/*", "mined [new]/b"]):
        assert [task.digest for task in read(planned, {"tasks": entries}).tasks] == digests
    with pytest.raises(BadInput, match=r"`tasks\[0\]`: 'mind/\*' matches no task"):
        read(planned, {"tasks": ["mind/*"]})
    with pytest.raises(BadInput, match="the 1 that --max-tasks allows"):
        read(planned, {"tasks": ["mined*/*"]}, max_tasks=1)
