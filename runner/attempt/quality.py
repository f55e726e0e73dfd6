"""The `quality` stage: what is measured of a patch once the gates have judged it."""

from runner.attempt.state import Attempt
from runner.formats.quality import Quality
from runner.git.patches import Patcher
from runner.scoring.scorer import SubmittedPatch
from runner.tasks.folder import Task
from runner.workspaces.workspace import Workspace


async def measure_quality(
    attempt: Attempt, task: Task, workspace: Workspace, patcher: Patcher, submission: SubmittedPatch
) -> None:
    """Set the result's `quality`, if there is a patch. No gate, reason or outcome is touched."""
    if not (attempt.request.measure_quality and submission.changes):
        return
    attempt.result.quality = Quality()
