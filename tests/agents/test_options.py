from pathlib import Path

import pytest

from runner.agents import AGENTS
from runner.agents.base import AgentContext, ModelAccess
from runner.attempt.agent_identity import name_all
from support import harness
from support.cli import replay


def test_an_option_that_the_agent_lacks_is_refused(tmp_path, tiny):
    done = replay(
        "lock",
        tiny.path,
        "--agent",
        "reference",
        "--agent-option",
        "bare=false",
        "--out",
        tmp_path / "c",
        expect=2,
    )
    assert "unknown key `bare`" in done.err and not (tmp_path / "c").exists()


@pytest.mark.parametrize(("options", "bare"), [({}, True), ({"bare": False}, False)])
def test_an_option_reaches_the_invocation(options, bare):
    paths = dict.fromkeys(("prompt_file", "evidence_file", "workspace", "home", "python"), Path("/x"))
    context = AgentContext(
        **paths,
        prompt="",
        programs={"claude": Path("/claude")},
        command=None,
        options=options,
        model=ModelAccess("m", "url", "token", None),
        timeout_seconds=1,
        reference_patch=None,
    )
    assert ("--bare" in AGENTS["claude-code"].invocation(context).argv) == bare


def test_an_option_changes_the_digest_and_keeps_agents_apart_in_a_report(tiny):
    plain = harness.lock(tiny, "reference")
    other = plain.model_copy(deep=True)
    other.agent.options["bare"] = False
    assert other.digest != plain.digest
    assert "They differ in option bare," in name_all([plain, other]).notes[0]
