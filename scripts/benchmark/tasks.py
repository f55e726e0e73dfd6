"""What it costs to make, calibrate and score the tasks of a real repository, against a bare run of its suite."""

import contextlib
import os
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import anyio
from benchmark.timing import REPLAY, Figures, call, timed

from runner.formats.loading import load_json
from runner.formats.mining import MINED, Mined, MinedCommit
from runner.formats.task import REFERENCE
from runner.sandbox.grants import shipped_profile
from runner.scoring.suites import shown_command
from runner.tasks.environment import ensure_environment
from runner.tasks.folder import Task, read_task
from runner.workspaces.workspace import open_workspace

_THIRTY_SECONDS = 600


def costs(folder: Path, repository: Path, count: int, scored: int) -> Iterator[Figures]:
    """The figures of mining `count` tasks, then those of calibrating and accepting each of the `scored` newest."""
    out = folder / repository.name
    words = ("mine", repository, "--out", out, "--limit", count, "--jobs", 1, "--no-detect-checks")
    seconds, tried = timed(lambda: call(REPLAY, *words)), _tried(out)
    tasks = [read_task(out / each.task) for each in tried if each.task][:scored]
    suites = [statistics.median(_bare_seconds(task, folder / "bare") for _ in range(3)) for task in tasks]
    made = sum(map(_is_made, tried))
    yield {
        "repository": repository.name,
        "tasks": made,
        "refused": len(tried) - made,
        "seconds_a_task": round(seconds / made, 1),
        "suite_seconds": round(statistics.mean(suites), 1),
        "commit_seconds": [(each.commit[:8], each.code or "kept", each.seconds) for each in tried],
    }
    for task, suite in zip(tasks, suites, strict=True):
        yield {"task": task.spec.name, "suite_seconds": round(suite, 1)} | _scoring(task, folder)


def thirty(folder: Path, repository: Path) -> Figures:
    """How many of thirty tasks `mine` makes in ten minutes, with its defaults and an empty cache."""
    out, variables = (
        folder / repository.name,
        os.environ | {"REPLAY_HOME": str(folder / f"{repository.name}-home")},
    )
    words = [REPLAY, "mine", str(repository), "--out", str(out), "--limit", "30"]

    def mine() -> None:
        with subprocess.Popen(
            words, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_THIRTY_SECONDS)
            process.send_signal(signal.SIGINT)

    seconds, tried = timed(mine), _tried(out)
    made = sum(map(_is_made, tried))
    return {
        "repository": repository.name,
        "seconds": round(seconds),
        "tasks": made,
        "refused": len(tried) - made,
    }


def _tried(out: Path) -> list[MinedCommit]:
    return [
        each for each in load_json(Mined, out / MINED).commits if each.seconds is not None or _is_made(each)
    ]


def _is_made(commit: MinedCommit) -> bool:
    """Whether a commit gave a task, even one that then gave way to a fairer one."""
    return bool(commit.task) or commit.code == "doubtful"


def _scoring(task: Task, folder: Path) -> Figures:
    """Calibration runs with one job, as in a sweep."""
    score = ("score", task.path, "--patch", task.path / REFERENCE)
    calibrate = ("calibrate", task.path, "--jobs", 1, "--out", folder / f"{task.spec.name}-calibration")
    return {
        "calibrate_seconds": round(timed(lambda: call(REPLAY, *calibrate)), 1),
        "accept_seconds": round(timed(lambda: call(REPLAY, *score)), 1),
    }


def _bare_seconds(task: Task, folder: Path) -> float:
    """The time of the whole suite on the fixed tree, with no sandbox and nothing else."""
    config, key = task.local_config(anyio.run(ensure_environment, task)), task.answer_key()
    with open_workspace(config, shipped_profile("setup"), folder) as workspace:
        workspace.renew(key.reference, key.hidden_tests)
        launch = workspace.launch([], 0)
        command = shown_command(task.spec.tests.command, str(folder / "report.xml"))
        started = time.perf_counter()
        done = subprocess.run(command, shell=True, cwd=launch.cwd, env=launch.env, capture_output=True)
        seconds = time.perf_counter() - started
        if done.returncode and not key.required.still_failing:
            raise SystemExit(
                f"The bare suite of {task.spec.name} failed:\n{(done.stdout + done.stderr).decode()}"
            )
        return seconds
