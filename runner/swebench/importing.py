"""Imports a file of instances or of predictions."""

from collections.abc import Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from runner.errors import BadInput
from runner.evidence.archives import cached
from runner.evidence.discovery import find_folders
from runner.formats.loading import dump_json
from runner.freezing.options import FreezeOptions
from runner.host.files import require_new, write_atomic
from runner.host.waiting import Progress
from runner.swebench.instances import import_instances
from runner.swebench.predictions import import_predictions
from runner.swebench.records import is_prediction, read_records
from runner.swebench.summary import IMPORT_FILE, ImportLog
from runner.tasks.folder import Task, read_task


async def import_file(
    file: Path,
    out: Path,
    options: FreezeOptions,
    *,
    repository: Path | None,
    tasks: Sequence[Path],
    only: Sequence[str],
    accept_shared_loopback: bool,
    progress: Progress,
) -> ImportLog:
    """Instances take a `repository` and `options`; predictions take `tasks`."""
    records = await run_sync(read_records, file)
    require_new(out)
    if only:
        records = [record for record in records if record.get("instance_id") in only]
        if unknown := sorted(set(only) - {record["instance_id"] for record in records}):
            raise BadInput(f"{file} has no instance {unknown[0]}.")
    if not any(map(is_prediction, records)):
        if not repository or tasks:
            raise BadInput(f"{file} holds instances, which take --repo and not --tasks.")
        summary = await import_instances(records, repository, out, options, progress)
    elif not tasks or repository or options != FreezeOptions():
        raise BadInput(f"{file} holds predictions, which take --tasks and no option for making tasks.")
    else:
        found = [task for path in tasks for task in await run_sync(_tasks_in, path)]
        summary = await import_predictions(
            records, found, out, progress, accept_shared_loopback=accept_shared_loopback
        )
    write_atomic(out / IMPORT_FILE, dump_json(summary))
    return summary


def _tasks_in(path: Path) -> list[Task]:
    if found := [read_task(folder) for kind, folder in find_folders(cached(path)) if kind == "task"]:
        return found
    raise BadInput(f"{path} holds no task.")
