"""Seals a folder with the hashes of its files, and audits one. Hashes show a copy intact, not who made it."""

import os
from pathlib import Path
from typing import Literal

from runner.errors import BadInput
from runner.evidence.strays import is_stray
from runner.formats.base import Record, Sha256, Stored
from runner.formats.loading import dump_json, load_json, printable
from runner.host.digests import file_sha256
from runner.host.files import write_atomic

MANIFEST = "manifest.json"
SUMS = "SHA256SUMS"
UNSEALED = ".unsealed"
"""Marks a run folder that is still being written."""


class SealedFile(Record):
    bytes: int
    sha256: Sha256


class Manifest(Stored):
    files: dict[str, SealedFile]


class Finding(Record):
    path: str
    problem: Literal["changed", "missing", "added", "unsealed", "inconsistent"]
    detail: str = ""


def seal(folder: Path, *, durable: bool = False) -> None:
    names = sorted(_listing(folder).keys() - {MANIFEST, SUMS, UNSEALED})
    manifest = Manifest(files={name: _describe(folder / name) for name in names})
    write_atomic(folder / MANIFEST, dump_json(manifest), durable=durable)
    write_atomic(folder / SUMS, _sums(folder, manifest), durable=durable)
    (folder / UNSEALED).unlink(missing_ok=True)


def audit_seal(folder: Path) -> list[Finding]:
    """Every file that was changed, removed or added since the folder was sealed."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder.")
    present = _listing(folder)
    if UNSEALED in present:
        return [Finding(path=".", problem="unsealed", detail="It is still being written.")]
    if not present.keys() & {MANIFEST, SUMS, "result.json"}:
        raise BadInput(f"{folder} is not a sealed folder: it has no {MANIFEST}.")
    if not present.get(MANIFEST):
        return [Finding(path=MANIFEST, problem="changed" if MANIFEST in present else "missing")]
    try:
        manifest = load_json(Manifest, folder / MANIFEST)
    except BadInput as error:
        return [Finding(path=MANIFEST, problem="changed", detail=str(error))]
    findings = []
    # An earlier release sealed a stray file that was there in time, and Finder goes on rewriting its own.
    sealed = {name for name in manifest.files if not any(map(is_stray, name.split("/")))}
    for name in sorted((present.keys() | sealed | {SUMS}) - {MANIFEST}):
        if name not in present:
            findings.append(Finding(path=name, problem="missing"))
        elif name == SUMS:
            if not present[name] or (folder / SUMS).read_bytes() != _sums(folder, manifest):
                findings.append(
                    Finding(path=name, problem="changed", detail=f"It disagrees with {MANIFEST}.")
                )
        elif name not in manifest.files:
            findings.append(Finding(path=printable(name), problem="added"))
        elif not present[name] or _describe(folder / name) != manifest.files[name]:
            findings.append(Finding(path=name, problem="changed"))
    return findings


def _listing(folder: Path, prefix: str = "") -> dict[str, bool]:
    """Whether each entry is a regular file, by path. No link is followed, and stray files are left out."""
    listing: dict[str, bool] = {}
    for entry in os.scandir(folder):
        if is_stray(entry.name):
            continue
        if entry.is_dir(follow_symlinks=False):
            listing |= _listing(Path(entry.path), f"{prefix}{entry.name}/")
        else:
            listing[prefix + entry.name] = entry.is_file(follow_symlinks=False)
    return listing


def _describe(path: Path) -> SealedFile:
    return SealedFile(bytes=path.stat().st_size, sha256=file_sha256(path))


def _sums(folder: Path, manifest: Manifest) -> bytes:
    digests = {name: file.sha256 for name, file in manifest.files.items()} | {
        MANIFEST: file_sha256(folder / MANIFEST)
    }
    return "".join(f"{digest}  {name}\n" for name, digest in digests.items()).encode(errors="replace")


def refuse_sealed(path: Path) -> None:
    """Refuse an output inside a sealed folder, which would then fail its audit."""
    for folder in path.parents:
        if (folder / SUMS).exists() and (folder / MANIFEST).exists():
            raise BadInput(f"{path} lies inside the sealed folder {folder}. Name a file outside it.")
