"""Files that a file manager or an editor leaves in a folder. They are no part of what is sealed there."""

import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path

_PATTERNS = (
    ".DS_Store", "._*", ".localized", "Icon\r", "__MACOSX", "Thumbs.db", "desktop.ini", ".directory",
    ".*.sw[a-px]", ".*.un~", ".*.kate-swp", "*.*~", "SHA256SUMS~", "#*#", ".#*", ".~lock.*#", "~$*",
    ".idea", ".vscode", ".ipynb_checkpoints",
)  # fmt: skip
_STRAY = re.compile("|".join(map(fnmatch.translate, _PATTERNS)))


def is_stray(name: str) -> bool:
    return bool(_STRAY.match(name))


def strays_in(folder: Path) -> Iterator[Path]:
    """The stray files at any depth of a folder. No link is followed."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in (*folders, *files) if is_stray(name))
        folders[:] = [name for name in folders if not is_stray(name)]
