"""Times RepoBench's attempts on one of our tasks. It runs on the Python of RepoBench's own environment."""

import asyncio
import json
import shutil
import sys
import time
from pathlib import Path

from repobench.config import ExecutionConfig, ProjectConfig
from repobench.core.types import ExecutionTarget, TaskMetadata, TaskPackage, TrialOutcome
from repobench.execution.runner import TrialExecutor
from repobench.execution.workspace import WorkspaceManager

task, scratch, trials, agent, test = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), *sys.argv[4:]
(folder := scratch / "repobench").mkdir()
for ours, theirs in {
    "base.tar": "base.tar",
    "prompt.md": "instruction.md",
    "private/tests.patch": "verifier.patch",
}.items():
    shutil.copy(task / ours, folder / theirs)
package = TaskPackage(
    task_id="t", directory=folder, metadata=TaskMetadata(task_id="t", base_sha="0", gold_sha="1")
)
executor = TrialExecutor(
    workspaces=WorkspaceManager(folder / "workspaces"),
    execution_cfg=ExecutionConfig(),
    project_cfg=ProjectConfig(test_command=test),
    artifacts_dir=folder / "artifacts",
)
seconds = []
for _ in range(trials):
    started = time.perf_counter()
    result = asyncio.run(
        executor.execute(package, ExecutionTarget(id="a", harness="command", command=["sh", "-c", agent]))
    )
    seconds.append(time.perf_counter() - started)
    if result.outcome != TrialOutcome.SOLVED:
        raise SystemExit(f"RepoBench did not solve the task: {result}")
print(json.dumps(seconds))
