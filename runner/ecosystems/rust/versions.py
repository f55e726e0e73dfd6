"""Chooses a Rust for a package and a date, and finds or installs it."""

import datetime
import os
import re
from pathlib import Path

from runner.ecosystems.project import Project, dig
from runner.tools.programs import ask, locate
from runner.tools.runtimes import conda_prefix

OLDEST = 56
"""The first that knows the 2021 edition."""
_RELEASED = datetime.date(2021, 10, 21)
_BY_EDITION = {"2024": 85}


def rust_tools(project: Project) -> list[tuple[str, str]]:
    """Cargo and the compiler, best first: those that the project names, the machine's, those of its time."""
    manifests = [each.toml("Cargo.toml") for each in project.enclosing()]
    packages = [dig(each, *keys) for each in manifests for keys in (["package"], ["workspace", "package"])]
    needed = max(
        OLDEST,
        *(_minor(str(dig(each, "rust-version"))) for each in packages),
        *(_BY_EDITION.get(str(dig(each, "edition")), 0) for each in packages),
    )
    day = datetime.date.fromisoformat(project.date) if project.date else datetime.date.today()
    timely = max(needed, OLDEST + (day - _RELEASED).days // 42 - 1)  # There is one every six weeks.
    program = locate("cargo")
    own = [""] if program and _minor(ask(program.path, "--version") or "") >= needed else []
    named = [f"@1.{max(minor, OLDEST)}"] if (minor := _minor(channel(project))) else []
    versions = dict.fromkeys([*named, *own, f"@1.{timely}", f"@1.{needed}"])
    return [(f"cargo{version}", f"rustc{version}") for version in versions]


def channel(project: Project) -> str:
    """What the project's toolchain file asks for, such as `1.70` or `nightly`."""
    files = (
        (each, name) for each in project.enclosing() for name in ("rust-toolchain", "rust-toolchain.toml")
    )
    said = (dig(each.toml(name), "toolchain", "channel") or each.text(name).strip() for each, name in files)
    return str(next(filter(None, said), ""))


def provide_rust(name: str, version: str) -> Path:
    toolchains = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup", "toolchains")
    programs = sorted(toolchains.glob(f"{version}[.-]*/bin/{name}"))[-1:]
    programs += [program.path] if (program := locate(name)) else []
    fitting = (each for each in programs if f" {version}." in (ask(each, "--version") or ""))
    return next(fitting, None) or conda_prefix("rust", version) / "bin" / name


def _minor(text: str) -> int:
    found = re.match(r"(?:cargo )?1\.(\d+)", text)
    return int(found[1]) if found else 0
