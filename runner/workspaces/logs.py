"""What a sandboxed command printed."""

import os
from pathlib import Path


def log_tail(log: Path, lines: int = 15) -> str:
    """The end of what a command printed, for an error message."""
    parts = []
    for suffix in ("stdout", "stderr"):
        with Path(f"{log}.{suffix}").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
            parts += file.read().decode(errors="replace").strip().splitlines()[-lines:]
    return "\n".join(f"  {line[:300]}" for line in parts) or "  (it printed nothing)"
