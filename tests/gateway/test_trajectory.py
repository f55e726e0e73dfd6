import json

import anyio
import pytest

from runner.formats.model import Budgets, ModelPin
from runner.gateway import open_gateway
from support.gateway import gateway_to
from support.scripted_model import ScriptedModel, Step, say
from support.scripted_wires import CHAT, MESSAGES, OLLAMA, PATHS, RESPONSES

OPENING = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Fix it."}]
FOLLOW_UP = {
    RESPONSES: [
        {"type": "function_call", "call_id": "call_0_0", "name": "bash", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "call_0_0", "output": "a.py"},
    ],
    CHAT: [
        {"role": "assistant", "content": "Never said."},
        {"role": "tool", "tool_call_id": "call_0_0", "content": "a.py"},
    ],
    MESSAGES: [
        {"role": "assistant", "content": "Never said."},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_0_0", "content": "a.py"}]},
    ],
    OLLAMA: [{"role": "assistant", "content": "Never said."}, {"role": "tool", "content": "a.py"}],
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("stream", [True, False])
def test_every_format_gives_the_same_trajectory_from_the_servers_own_answers(tmp_path, path, stream):
    with (
        ScriptedModel([Step("Look.", ("ls",)), say("Done.")]) as model,
        gateway_to(model, tmp_path) as session,
    ):
        session.ask(path, OPENING, stream=stream)
        session.ask(path, OPENING + FOLLOW_UP[path], stream=stream)
    trajectory = session.trajectory()
    assert [(step["step_id"], step["source"], step["message"]) for step in trajectory["steps"]] == [
        (1, "system", "Be brief."),
        (2, "user", "Fix it."),
        (3, "agent", "Look."),
        (4, "agent", "Done."),
    ]
    step = trajectory["steps"][2]
    [call] = step["tool_calls"]
    assert (call["function_name"], call["arguments"]) == ("bash", {"command": "ls"})
    assert step["observation"] == {"results": [{"source_call_id": call["tool_call_id"], "content": "a.py"}]}
    assert (step["metrics"]["prompt_tokens"], trajectory["final_metrics"]["total_prompt_tokens"]) == (
        100,
        200,
    )
    assert trajectory["agent"] == {"name": "tester", "version": "1", "model_name": model.name}


def test_a_cancelled_run_with_no_request_still_has_a_trajectory_of_one_step(tmp_path):
    async def cancelled(pin):
        with anyio.CancelScope() as scope:
            async with open_gateway(pin, Budgets(), tmp_path, agent="a", agent_version="1", prompt="Fix it."):
                scope.cancel()
                await anyio.sleep_forever()

    with ScriptedModel() as model:
        anyio.run(cancelled, ModelPin(name=model.name, url=model.url))
    steps = json.loads((tmp_path / "trajectory.json").read_text())["steps"]
    assert steps == [{"step_id": 1, "source": "user", "message": "Fix it."}]
