from typing import TYPE_CHECKING, Annotated

import typer

from runner.cli import task_options as given
from runner.cli.frame import FAULT, OK, STOPPED, Json, command, run_cancellable
from runner.cli.options import SharedLoopback
from runner.errors import BadInput
from runner.formats.defaults import REPEAT, TEST_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from runner.swebench.summary import ImportLog
    from runner.tasks.folder import Task


@command("import")
def import_(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="Instances or predictions, as JSON or JSON Lines.")
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="The new folder for the tasks or the runs.")],
    repo: Annotated[
        str | None,
        typer.Option("--repo", metavar="REPO", help="For instances: a local clone. It is only read."),
    ] = None,
    tasks: Annotated[
        list[str] | None, typer.Option(metavar="DIR", help="For predictions: a task, or a folder of tasks.")
    ] = None,
    instance: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only these.")] = None,
    setup: given.Setup = None,
    test: given.Test = None,
    tools: given.Tool = None,
    subdir: given.Subdir = "",
    local_ports: given.LocalPorts = False,
    test_timeout_seconds: given.TestTimeout = TEST_TIMEOUT_SECONDS,
    repeat: given.Repeat = REPEAT,
    accept_leak: given.AcceptLeak = False,
    accept_shared_loopback: SharedLoopback = False,
    as_json: Json = False,
) -> int:
    """Make validated tasks from SWE-bench instances, or scored runs from predictions."""
    from runner.cli.views.output import print_json, working
    from runner.formats.loading import dump_json, user_path
    from runner.freezing.options import FreezeOptions
    from runner.host.files import require_new, write_atomic
    from runner.swebench.instances import import_instances
    from runner.swebench.predictions import import_predictions
    from runner.swebench.records import is_prediction, read_records
    from runner.swebench.summary import IMPORT_FILE

    folder, records = user_path(out), read_records(user_path(file))
    require_new(folder)
    if instance:
        records = [record for record in records if record.get("instance_id") in instance]
        if unknown := sorted(set(instance) - {record["instance_id"] for record in records}):
            raise BadInput(f"{file} has no instance {unknown[0]}.")
    options = given.freeze_options(locals())
    with working() as progress:

        async def work() -> "ImportLog":
            if not any(map(is_prediction, records)):
                if not repo or tasks:
                    raise BadInput(f"{file} holds instances, which take --repo and not --tasks.")
                return await import_instances(records, user_path(repo), folder, options, progress)
            if not tasks or repo or options != FreezeOptions():
                raise BadInput(
                    f"{file} holds predictions, which take --tasks and no option for making tasks."
                )
            return await import_predictions(
                records, _find_tasks(tasks), folder, progress, accept_shared_loopback=accept_shared_loopback
            )

        log = run_cancellable(work)
    write_atomic(folder / IMPORT_FILE, dump_json(log))
    if as_json:
        print_json(log)
    else:
        _show(log, str(folder))
    if any(each.outcome == "stopped" for each in log.imported):
        return STOPPED
    return FAULT if log.skipped else OK


def _find_tasks(places: list[str]) -> list["Task"]:
    from runner.evidence.archives import cached
    from runner.evidence.discovery import find_folders
    from runner.formats.loading import user_path
    from runner.tasks.folder import read_task

    tasks = []
    for place in places:
        found = [
            read_task(folder) for kind, folder in find_folders(cached(user_path(place))) if kind == "task"
        ]
        if not found:
            raise BadInput(f"{place} holds no task.")
        tasks += found
    return tasks


def _show(log: "ImportLog", folder: str) -> None:
    from runner.cli.views.output import print_result, print_table, status
    from runner.formats.text import one_line

    rows = [
        (each.instance_id, status(each.outcome or "ok"), one_line(each.model or ""), "\n".join(each.notes))
        for each in log.imported
    ]
    if rows:
        print_table(None, rows)
    for skipped in log.skipped:
        print_result(
            f"{one_line(skipped.instance_id)} was not imported ({skipped.code}): {skipped.reason}", "yellow"
        )
    for note in log.notes:
        print_result(note, "yellow")
    print_result(
        f"Imported {len(log.imported):,} of {len(log.imported) + len(log.skipped):,} into {folder}", "bold"
    )
