"""The `patch` stage: what the candidate changed, as a stored patch."""

from runner.agents import AGENTS
from runner.attempt.candidate import CLAIM_FILE
from runner.attempt.conditions import Workspaces
from runner.attempt.placing import workspace_changes
from runner.attempt.state import Attempt
from runner.evidence.runs import EVIDENCE, PATCH
from runner.formats.loading import printable
from runner.formats.result import PatchRecord
from runner.git.patches import Patcher, PatchError, PatchTooLarge
from runner.git.plumbing import Changes
from runner.host.files import write_atomic
from runner.sandbox.process import MB
from runner.scoring.gates import MAX_CLAIM_BYTES
from runner.scoring.scorer import Submission
from runner.tasks.folder import Task
from runner.workspaces.edits import Edits, ignore_rules, read_edits, require_writable
from runner.workspaces.workspace import Workspace

_MAX_LISTED = 1000


def read_patch(attempt: Attempt, task: Task, workspaces: Workspaces, patcher: Patcher) -> Submission:
    """Read the patch from the agent's files, or as given, and store it. The stored patch is what is judged."""
    request, record = attempt.request, PatchRecord()
    max_bytes = attempt.contract.limits.patch_mb * MB
    claim = (
        workspaces.candidate.read_scratch(CLAIM_FILE, MAX_CLAIM_BYTES)
        if workspaces.candidate
        else request.claim
    )
    patch, fault = request.patch or b"", None
    changes: Changes = {}
    strays: list[str] = []
    try:
        if workspace := workspaces.candidate:
            edits = _agents_edits(attempt, task, workspace, max_bytes)
            record.dropped, strays = edits.dropped[:_MAX_LISTED], edits.strays
            patch = patcher.diff(edits.changes)
            if len(patch) > max_bytes:
                raise PatchTooLarge
            if patcher.apply(patch) != edits.changes:
                raise PatchError("The changes cannot be written as a patch that gives the same files.")
            changes = edits.changes
        elif len(patch) > max_bytes:
            raise PatchTooLarge
        else:
            changes = patcher.apply_given(patch, workspaces.verify.config.base, max_bytes)
            strays = list(map(printable, patcher.strays))
            require_writable(changes)
            patch = patcher.diff(changes)
    except PatchError as error:
        if not (base := workspaces.verify.config.base).git_is_intact():
            raise base.damaged(".git") from None
        fault, changes = str(error), {}
        if isinstance(error, PatchTooLarge):
            patch = b""
            attempt.result.reasons.append(f"patch_mb: the patch passed the limit of {max_bytes // MB}")
    if strays:
        more = f", and {len(strays) - 10:,} more" if strays[10:] else ""
        attempt.result.notes.append(
            f"A patch cannot hold a nested .git, a pipe or a socket. Left out: {', '.join(strays[:10])}{more}."
        )
    write_atomic(attempt.out / PATCH, patch)
    if claim is not None:
        write_atomic(attempt.out / EVIDENCE, claim)
    record.paths = sorted(map(printable, changes))
    attempt.result.patch = record
    return Submission(changes, fault, claim)


def _agents_edits(attempt: Attempt, task: Task, workspace: Workspace, max_bytes: int) -> Edits:
    """What changed in the workspace, less what set-up did and less the paths that the contract places or hides."""
    base, agent = workspace.config.base, attempt.contract.agent
    placed, by_rules = workspace_changes(agent, base), ignore_rules(base, task.spec.scope.exempt)

    def ignored(path: str) -> bool:
        return path in AGENTS[agent.name].own_files or by_rules(path)

    edits = read_edits(workspace.tree, workspace.drift(), ignored, workspace.layer | placed, max_bytes)
    own = {path: blob for path, blob in edits.changes.items() if path not in placed}
    if lost := [path for path, blob in placed.items() if edits.changes.get(path, blob) != blob]:
        attempt.result.notes.append(
            f"The agent changed files that the contract places or hides. Left out: {', '.join(lost[:10])}."
        )
    edits.changes = workspace.without_setup_edits(own)
    return edits
