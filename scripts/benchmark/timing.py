"""What the rows share."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

REPLAY = str(Path(sys.executable).with_name("replay"))

Figures = dict[str, object]


def call(*argv: object, cwd: Path | None = None) -> bytes:
    done = subprocess.run(list(map(str, argv)), cwd=cwd, capture_output=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{argv} exited with {done.returncode}:\n{(done.stdout + done.stderr).decode()}")
    return done.stdout


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(rounds: int, **works: Callable[[], object]) -> dict[str, float]:
    """The median seconds of each, after one warm-up. They take turns, so that a slow spell hits all alike."""
    samples = [{name: timed(work) for name, work in works.items()} for _ in range(rounds + 1)][1:]
    return {name: round(statistics.median(each[name] for each in samples), 3) for name in works}
