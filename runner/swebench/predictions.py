"""Scores a predictions file: each patch becomes a sealed run, labelled with its model's name."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from runner.attempt.locking import GIVEN_PATCH, stub_contract
from runner.attempt.state import Request
from runner.attempt.supervisor import run_attempt
from runner.errors import BadInput, Refused, Stop
from runner.formats.lenient import Json
from runner.formats.loading import printable
from runner.freezing.prepare import ensure_environment
from runner.host.files import require_new
from runner.host.waiting import Progress
from runner.swebench.export import FileNames, instance_id
from runner.swebench.records import Prediction, patch_bytes
from runner.swebench.summary import Imported, ImportLog, each_valid
from runner.tasks.folder import Task


async def import_predictions(
    records: Sequence[Json],
    tasks: Sequence[Task],
    out: Path,
    progress: Progress,
    *,
    accept_shared_loopback: bool = False,
) -> ImportLog:
    """The runs are `non-model`: the runner saw the patches, not what made them."""
    require_new(out)
    by_id: dict[str, dict[str, Task]] = defaultdict(dict)
    for task in tasks:
        by_id[instance_id(task.spec.name)][task.spec.digest] = task
    if twice := [name for name, versions in by_id.items() if len(versions) > 1]:
        raise BadInput(f"More than one task has the id {twice[0]}. Give only one of them.")
    log, files = ImportLog(), FileNames()
    out.mkdir(parents=True)
    for place, each in each_valid(Prediction, records, log, lambda p: (p.instance_id, p.model_name_or_path)):
        progress(f"Scoring {each.instance_id} ({place})")
        label = printable(each.model_name_or_path)
        try:
            task = await _prepared(by_id.get(each.instance_id, {}), progress)
        except BadInput as error:
            log.skip(each.instance_id, error)
            continue
        contract = await stub_contract(task, GIVEN_PATCH, accept_shared_loopback=accept_shared_loopback)
        contract.agent.label = label
        folder = out / "runs" / files.of(f"{each.instance_id}--{label}")
        run = await run_attempt(Request(contract, folder, patch=patch_bytes(each.model_patch or "")))
        log.imported.append(
            Imported(
                instance_id=each.instance_id,
                path=printable(str(run.path)),
                model=label,
                outcome=run.result.outcome,
                notes=[str(run.result.stop)] if run.result.stop else [],
            )
        )
    log.notes += [
        f"{model} has no run for {len(by_id) - count:,} of the {len(by_id):,} tasks; its rate leaves them out."
        for model, count in Counter(each.model for each in log.imported).items()
        if count < len(by_id)
    ]
    return log


async def _prepared(versions: dict[str, Task], progress: Progress) -> Task:
    if not versions:
        raise Refused("no-task", "None of the tasks given has this id.")
    (task,) = versions.values()
    try:
        await ensure_environment(task, progress)
    except Stop as stop:
        raise Refused(stop.code, str(stop)) from None
    return task
