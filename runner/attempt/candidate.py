"""The `candidate` stage: the agent runs once."""

import contextlib
import dataclasses
import functools
import shlex
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from runner.agents import AGENTS
from runner.agents.base import AgentContext, ModelAccess
from runner.attempt.intercepting import run_intercepted
from runner.attempt.placing import home_files, place_files
from runner.attempt.state import Attempt
from runner.errors import Stop, ungrouped
from runner.evidence.runs import PROMPT
from runner.formats.model import Usage
from runner.host.files import write_atomic
from runner.host.output import log_tail
from runner.host.programs import base_python
from runner.providers import model_source
from runner.providers.pinning import recheck_model
from runner.sandbox.listener import GatewayListener, open_listener
from runner.sandbox.process import Exit, limit_reason
from runner.tasks.folder import Task
from runner.tasks.prompt import full_prompt, shown_test_command
from runner.workspaces.workspace import Workspace

if TYPE_CHECKING:
    from runner.gateway import Gateway
    from runner.gateway.mediator import Mediator

CLAIM_FILE = "evidence.json"
_PROGRESS_SECONDS = 1


async def run_agent(attempt: Attempt, task: Task, workspace: Workspace) -> None:
    request = attempt.request
    prompt = full_prompt(task, attempt.contract) if request.prompt is None else request.prompt
    start = functools.partial(_start, attempt, task, workspace)
    if request.model and attempt.contract.interceptors:
        await run_intercepted(attempt, prompt, start)
    else:
        await start(request.substitute, prompt)


async def _start(
    attempt: Attempt, task: Task, workspace: Workspace, mediator: "Mediator | None", prompt: str
) -> None:
    contract, result, denied = attempt.contract, attempt.result, 0
    write_atomic(attempt.out / PROMPT, prompt.encode())
    if contract.model is None:
        exited = await launch_agent(attempt, task, workspace, prompt)
    else:
        async with _gateway(attempt, prompt, mediator) as gateway, open_listener(gateway.handle) as listener:
            with ungrouped():
                async with anyio.create_task_group() as group:
                    group.start_soon(_log_progress, attempt, gateway)
                    exited = await launch_agent(attempt, task, workspace, prompt, gateway, listener)
                    group.cancel_scope.cancel()
        if gateway.stop:
            raise gateway.stop
        denied = gateway.denied
        if attempt.request.model:
            await recheck_model(contract.model)
    if not result.reasons:  # An agent that passed a limit has earned its rejection, whatever it filled.
        attempt.disk.require_room()
    if not (result.usage.requests or denied):
        _require_no_failure(attempt, exited)


async def _log_progress(attempt: Attempt, gateway: "Gateway") -> None:
    """Looks now and then, so that watching costs a request nothing. The last look is as the agent ends."""
    logged = gateway.progress()

    def look() -> None:
        nonlocal logged
        if logged != (logged := gateway.progress()):
            attempt.log.info("agent-progress", **logged)

    try:
        while True:
            await anyio.sleep(_PROGRESS_SECONDS)
            look()
    finally:
        look()


def _require_no_failure(attempt: Attempt, exited: Exit) -> None:
    """An agent that fails before it has asked the model anything was never under the model's control."""
    agent, model = attempt.contract.agent, attempt.contract.model
    if model and exited.limit:
        how = f"reached its limit {exited.limit}"
    elif exited.exit_code and not exited.limit and (model or AGENTS[agent.name].model_use == "never"):
        how = f"exited with {exited.exit_code}"
    elif model and AGENTS[agent.name].model_use == "required":
        how = "ended"  # Such an agent changes nothing but at a model's word, and may exit with 0 after an error.
    else:
        if model:
            attempt.result.notes.append("The agent ended without asking the model anything.")
        return
    raise Stop(
        "agent-launch-failed",
        f"{agent.name} {how} before doing any work:\n{log_tail(attempt.out / 'agent', 5)}\n",
        "Check its command and configuration, and run `replay doctor`.",
    )


async def launch_agent(
    attempt: Attempt,
    task: Task,
    workspace: Workspace,
    prompt: str,
    gateway: "Gateway | None" = None,
    listener: GatewayListener | None = None,
) -> Exit:
    contract, record = attempt.contract, attempt.result.agent
    agent, toolchain = AGENTS[contract.agent.name], workspace.config.toolchain
    model, seconds = None, contract.budgets.timeout_seconds
    if (pin := contract.model) and gateway and listener:
        url, limit_key = f"http://127.0.0.1:{listener.port}", model_source(pin.provider).chat_token_limit
        model = ModelAccess(pin.name, url, gateway.token, pin.context_length, limit_key, pin.asks_context)
    context = AgentContext(
        prompt=prompt,
        prompt_file=workspace.inputs / "prompt.md",
        evidence_file=workspace.scratch / CLAIM_FILE,
        workspace=workspace.tree.path,
        home=workspace.home,
        temp=workspace.temp,
        python=base_python(),
        programs=toolchain.paths | {name: toolchain.programs[name].path for name in agent.tools},
        command=contract.agent.command,
        options=contract.agent.options,
        model=model,
        timeout_seconds=seconds + (pin.retry_seconds if pin and pin.retries else 0),
        reference_patch=task.reference_patch() if contract.agent.name == "reference" else None,
        args=contract.agent.args,
        home_files=home_files(contract.agent),
        test_command=f"cd {shlex.quote('./' + task.spec.subdir)} || exit\n{shown_test_command(task)}",
        allowed_paths=task.spec.scope.allow,
    )
    invocation = agent.invocation(context)
    context.prompt_file.write_bytes(prompt.encode())
    await run_sync(place_files, contract.agent, workspace, invocation.home_files)
    launch = dataclasses.replace(
        workspace.launch(invocation.argv, seconds, invocation.env | contract.agent.env | _variables(context)),
        cwd=workspace.tree.path,
        stdin=invocation.stdin,
        listener=listener,
        preference_domain=invocation.preference_domain,
        credit_seconds=gateway.retry_seconds if gateway else None,
    )

    def on_start() -> None:
        record.started = True
        attempt.journal.save()
        attempt.log.info("agent-started", agent=record.name, timeout_seconds=seconds)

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


class _JournalledAccount:
    """Keeps the usage in the journal, where it outlives a crash, and passes it on to the request's account."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._outer = attempt, attempt.request.account

    async def admit(self) -> None:
        if self._outer:
            await self._outer.admit()

    def record(self, usage: Usage) -> None:
        if self._outer:
            self._outer.record(usage)
        self._attempt.result.model_attempts, self._attempt.result.usage = 1, usage
        with contextlib.suppress(OSError):  # The disk watch names a full disk.
            self._attempt.journal.save()


@contextlib.asynccontextmanager
async def _gateway(attempt: Attempt, prompt: str, mediator: "Mediator | None") -> AsyncIterator["Gateway"]:
    """The gateway, whose findings reach the result however the stage ends."""
    from runner.gateway import open_gateway  # noqa: PLC0415 (A run with no model starts sooner without httpx.)

    contract, result = attempt.contract, attempt.result
    assert contract.model is not None
    versions = (result.identities.tools[name].version for name in AGENTS[contract.agent.name].tools)
    gateway = None
    try:
        async with open_gateway(
            contract.model,
            contract.budgets,
            attempt.out,
            agent=contract.agent.name,
            agent_version=next(versions, "unknown").rpartition(" ")[2],
            prompt=prompt,
            mediator=mediator,
            account=_JournalledAccount(attempt) if attempt.request.model else None,
        ) as gateway:
            yield gateway
    finally:
        if gateway:
            result.usage = gateway.usage
            if attempt.request.substitute:
                result.usage.cost_usd = result.usage.estimated_cost_usd = None
            result.reasons += gateway.exceeded
            result.notes += gateway.notes
