"""Measures the runner beside other tools. Each row prints one line of JSON."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmark import attempts, commands, gateway, growth, report

ROWS = (
    *("attempts", "tasks", "jobs", "clones", "identity", "smoke", "score", "freeze", "mine"),
    *("gateway", "memory", "help", "report", "result"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--files", type=int, nargs="+", default=[200, 7_000, 70_000], help="repository sizes")
    parser.add_argument("--repobench", type=Path, metavar="VENV", help="a virtual environment with RepoBench")
    parser.add_argument("--inspect", type=Path, metavar="VENV", help="a virtual environment with Inspect AI")
    parser.add_argument(
        "--task", type=Path, action="append", default=[], help="for `score` and `freeze`; repeatable"
    )
    parser.add_argument(
        "--cloning-disk", type=Path, metavar="DIR", help="for `clones`: on APFS, XFS or btrfs"
    )
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}")

    with tempfile.TemporaryDirectory(prefix="replay-bench-") as scratch:
        top = Path(scratch).resolve()
        os.environ["REPLAY_HOME"] = str(top / "home")
        measures = {
            "attempts": lambda folder: (
                attempts.per_attempt(folder, n, options.repobench) for n in options.files
            ),
            "jobs": lambda folder: [attempts.two_jobs(folder)],
            "identity": lambda folder: [commands.identity()],
            "smoke": lambda folder: [commands.smoke(folder, options.inspect)],
            "score": lambda folder: (commands.score(folder, task) for task in options.task),
            "freeze": lambda folder: (commands.freeze(folder, task) for task in options.task),
            "tasks": lambda folder: [growth.many_tasks(folder)],
            "mine": lambda folder: [growth.mining(folder)],
            "result": lambda folder: [growth.result_size(folder)],
            "clones": lambda folder: (
                growth.cloning(folder, options.cloning_disk, *size) for size in ((70_000, 4), (1_000, 256))
            ),
            "gateway": lambda folder: (gateway.first_byte(folder, size) for size in gateway.KILOBYTES),
            "memory": lambda folder: [commands.memory(folder)],
            "help": lambda folder: [commands.help_screen(options.repobench)],
            "report": lambda folder: [report.measure(folder)],
        }
        for row in options.rows or ROWS:
            (top / row).mkdir()
            for figures in measures[row](top / row):
                json.dump({"row": row, **figures}, sys.stdout)
                print(flush=True)


main()
