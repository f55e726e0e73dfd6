"""A virtual environment that imports from one tree first, and then from the shared dependencies."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from runner.ecosystems.base import Layout
from runner.ecosystems.python.interpreters import OWN_VERSION
from runner.host.programs import base_python

_HOOKS = Path(__file__).with_name("hooks.py")
_LOAD_HOOKS = 'import os; "REPLAY_UNITTEST_REPORT" in os.environ and __import__("replay_hooks")'


def site_packages(venv: Path) -> Path:
    return next(venv.glob("lib/python3*/site-packages"))


def interpreter_of(layout: Layout) -> tuple[Path, str]:
    """The task's Python, and its version as `3.N`. A task that names none runs on the runner's own."""
    version = layout.environment.manifest.spec.runtime("python")
    return (
        (layout.programs["python"], ".".join(version.split(".")[:2]))
        if version
        else (base_python(), OWN_VERSION)
    )


def make_venv(
    folder: Path, python: Path, version: str, python_paths: Sequence[Path] = (), shared: Path | None = None
) -> None:
    """A virtual environment that holds nothing but pointers: to `python_paths`, then to the `shared` one."""
    packages, scripts = folder / f"lib/python{version}/site-packages", folder / "bin"
    packages.mkdir(parents=True)
    scripts.mkdir()
    (folder / "lib64").symlink_to("lib")
    (folder / "pyvenv.cfg").write_text(f"home = {python.parent}\ninclude-system-site-packages = false\n")
    for name in ("python", "python3", f"python{version}"):
        (scripts / name).symlink_to(python)
    lines = [f"import sys; sys.path.append({str(path)!a})" for path in python_paths]
    if shared is not None:
        lines.append(f"import site; site.addsitedir({str(site_packages(shared))!a})")
        for script in (shared / "bin").iterdir():
            _wrap(script, scripts)
    if lines:
        shutil.copyfile(_HOOKS, packages / "replay_hooks.py")
        (packages / "replay.pth").write_text("\n".join([*lines, _LOAD_HOOKS]) + "\n")


def _wrap(script: Path, scripts: Path) -> None:
    """Make a shared script run under this environment's interpreter, not the one that installed it."""
    wrapper = scripts / script.name
    if os.path.lexists(wrapper) or script.is_symlink() or not script.is_file():
        return
    with script.open("rb") as file:
        head = file.read(1024)
    if head.startswith(b"#!") and b"/bin/python" in b"".join(head.splitlines()[:2]):
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([str(scripts / "python"), str(script)])} "$@"\n')
        wrapper.chmod(0o755)
    else:
        wrapper.symlink_to(script)
