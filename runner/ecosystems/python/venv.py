"""A virtual environment that imports from one tree first, and then from the shared dependencies."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from runner.host.programs import base_python

SITE_PACKAGES = "lib/python{}.{}/site-packages".format(*sys.version_info)


def make_venv(folder: Path, python_paths: Sequence[Path] = (), shared: Path | None = None) -> None:
    """A virtual environment that holds nothing but pointers: to `python_paths`, then to the `shared` one."""
    packages, scripts = folder / SITE_PACKAGES, folder / "bin"
    packages.mkdir(parents=True)
    scripts.mkdir()
    (folder / "lib64").symlink_to("lib")
    python = base_python()
    (folder / "pyvenv.cfg").write_text(f"home = {python.parent}\ninclude-system-site-packages = false\n")
    for name in ("python", "python3", "python{}.{}".format(*sys.version_info)):
        (scripts / name).symlink_to(python)
    lines = [f"import sys; sys.path.append({str(path)!a})" for path in python_paths]
    if shared is not None:
        lines.append(f"import site; site.addsitedir({str(shared / SITE_PACKAGES)!a})")
        for script in (shared / "bin").iterdir():
            _wrap(script, scripts)
    if lines:
        (packages / "replay.pth").write_text("\n".join(lines) + "\n")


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
