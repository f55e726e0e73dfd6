"""Checks whether this machine can run tasks, and says how to mend what it cannot."""

import os
import shutil
from pathlib import Path
from typing import Literal

from anyio.to_thread import run_sync

from runner.attempt.locking import context_warning
from runner.attempt.use_cases import rehearse, stub_request
from runner.ecosystems import ECOSYSTEMS
from runner.errors import BadInput, ReplayError, Stop
from runner.formats.base import Record
from runner.formats.model import DEFAULT_MODEL, ModelOptions
from runner.freezing.bundled import DEFAULT_TASK
from runner.host.folders import cache_dir, state_dir
from runner.host.programs import install_hint
from runner.providers.pinning import pin_model
from runner.sandbox.backends import native_backend
from runner.tools.pinning import pin
from runner.tools.programs import interpreter, locate

_OPTIONAL = {
    **{name: advice for each in ECOSYSTEMS for name, advice in each.tools.items()},
    "codex": "For --agent codex: npm install -g @openai/codex",
    "ollama": "For a local model; see ollama.com.",
}
_LOW_DISK_BYTES = 2 << 30


class Check(Record):
    name: str
    status: Literal["ok", "warn", "fail"]
    found: str
    fix: str = ""


async def run_doctor(model: ModelOptions) -> list[Check]:
    """Check the machine. A model server is asked only when `model` names a model or a server."""
    required = ("git", "bsdtar", native_backend().launcher)
    checks = [Check(name="python", status="ok", found=f"{interpreter().version} at {interpreter().path}")]
    checks += [await run_sync(_program, name) for name in required]
    if all(check.status == "ok" for check in checks):
        checks.append(await _sandbox())
    if checks[-1].status == "fail":
        found_limits = native_backend().restrictions(Path("/"))
        checks += [Check(name=name, status="warn", found=found, fix=fix) for name, found, fix in found_limits]
    checks += [await run_sync(_program, name) for name in _OPTIONAL]
    free = shutil.disk_usage(cache_dir()).free
    found = f"state in {state_dir()}; cache in {cache_dir()}, with {free / (1 << 30):.1f} GiB free"
    low = free < _LOW_DISK_BYTES
    checks.append(
        Check(name="folders", status="warn" if low else "ok", found=found, fix="Free some space." * low)
    )
    if model.model or model.model_url:
        checks.append(await _model(model))
    return checks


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


async def _sandbox() -> Check:
    try:
        result = await rehearse(await stub_request(DEFAULT_TASK, None, False))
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
