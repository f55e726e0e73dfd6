"""The Python side of a build: a virtual environment to install into, and taking the project back out of it."""

import importlib.metadata
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from packaging.utils import canonicalize_name

from runner.ecosystems.python.venv import make_venv, site_packages
from runner.errors import BadInput
from runner.formats.base import digest_of
from runner.host.files import locked, new_folder, remove, write_atomic
from runner.host.folders import cache_dir
from runner.host.log import cache_hit
from runner.host.programs import run_program

_INSTALLER = ("pip", "setuptools", "wheel")


def make_installable_venv(folder: Path, python: Path, version: str) -> None:
    """A virtual environment with pip, copied from one that is made once."""
    seed = cache_dir("environments") / f"seed-{version}-{digest_of(str(python))[:8]}"
    with locked(Path(f"{seed}.lock")):
        if not cache_hit("environments", seed.name, seed.exists()):
            with new_folder(seed) as partial:
                done = run_program(python, "-I", "-m", "venv", partial)
                if done.returncode != 0:
                    raise BadInput(
                        f"{python} cannot make a virtual environment. "
                        "On Debian or Ubuntu: sudo apt-get install python3-venv"
                    )
    make_venv(folder, python, version)
    shutil.copytree(site_packages(seed), site_packages(folder), dirs_exist_ok=True)
    for name in ("pip", "pip3"):
        (folder / "bin" / name).write_text('#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n')
        (folder / "bin" / name).chmod(0o755)


def resolved_versions(venv: Path, tree: Path) -> list[str]:
    """The third-party packages, as `name==version`. The installer's own come with the interpreter."""
    others = (each for each in _distributions(venv) if _origin(each, tree) is None)
    versions = {canonicalize_name(each.name): each.version for each in others}
    return sorted(f"{name}=={version}" for name, version in versions.items() if name not in _INSTALLER)


def copies_the_project(venv: Path, tree: Path) -> bool:
    """Whether the install holds files of the project, and not only pointers to them."""
    for distribution in _distributions(venv):
        if _origin(distribution, tree):
            editable = _direct_url(distribution).get("dir_info", {}).get("editable")
            outside = {file.name for file in distribution.files or [] if file.parts[0] == ".."}
            if not editable or outside - distribution.entry_points.names:
                return True
    return False


def trim_metadata(file: Path, strictly: bool) -> None:
    """Drop the project's README and file list from its metadata. An earlier commit may share the environment.

    `strictly` drops all its prose, for metadata that was built from the fix's own manifest.
    """
    if file.is_symlink() or not file.is_file():
        return
    if file.name in ("METADATA", "PKG-INFO"):
        headers = file.read_bytes().partition(b"\n\n")[0] + b"\n"
        prose = rb"Description|Summary|Keywords|Project-URL|Classifier" if strictly else rb"Description"
        write_atomic(file, re.sub(rb"(?m)^(%s):.*\n(?:[ \t].*\n)*" % prose, b"", headers))
    elif file.name == "SOURCES.txt":
        write_atomic(file, b"")


def new_entry_points(venv: Path, tree: Path, original: Mapping[str, bytes]) -> list[str]:
    """The project's entry points that only the fix's own manifest declares."""
    manifests = [
        path for path in original if os.path.basename(path) in ("pyproject.toml", "setup.py", "setup.cfg")
    ]
    added = {path: (tree / path).read_bytes() for path in manifests if (tree / path).is_file()}
    own = [each for each in _distributions(venv) if _origin(each, tree)]
    own += map(importlib.metadata.PathDistribution, [*tree.glob("*.egg-info"), *tree.glob("*/*.egg-info")])
    values = {point.value for each in own for point in each.entry_points}
    return [
        f"The installed metadata holds the entry point {value}, which the fix adds to {path}"
        for value in sorted(values)
        for path, data in added.items()
        if value.encode() in data and value.encode() not in original[path]
    ]


def installed_modules(venv: Path) -> list[str]:
    names = (path.name.partition(".")[0] for path in site_packages(venv).iterdir() if path.suffix != ".pth")
    return sorted({name for name in names if name.isidentifier() and not name.startswith("__")})


def detach_project(venv: Path, tree: Path, strictly: bool) -> list[str]:
    """Remove the project's own code from `venv`, keeping its metadata. Returns the folders to import it from.

    Left in, it would be imported in place of the tree under test. What only the installed copy has, such as a
    compiled module, is moved into `tree`, and so becomes a generated file.
    """
    packages = site_packages(venv)
    roots: list[Path] = []
    for distribution in list(_distributions(venv)):
        if (project := _origin(distribution, tree)) is None:
            continue
        for file in distribution.files or []:
            if len(file.parts) == 2 and (packages / file).resolve().is_relative_to(packages):
                trim_metadata(packages / file, strictly)
            if file.parts[0] == ".." or file.parts[0].endswith(".dist-info") or "__pycache__" in file.parts:
                continue
            installed = packages / file
            if not installed.is_file():
                continue
            if len(file.parts) == 1 and (pointed := _pointed_roots(installed, tree)):
                roots += pointed
            elif root := _source_root(project, file.parts[0]):
                roots.append(root)
                if not (root / file).exists():
                    (root / file).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(installed, root / file)
            elif file.suffix != ".pth":
                continue
            installed.unlink()
        for top in {file.parts[0] for file in distribution.files or []} - {"..", "__pycache__"}:
            if (packages / top).is_dir() and all(
                p.suffix == ".pyc" or p.is_dir() for p in (packages / top).rglob("*")
            ):
                remove(packages / top)
    for legacy in [packages / "easy-install.pth", *packages.glob("*.egg-link")]:
        if legacy.is_file():
            roots += _pointed_roots(legacy, tree)
            legacy.unlink()
    return ["" if root == tree else str(root.relative_to(tree)) for root in dict.fromkeys(roots)]


def _distributions(venv: Path) -> Iterator[importlib.metadata.Distribution]:
    yield from importlib.metadata.distributions(path=[str(site_packages(venv))])


def _direct_url(distribution: importlib.metadata.Distribution) -> Any:
    return json.loads(distribution.read_text("direct_url.json") or "{}")


def _origin(distribution: importlib.metadata.Distribution, tree: Path) -> Path | None:
    """The folder of the tree from which a distribution was installed."""
    url = urlparse(_direct_url(distribution).get("url", ""))
    folder = Path(unquote(url.path))
    return folder if url.scheme == "file" and folder.is_relative_to(tree) and folder.is_dir() else None


def _pointed_roots(file: Path, tree: Path) -> list[Path]:
    """Where the path file or finder of an editable install sends imports."""
    if file.suffix not in (".pth", ".py", ".egg-link"):
        return []
    paths = map(Path, re.findall(re.escape(str(tree)) + r"[^'\"\n]*", file.read_text(errors="replace")))
    if file.suffix != ".py":
        return list(paths)
    packages = [path.parent if path.name == "__init__.py" else path for path in paths]
    return [
        path.parent
        for path in packages
        if path != tree and not any(each in packages for each in path.parents)
    ]


def _source_root(project: Path, top: str) -> Path | None:
    return next((root for root in (project / "src", project, project / "lib") if (root / top).exists()), None)
