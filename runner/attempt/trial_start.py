"""The last stage of `check`: the real agent starts, and the gateway answers it in the model's place."""

from typing import TYPE_CHECKING

import anyio

from runner.attempt.candidate import launch_agent
from runner.attempt.state import Attempt
from runner.errors import Stop, ungrouped
from runner.sandbox.listener import open_listener
from runner.sandbox.process import Exit
from runner.tasks.folder import Task
from runner.tasks.prompt import full_prompt
from runner.workspaces.workspace import Workspace, log_tail

if TYPE_CHECKING:
    from runner.gateway import Canned

PATIENCE_SECONDS = 120
"""How long the agent has to make its first request."""
_PARTING_SECONDS = 2


async def start_agent(attempt: Attempt, task: Task, workspace: Workspace, canned: "Canned") -> None:
    """What the agent does after the first answer is not judged, since no model would have given that answer."""
    from runner.gateway import open_gateway  # noqa: PLC0415 (A run with no model starts sooner without httpx.)

    contract, prompt = attempt.contract, full_prompt(task, attempt.contract)
    assert contract.model is not None
    opening = open_gateway(
        contract.model,
        contract.budgets,
        attempt.out,
        agent=contract.agent.name,
        agent_version="",
        prompt=prompt,
        mediator=canned,
    )
    try:
        async with opening as gateway, open_listener(gateway.handle) as listener:
            with ungrouped():
                async with anyio.create_task_group() as group:
                    group.start_soon(_halt, canned.answered, gateway.halted)
                    exited = await launch_agent(attempt, task, workspace, prompt, gateway, listener)
                    group.cancel_scope.cancel()
    finally:
        attempt.result.agent.started = False  # No stop of a check is late.
    if not canned.openings:
        attempt.result.notes.append(_judge_silence(attempt, exited, gateway.last_refusal))


async def _halt(answered: anyio.Event, halted: anyio.Event) -> None:
    with anyio.move_on_after(PATIENCE_SECONDS):
        await answered.wait()
    await anyio.sleep(_PARTING_SECONDS)
    halted.set()


def _judge_silence(attempt: Attempt, exited: Exit, refusal: str | None) -> str:
    """For an agent that got no answer: raise a Stop, or return a warning."""
    name = attempt.contract.agent.name
    refused = f" The gateway refused its last request: {refusal}" if refusal else ""
    if exited.halted:
        return f"{name} started, but got no request through to the model in {PATIENCE_SECONDS} s.{refused}"
    if not (exited.limit or exited.exit_code or refusal):
        return f"{name} ended without asking the model anything."
    how = f"reached its limit {exited.limit}" if exited.limit else f"exited with {exited.exit_code}"
    message = f"{name} {how} before it got an answer.{refused}\n{log_tail(attempt.out / 'agent', 5)}\n"
    raise Stop(
        "agent-launch-failed", message, "Check its command and configuration, and run `replay doctor`."
    )
