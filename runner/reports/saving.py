"""Writes a report's files. An earlier report may be replaced, and nothing else."""

from pathlib import Path

from runner.errors import BadInput
from runner.evidence.seal import MANIFEST, SUMS
from runner.host.files import require_new, write_atomic


def refuse_sealed(path: Path) -> None:
    """A file added to a sealed folder would fail its audit."""
    for folder in path.parents:
        if (folder / SUMS).exists() and (folder / MANIFEST).exists():
            raise BadInput(f"{path} lies inside the sealed folder {folder}. Name a file outside it.")


def check_target(path: Path, mark: str) -> None:
    """`mark` is how a file of this format starts."""
    refuse_sealed(path)
    if not path.is_file():
        require_new(path)
        return
    with path.open("rb") as file:
        head = file.read(len(mark))
    if head and head != mark.encode():
        raise BadInput(f"{path} exists and is not an earlier report. Name another file.")


def save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, text.encode())
