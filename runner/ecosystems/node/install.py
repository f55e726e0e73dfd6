"""The Node side of a build: which versions were installed, and a lock file that installs them again."""

import json
import posixpath
import re
from pathlib import Path
from typing import Any

from runner.formats.loading import dump_json

LOCK = "package-lock.json"


def resolved_versions(folder: Path, path: str) -> list[str]:
    """The installed packages, as `path@version`. Builds for one platform are left out, so that it holds on any."""
    versions = []
    for file in [*folder.glob("[!.@]*/package.json"), *folder.glob("@*/*/package.json")]:
        manifest = _read(file)
        if not file.parent.is_symlink() and not ("os" in manifest or "cpu" in manifest):
            name = f"{path}/{file.parent.relative_to(folder)}"
            versions.append(f"{name}@{manifest.get('version')}")
            versions += resolved_versions(file.parent / "node_modules", f"{name}/node_modules")
    return versions


def stored_versions(folder: Path, path: str, manager: str) -> list[str]:
    """The same for the packages that pnpm or Bun keeps apart, and to which `node_modules` only links."""
    inner = sorted(folder.glob(f".{manager}/*/node_modules"))
    return [
        version for each in inner for version in resolved_versions(each, f"{path}/{each.relative_to(folder)}")
    ]


def self_link(tree: Path, subdir: str, versions: list[str]) -> dict[str, str]:
    """A link from the project's own name to the tree, if a release of the project was installed as well."""
    name = _read(tree / subdir / "package.json").get("name")
    if not any(each.rpartition("@")[0].endswith(f"node_modules/{name}") for each in versions):
        return {}
    return {posixpath.join(subdir, f"node_modules/{name}"): "/".join([".."] * (str(name).count("/") + 1))}


def portable_lock(folder: Path) -> bytes | None:
    """npm's record of a `node_modules`, without the index's addresses: the next machine has its own."""
    packages = _read(folder / f".{LOCK}").get("packages")
    if not isinstance(packages, dict):
        return None
    for package in packages.values():
        if isinstance(package, dict) and re.fullmatch(r"https?://.*/-/.*", str(package.get("resolved"))):
            del package["resolved"]
    return dump_json({"lockfileVersion": 3, "requires": True, "packages": {"": {}, **packages}})


def _read(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_bytes()) if path.is_file() and not path.is_symlink() else None
    except (OSError, ValueError):
        return {}
    return data if isinstance(data, dict) else {}
