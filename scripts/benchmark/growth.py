"""The rows that ask how a cost grows: with tasks, with commits, with runs, and with the size of files."""

import contextlib
import dataclasses
import itertools
import os
import resource
import sqlite3
import statistics
from pathlib import Path

from benchmark.attempts import TEST, finished, generated_repository, sweep
from benchmark.timing import REPLAY, Figures, call, medians

import runner
from runner.evidence.ledger import Ledger
from runner.host.files import remove
from runner.tasks.folder import read_task
from runner.workspaces.trees import Tree
from support.scripted_model import ScriptedModel

_COMMANDS = ("--setup", "", "--test", TEST)


def many_tasks(folder: Path, tasks: int = 50) -> Figures:
    """Three attempts at each task of one repository, in turns, against as many at one of them."""
    repository = generated_repository(folder, 7_000, fixes=tasks)
    call(REPLAY, "mine", repository, *_COMMANDS, "--repeat", 1, "--no-review", "--out", folder / "tasks")
    paths = sorted(folder.glob("tasks/*/"))

    def gaps(chosen: list[Path], attempts: int) -> list[float]:
        ends = sorted(map(finished, sweep(folder, chosen, attempts, jobs=1)))
        return [later - earlier for earlier, later in itertools.pairwise(ends)]

    one, many = gaps(paths[:1], 30), gaps(paths, 3)
    return {
        "tasks": len(paths),
        "one_task_seconds": round(statistics.median(one), 3),
        "seconds": round(statistics.median(many), 3),
        "first_attempt_seconds": round(statistics.median(many[: len(paths) - 1]), 3),
    }


def mining(folder: Path) -> Figures:
    """Every tenth commit makes a task."""
    seconds = {}
    for commits in (100, 1_000):
        repository = generated_repository(folder / str(commits), 200, fixes=commits // 10, others=9)
        started = _children_cpu()
        call(REPLAY, "mine", repository, *_COMMANDS, "--out", folder / f"tasks-{commits}")
        seconds[f"cpu_seconds_{commits}"] = round(_children_cpu() - started, 1)
    return {**seconds}


def result_size(folder: Path) -> Figures:
    """The ledger is filled with copies of the first run's entry."""
    with ScriptedModel() as model:
        asked = {"model": model.name, "model_url": model.url, "attempts": 2}
        contract = runner.lock("cache-policy", "command", command="true", **asked)
        first, ledger = runner.run(contract, folder / "first"), Ledger()
        entry = next(each for each in ledger.entries() if each.run_id == first.result.run_id)
        copies = [entry.model_dump() | {"run_id": f"copy-{n}", "attempt": n + 3} for n in range(5_000)]
        with contextlib.closing(sqlite3.connect(ledger.path)) as database, database:
            database.executemany(
                f"INSERT INTO runs VALUES ({', '.join(f':{key}' for key in copies[0])})", copies
            )
        last = runner.run(contract, folder / "last", attempt=2)
    return {
        f"{name}_bytes": (run.path / "result.json").stat().st_size
        for name, run in (("first", first), ("last", last))
    }


def cloning(folder: Path, disk: Path | None, files: int, kilobytes: int) -> Figures:
    """Filling one tree, with clones and without."""
    if disk is None:
        return {"skipped": "name a folder on APFS, XFS or btrfs with --cloning-disk"}
    folder, home = folder / str(kilobytes), os.environ["REPLAY_HOME"]
    os.environ["REPLAY_HOME"] = str(disk / "replay-bench")
    try:
        repository = generated_repository(folder, files, kilobytes=kilobytes)
        call(REPLAY, "freeze", repository, "main", *_COMMANDS, "--no-review", "--out", folder / "task")
        base, numbers = read_task(folder / "task").base(), itertools.count()

        def fill(clonable: object) -> None:
            path = disk / f"replay-bench/tree-{next(numbers)}"
            Tree(path, dataclasses.replace(base, clonable=clonable), {}, True).reset()

        times = medians(1, seconds=lambda: fill(base.clonable), copy_seconds=lambda: fill({}))
        return {"files": files, "kilobytes": kilobytes} | times
    finally:
        os.environ["REPLAY_HOME"] = home
        remove(disk / "replay-bench")


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
