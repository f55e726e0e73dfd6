"""An Ollama model's files. The digest that the server lists covers only the manifest that names them."""

import hashlib
import os
import re
from pathlib import Path

from runner.formats.lenient import Json, mapping, mappings, parsed, string
from runner.host.digests import file_sha256

_USUAL_FOLDERS = ("~/.ollama/models", "/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models")


def usual_folders() -> list[Path]:
    named = os.environ.get("OLLAMA_MODELS")
    folders = (named, *_USUAL_FOLDERS) if named else _USUAL_FOLDERS
    return [Path(os.path.abspath(os.path.expanduser(folder))) for folder in folders]


def listed_files(folder: Path, name: str, digest: str) -> dict[str, str]:
    """The SHA-256 that each file should have, by its path in the models' folder. Empty if the model is not there."""
    model, _, tag = name.rpartition("/")[2].partition(":")
    # The registry and the namespace are left out of most names, so the digest picks the manifest.
    for path in (
        path for top in ("manifests-v2", "manifests") for path in sorted(folder.glob(f"{top}/*/*/*/*"))
    ):
        if (path.parent.name.lower(), path.name.lower()) != (model.lower(), tag.lower() or "latest"):
            continue
        if (data := _read(path)) is None:
            continue
        files = {path.relative_to(folder).as_posix(): hashlib.sha256(data).hexdigest()}
        files |= _blobs(folder, parsed(data))
        # The listed digest is that of the tag's file, or of one manifest in its list.
        if digest in files.values():
            return files
    return {}


def hash_files(folder: Path, names: list[str]) -> dict[str, str]:
    """The SHA-256 of each file, read in full; or why it has none."""
    return {name: _hash(folder / name) for name in names}


def _hash(path: Path) -> str:
    try:
        return file_sha256(path) if path.is_file() else "missing"
    except OSError:
        return "unreadable"


def _blobs(folder: Path, manifest: Json, depth: int = 0) -> dict[str, str]:
    """The blobs that a manifest names. A list of manifests has one for each runner, and not all are pulled."""
    blobs = dict(
        filter(None, map(_blob, [mapping(manifest.get("config")), *mappings(manifest.get("layers"))]))
    )
    if depth > 0:
        return blobs
    for child in mappings(manifest.get("manifests")):
        if not (stored := _blob(child)):
            blobs |= _blobs(folder, child, depth + 1)
        elif (data := _read(folder / stored[0])) is not None:
            blobs |= dict([stored]) | _blobs(folder, parsed(data), depth + 1)
    return blobs


def _blob(entry: Json) -> tuple[str, str] | None:
    match = re.fullmatch(r"sha256:([0-9a-f]{64})", string(entry.get("digest")))
    return (f"blobs/sha256-{match[1]}", match[1]) if match else None


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
