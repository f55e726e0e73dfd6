"""Checks whether this machine can run tasks, and says how to mend what it cannot."""

import dataclasses
import os
import shutil
from pathlib import Path
from typing import Literal

from anyio.to_thread import run_sync

from runner.attempt.commands import stub_request
from runner.attempt.locking import context_warning
from runner.attempt.state import CheckOnly
from runner.attempt.supervisor import run_attempt
from runner.catalogue.bundled import DEFAULT_TASK
from runner.ecosystems import OPTIONAL_TOOLS
from runner.errors import BadInput, ReplayError, Stop
from runner.evidence.journal import scratch_journal
from runner.evidence.seal import refuse_sealed
from runner.formats.base import Record
from runner.formats.loading import dump_json
from runner.formats.model import DEFAULT_MODEL, ModelOptions
from runner.host.files import require_new
from runner.host.folders import cache_dir, state_dir
from runner.host.programs import install_hint
from runner.host.waiting import in_thread
from runner.providers.pinning import pin_model
from runner.sandbox.backend import Backend
from runner.sandbox.backends import native_backend, platform_backends
from runner.self_checks.bundle import write_bundle
from runner.self_checks.steps import Steps
from runner.tools.pinning import pin
from runner.tools.programs import interpreter, locate

_OPTIONAL = {
    **OPTIONAL_TOOLS,
    "codex": "For --agent codex: npm install -g @openai/codex",
    "ollama": "For a local model; see ollama.com.",
}
_LOW_DISK_BYTES = 2 << 30


class Check(Record):
    name: str
    status: Literal["ok", "warn", "fail"]
    found: str
    fix: str = ""


async def run_doctor(model: ModelOptions, bundle: Path | None = None) -> list[Check]:
    """Check the machine. A model server is asked only when `model` names a model or a server.

    `bundle` is a new file for the evidence. It leaves out the model, whose address may hold a secret.
    """
    if bundle:
        require_new(bundle)
        refuse_sealed(bundle)
    async with in_thread(scratch_journal()) as journal:
        evidence = journal.work / "evidence"
        (evidence / "steps").mkdir(parents=True)
        checks = await _machine(journal.work, evidence)
        if bundle:
            (evidence / "doctor.json").write_bytes(
                dump_json({"checks": [each.model_dump() for each in checks]})
            )
            await run_sync(write_bundle, evidence, bundle)
    if model.model or model.model_url:
        checks.append(await _model(model))
    return checks


async def _machine(work: Path, evidence: Path) -> list[Check]:
    backend = await run_sync(native_backend)
    checks = [Check(name="python", status="ok", found=f"{interpreter().version} at {interpreter().path}")]
    checks += [await run_sync(_program, name) for name in ("git", "bsdtar", backend.launcher) if name]
    if all(check.status == "ok" for check in checks):
        checks += await _sandbox(backend, work, evidence)
    if any(check.status == "fail" for check in checks):
        found_limits = backend.restrictions(Path("/"))
        checks += [Check(name=name, status="warn", found=found, fix=fix) for name, found, fix in found_limits]
    checks += await run_sync(_passed_over, backend)
    checks += [await run_sync(_program, name) for name in _OPTIONAL]
    free = shutil.disk_usage(cache_dir()).free
    found = f"state in {state_dir()}; cache in {cache_dir()}, with {free / (1 << 30):.1f} GiB free"
    if free < _LOW_DISK_BYTES:
        checks.append(Check(name="folders", status="warn", found=found, fix="Free some space."))
    else:
        checks.append(Check(name="folders", status="ok", found=found))
    return checks


def _passed_over(backend: Backend) -> list[Check]:
    """Why the strongest back end is not in use, and what is lost by that."""
    first = platform_backends()[0]
    if first.name == backend.name or (stop := first.obstacle()) is None:
        return []
    lost = ", ".join(sorted(first.capabilities(False) - backend.capabilities(False)))
    found = f"{stop.message} In its place {backend.name} lacks {lost}."
    return [Check(name=first.name, status="warn", found=found, fix=stop.fix)]


def _program(name: str) -> Check:
    label = os.path.basename(name)
    if (program := locate(name)) is None:
        status: Literal["warn", "fail"] = "warn" if name in _OPTIONAL else "fail"
        return Check(
            name=label, status=status, found="not found", fix=_OPTIONAL.get(name) or install_hint(name)
        )
    # `ollama --version` would ask whatever server is running.
    version = "" if name == "ollama" else f"{pin(program, cached=True).version} at "
    return Check(name=label, status="ok", found=f"{version}{program.path}")


async def _sandbox(backend: Backend, work: Path, evidence: Path) -> list[Check]:
    steps = await run_sync(Steps, backend, work / "steps", evidence / "steps")
    rules = await run_sync(backend.describe, steps.launch)
    (evidence / f"{backend.name}-profile.txt").write_bytes(os.fsencode(rules))
    if stop := await steps.first_failure():
        return [_failed("sandbox", stop)]
    return [Check(name="steps", status="ok", found=", ".join(steps.by_name)), await _probes(evidence / "run")]


async def _probes(out: Path) -> Check:
    try:
        request = dataclasses.replace(await stub_request(DEFAULT_TASK, out, False), candidate=CheckOnly())
        result = (await run_attempt(request)).result
    except (Stop, BadInput) as error:
        return _failed("sandbox", error)
    if result.stop or not result.probes:
        return Check(name="sandbox", status="fail", found=str(result.stop))
    probes = result.probes
    found = (
        f"{probes.passed} passed, {probes.failed} failed, {probes.skipped} skipped, of {probes.total} probes"
    )
    return Check(name="sandbox", status="ok", found=f"{result.identities.sandbox}: {found}")


async def _model(options: ModelOptions) -> Check:

    try:
        model = await pin_model(options.model_copy(update={"model": options.model or DEFAULT_MODEL}))
    except (Stop, BadInput) as error:
        return _failed("model", error)
    warning = context_warning(model, "codex")
    found = f"{model.name}, digest {model.digest}, on server version {model.server_version}"
    return Check(name="model", status="warn" if warning else "ok", found=found, fix=warning or "")


def _failed(name: str, error: ReplayError) -> Check:
    found, fix = (error.message, error.fix) if isinstance(error, Stop) else (str(error), "")
    return Check(name=name, status="fail", found=found, fix=fix)
