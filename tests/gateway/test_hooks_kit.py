"""The agent-hooks conformance kit, against the real gateway."""

import json
import runpy
from collections import Counter
from pathlib import Path

import pytest
from agent_hooks import InterceptionRecord

from runner.gateway.interceptors.host import Host
from runner.gateway.server import Gateway
from support.hooks_kit import run_kit

CLAIM = Path(__file__).parents[2] / "docs/claims/agent-hooks/gateway.json"


def test_every_vector_that_the_capabilities_cover_passes_as_the_recorded_claim_says():
    claim = run_kit()
    assert Counter(each["status"] for each in claim["vectors"]) == {"pass": 23, "skip": 52}
    assert all(
        "tool_calls" in each["detail"] or "incremental_output" in each["detail"]
        for each in claim["vectors"]
        if each["status"] == "skip"
    )
    assert claim == json.loads(CLAIM.read_text()), "The claim is stale. Run scripts/hooks-kit --record."


@pytest.mark.parametrize("changed", [None, "kit_version", "vectors_digest", "declaration"])
def test_a_claim_on_another_kit_or_declaration_is_stale(changed):
    table = runpy.run_path(str(CLAIM.parents[3] / "scripts/generate"))["hooks_table"]
    claim = json.loads(CLAIM.read_text()) | ({changed: "other"} if changed else {})
    assert ("**stale**" in table(claim)) == bool(changed)


async def _unmediated(self, exchange):
    pass


async def _unjudged(self, exchange, answer):
    return answer


@pytest.mark.parametrize(
    ("broken", "failing"),
    [
        ((Gateway, "_mediate_request", _unmediated), {"002", "003", "012"}),
        ((Host, "after", _unjudged), {"002", "003", "012"}),
        ((InterceptionRecord, "proceeds", True), {"011", "012", "022", "061", "074", "126"}),
    ],
    ids=["requests pass unseen", "answers pass unseen", "denials are ignored"],
)
def test_a_broken_host_fails_vectors(monkeypatch, broken, failing):
    monkeypatch.setattr(*broken)
    assert {each["id"][-3:] for each in run_kit()["vectors"] if each["status"] == "fail"} == failing
