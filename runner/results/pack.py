"""Packs a task, a run or a sweep for someone else."""

from pathlib import Path

from anyio.to_thread import run_sync

from runner.catalogue.bundled import open_task
from runner.errors import BadInput
from runner.evidence import archives
from runner.evidence.discovery import hidden_material
from runner.evidence.reviews import reviews_path
from runner.evidence.seal import refuse_sealed
from runner.formats.base import Record
from runner.formats.loading import StrPath, user_path
from runner.host.digests import file_sha256
from runner.host.files import require_new, write_atomic
from runner.self_checks.audit import audit_all


class Packed(Record):
    path: str
    bytes: int
    sha256: str
    warnings: list[str]


async def pack(source: StrPath, file: Path) -> Packed:
    """The new archive, if the source passes its audit. A run's reviews are copied beside the archive."""
    require_new(file)
    refuse_sealed(file)
    folder = user_path(source)
    return await run_sync(_pack, folder if folder.exists() else (await open_task(source)).path, file)


def _pack(folder: Path, file: Path) -> Packed:
    if findings := audit_all(folder)[0]:
        first = findings[0]
        raise BadInput(f"{folder} fails its audit: {first.path} is {first.problem}. See `replay audit`.")
    if reviewed := reviews_path(folder).is_file():
        require_new(reviews_path(file))
    archives.pack(folder, file)
    if reviewed:
        write_atomic(reviews_path(file), reviews_path(folder).read_bytes())
    held = " and ".join(hidden_material(folder))
    warnings = [f"The archive holds {held}. Keep it from agents and from training data."] if held else []
    return Packed(path=str(file), bytes=file.stat().st_size, sha256=file_sha256(file), warnings=warnings)
