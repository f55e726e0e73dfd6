"""Pins programs by version and SHA-256, and compares what is here now with a contract."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from runner.errors import BadInput, Stop, StopCode
from runner.formats.contract import Contract, ToolPin
from runner.formats.result import Identities
from runner.host.digests import content_digest
from runner.host.files import write_atomic
from runner.host.folders import cache_dir
from runner.host.log import cache_hit
from runner.host.programs import install_hint
from runner.tools.programs import Program, ask, interpreter, locate
from runner.tools.runtimes import is_runtime, missing_runtime, program_name

_NO_VERSION = "unknown"


@dataclass(frozen=True)
class Toolchain:
    """The programs that a sandbox may run, each by its name on `PATH` or by the path that was given for it."""

    programs: Mapping[str, Program]

    @property
    def paths(self) -> dict[str, Path]:
        return {program_name(name): program.path for name, program in self.programs.items()}

    @property
    def roots(self) -> list[Path]:
        return [root for program in (interpreter(), *self.programs.values()) for root in program.roots]


def find_tools(names: Iterable[str]) -> Toolchain:
    """The named programs, and Node if one of them runs on it. A name may be a path."""
    programs: dict[str, Program] = {}
    pending = list(names)
    for name in pending:
        if (program := locate(name)) is None:
            if is_runtime(name):
                raise missing_runtime(name)
            raise BadInput(f"{name} is not on PATH. {install_hint(name)}")
        programs.setdefault(os.path.abspath(os.path.expanduser(name)) if os.sep in name else name, program)
        if program.needs_node and "node" not in map(program_name, pending):
            pending.append("node")
    return Toolchain(programs)


def pin(program: Program, *, cached: bool) -> ToolPin:
    sha256 = content_digest(program.hashed, cached=cached)
    return ToolPin(
        path=str(program.path), version=program.version or _version(program, sha256), sha256=sha256
    )


def launching_program() -> Program:
    """The program of the process that started this one. It is never run to ask its version."""
    try:
        path = Path(psutil.Process(os.getppid()).exe()).resolve(strict=True)
    except (psutil.Error, OSError):
        raise BadInput("The program that started replay cannot be read, so it cannot be pinned.") from None
    return Program(path, (path,), (), version=path.name)


def check_tools(contract: Contract, seen: Identities, *, cached: bool) -> Toolchain:
    """Record in `seen` what is here, and stop with every difference from the contract."""
    seen.interpreter = pin(interpreter(), cached=cached)
    runtime = _differences("the interpreter", contract.interpreter, seen.interpreter)
    if contract.launcher:
        try:
            seen.launcher = pin(launching_program(), cached=cached)
        except BadInput:
            seen.launcher = None
        runtime += _differences("the launcher", contract.launcher, seen.launcher)
    programs, tools = {}, []
    for name, expected in contract.tools.items():
        if program := locate(name, fallback=os.path.basename(name) if os.sep in name else expected.path):
            programs[name] = program
            seen.tools[name] = pin(program, cached=cached)
        tools += _differences(name, expected, seen.tools.get(name))
    if runtime or tools:
        code: StopCode = "runtime-identity-mismatch" if runtime else "tool-identity-mismatch"
        raise Stop(code, "; ".join(runtime + tools) + ".", "Restore it, or lock a new contract.")
    return Toolchain(programs)


def _differences(name: str, expected: ToolPin, found: ToolPin | None) -> list[str]:
    pinned = f"the contract pins {expected.version} (SHA-256 {expected.sha256}) from {expected.path}"
    if found is None:
        return [f"{name} is not found, {pinned}"]
    if (found.version, found.sha256) != (expected.version, expected.sha256):
        return [f"{name} is {found.version} (SHA-256 {found.sha256}) at {found.path}, {pinned}"]
    return []


def _version(program: Program, sha256: str) -> str:
    """A program's version. A script is not asked: it may ignore the flag and do its work, unconfined."""
    with program.path.open("rb") as file:
        if file.read(2) == b"#!" or program.path.name == "sandbox-exec":
            return _NO_VERSION
    known = cache_dir("versions") / sha256
    if not cache_hit("versions", program.path, known.exists()):
        write_atomic(known, (ask(program.path, "--version") or _NO_VERSION)[:200].encode())
    return known.read_text()
