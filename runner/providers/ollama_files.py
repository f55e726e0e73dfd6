"""An Ollama model's files. The digest that the server lists covers only the manifest that names them."""

import hashlib
import os
import re
from pathlib import Path

from runner.formats.lenient import mapping, mappings, parsed, string
from runner.host.digests import file_sha256

_USUAL_FOLDERS = ("~/.ollama/models", "/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models")


def usual_folders() -> list[Path]:
    named = os.environ.get("OLLAMA_MODELS")
    folders = (named, *_USUAL_FOLDERS) if named else _USUAL_FOLDERS
    return [Path(os.path.abspath(os.path.expanduser(folder))) for folder in folders]


def listed_files(folder: Path, name: str, digest: str) -> dict[str, str]:
    """The SHA-256 that each file should have, by path in `folder`. Empty if the model is not there."""
    model, _, tag = name.rpartition("/")[2].partition(":")
    # The registry and the namespace are left out of most names, so the digest picks the manifest.
    for path in sorted(folder.glob("manifests/*/*/*/*")):
        if (path.parent.name.lower(), path.name.lower()) != (model.lower(), tag.lower() or "latest"):
            continue
        try:
            data = path.read_bytes()
        except OSError:
            continue
        if hashlib.sha256(data).hexdigest() == digest:
            return {path.relative_to(folder).as_posix(): digest, **_blobs(data)}
    return {}


def hash_files(folder: Path, names: list[str]) -> dict[str, str]:
    """The SHA-256 of each file, read in full; or why it has none."""
    return {name: _hash(folder / name) for name in names}


def _hash(path: Path) -> str:
    try:
        return file_sha256(path) if path.is_file() else "missing"
    except OSError:
        return "unreadable"


def _blobs(manifest_data: bytes) -> dict[str, str]:
    manifest = parsed(manifest_data)
    layers = [mapping(manifest.get("config")), *mappings(manifest.get("layers"))]
    found = (re.fullmatch(r"sha256:([0-9a-f]{64})", string(layer.get("digest"))) for layer in layers)
    return {f"blobs/sha256-{match[1]}": match[1] for match in found if match}
