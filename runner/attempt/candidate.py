"""The `candidate` stage: the agent runs once."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from runner.agents import AGENTS
from runner.agents.base import AgentContext, ModelAccess
from runner.attempt.state import Attempt
from runner.errors import Stop
from runner.host.files import write_atomic
from runner.host.programs import base_python
from runner.providers.pinning import recheck_model
from runner.sandbox.listener import GatewayListener, open_listener
from runner.sandbox.process import Exit, limit_reason
from runner.tasks.folder import Task
from runner.tasks.prompt import full_prompt
from runner.workspaces.workspace import Workspace, log_tail

if TYPE_CHECKING:
    from runner.gateway import Gateway

CLAIM_FILE = "evidence.json"


async def run_agent(attempt: Attempt, task: Task, workspace: Workspace) -> None:
    contract, result = attempt.contract, attempt.result
    prompt = full_prompt(task, contract.agent.prompt)
    write_atomic(attempt.out / "prompt.md", prompt.encode())
    if contract.model is None:
        exited = await _run(attempt, task, workspace, prompt)
    else:
        async with _gateway(attempt, prompt) as gateway, open_listener(gateway.handle) as listener:
            exited = await _run(attempt, task, workspace, prompt, gateway, listener)
        if gateway.stop:
            raise gateway.stop
        await recheck_model(contract.model)
    if not result.reasons:  # An agent that passed a limit has earned its rejection, whatever it filled.
        attempt.disk.require_room()
    # A pinned agent that fails before it has asked the model anything was never under the model's control.
    pinned = AGENTS[contract.agent.name].model_use != "optional"
    if pinned and exited.exit_code and not exited.limit and not result.usage.requests:
        message = f"{contract.agent.name} exited with {exited.exit_code} before doing any work:\n"
        raise Stop(
            "agent-launch-failed", f"{message}{log_tail(attempt.out / 'agent', 5)}\n", "Run `replay doctor`."
        )


async def _run(
    attempt: Attempt,
    task: Task,
    workspace: Workspace,
    prompt: str,
    gateway: "Gateway | None" = None,
    listener: GatewayListener | None = None,
) -> Exit:
    contract, record = attempt.contract, attempt.result.agent
    model = None
    if contract.model and gateway and listener:
        url = f"http://127.0.0.1:{listener.port}"
        model = ModelAccess(contract.model.name, url, gateway.token, contract.model.context_length)
    context = AgentContext(
        prompt=prompt,
        prompt_file=workspace.inputs / "prompt.md",
        evidence_file=workspace.scratch / CLAIM_FILE,
        workspace=workspace.tree.path,
        home=workspace.home,
        python=base_python(),
        programs=workspace.config.toolchain.paths,
        command=contract.agent.command,
        options=contract.agent.options,
        model=model,
        timeout_seconds=contract.budgets.timeout_seconds,
        reference_patch=task.reference_patch() if contract.agent.name == "reference" else None,
    )
    invocation = AGENTS[contract.agent.name].invocation(context)
    context.prompt_file.write_bytes(prompt.encode())
    for name, text in invocation.home_files.items():
        (workspace.home / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.home / name).write_bytes(text.encode())
    launch = dataclasses.replace(
        workspace.launch(invocation.argv, context.timeout_seconds, _variables(context) | invocation.env),
        cwd=workspace.tree.path,
        stdin=invocation.stdin,
        listener=listener,
        preference_domain=invocation.preference_domain,
    )

    def on_start() -> None:
        record.started = True
        attempt.journal.save()
        attempt.log.info("agent-started", agent=record.name)

    exited = await workspace.run(
        launch, attempt.out / "agent", halt=gateway.halted if gateway else None, on_start=on_start
    )
    record.ended = exited.limit or ("halted" if exited.halted else "exited")
    record.exit_code, record.seconds = exited.exit_code, round(exited.seconds, 3)
    if exited.limit:
        attempt.result.reasons.append(limit_reason(exited.limit, launch, "the agent"))
    attempt.log.info("agent-ended", ended=record.ended, exit_code=record.exit_code)
    return exited


def _variables(context: AgentContext) -> dict[str, str]:
    variables = {
        "REPLAY_PROMPT_FILE": str(context.prompt_file),
        "REPLAY_EVIDENCE_FILE": str(context.evidence_file),
    }
    if model := context.model:
        variables |= {
            "REPLAY_MODEL": model.name,
            "REPLAY_MODEL_URL": model.url,
            "REPLAY_MODEL_TOKEN": model.token,
        }
    return variables


@contextlib.asynccontextmanager
async def _gateway(attempt: Attempt, prompt: str) -> AsyncIterator["Gateway"]:
    """The gateway, whose findings reach the result however the stage ends."""
    from runner.gateway import open_gateway  # noqa: PLC0415 (A run with no model starts sooner without httpx.)

    contract, result = attempt.contract, attempt.result
    assert contract.model is not None
    versions = (result.identities.tools[name].version for name in AGENTS[contract.agent.name].tools)

    def on_forward() -> None:
        result.model_attempts = 1
        attempt.journal.save()

    gateway = None
    try:
        async with open_gateway(
            contract.model,
            contract.budgets,
            attempt.out,
            agent=contract.agent.name,
            agent_version=next(versions, "unknown").rpartition(" ")[2],
            prompt=prompt,
            on_forward=on_forward,
        ) as gateway:
            yield gateway
    finally:
        if gateway:
            result.usage = gateway.usage
            result.reasons += gateway.exceeded
            result.notes += gateway.notes
