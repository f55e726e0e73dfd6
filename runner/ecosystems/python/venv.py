"""The thin layer that points one tree's imports at that tree, and at the shared dependencies after it."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from runner.environments.store import SITE_PACKAGES, Environment
from runner.git.plumbing import LINK, Blob, Changes
from runner.host.programs import base_python
from runner.workspaces.bases import read_blob


def tree_layer(environment: Environment) -> Changes:
    """What goes into each tree: the generated files, and `node_modules` as a writable folder of links."""
    layer: Changes = {
        path: read_blob(environment.generated / path) for path in environment.manifest.generated
    }
    pending = list(environment.manifest.node_modules)
    while pending:
        folder = pending.pop()
        for entry in os.scandir(environment.shared / "node" / folder):
            path = f"{folder}/{entry.name}"
            if entry.is_symlink():  # A workspace package: the same relative link leads into this tree.
                layer[path] = read_blob(entry.path)
            elif entry.name.startswith("@") or entry.name == ".bin":
                pending.append(path)
            elif entry.name != ".cache":
                layer[path] = Blob(LINK, os.fsencode(entry.path))
    return layer | {path: Blob(LINK, os.fsencode(to)) for path, to in environment.manifest.links.items()}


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
    """A shared script names the interpreter that installed it, so it is run by this one instead."""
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
