from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runner.cli.frame import FAULT, OK, STOPPED, Json, command, run_cancellable
from runner.errors import BadInput

if TYPE_CHECKING:
    from runner.checks.audit import Rescore

_SHOWN = 10


@command("audit")
def audit(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run, sweep or task, or its archive.")],
    rescore: Annotated[
        bool, typer.Option("--rescore", help="Also run the gates again from the stored patch, and compare.")
    ] = False,
    task: Annotated[
        list[str] | None, typer.Option("--task", metavar="TASK", help="Where a task is, if it has moved.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="For the new runs. [default: in the state folder]")
    ] = None,
    as_json: Json = False,
) -> int:
    """Find any file that was changed, removed or added since it was sealed."""
    from runner.checks.audit import audit_all
    from runner.cli.views.output import print_json, print_result, print_table
    from runner.evidence.archives import opened
    from runner.formats.loading import user_path

    if (task or out) and not rescore:
        raise BadInput("--task and --out belong to --rescore.")
    meaning = "Hashes show that a copy is intact, not who made it."
    with opened(user_path(run)) as top:
        findings, runs = audit_all(top)
        rescores = []
        if rescore and not findings:
            rescores = run_cancellable(
                lambda: _rescore(top, runs, task or [], user_path(out) if out else None)
            )
    agreed = all(each.agrees for each in rescores)
    if as_json:
        print_json(
            {
                "ok": not findings and agreed,
                "runs": len(runs),
                "findings": [finding.model_dump() for finding in findings],
                "rescores": [each.model_dump() for each in rescores],
                "note": meaning,
            }
        )
    elif findings:
        print_table(("problem", "file", ""), [(each.problem, each.path, each.detail) for each in findings])
        if rescore:
            print_result("Nothing was rescored.", "yellow")
    else:
        extent = f" of {len(runs):,} runs" if len(runs) > 1 else ""
        print_result(f"Intact: every file{extent} matches its hash. {meaning}", "green")
        for each in rescores:
            _show(each)
    if findings or any(each.differences for each in rescores):
        return FAULT
    return OK if agreed else STOPPED


async def _rescore(
    top: Path, runs: Sequence[Path], tasks: Sequence[str], out: Path | None
) -> list["Rescore"]:
    from runner.attempt.supervisor import run_attempt
    from runner.checks.audit import compare_rescore, rescore_request
    from runner.cli.views.output import print_progress, working
    from runner.evidence.runs import PATCH
    from runner.freezing.bundled import open_task

    patched = [folder for folder in runs if (folder / PATCH).exists()]
    if not patched:
        raise BadInput("There is no patch to rescore: no run here got as far as one.")
    if out and any(out.is_relative_to(folder) for folder in (top, *runs)):
        raise BadInput(f"The output {out} lies inside what is audited. Name a folder outside it.")
    if len(patched) < len(runs):
        print_progress(
            f"Runs that stopped before they had a patch, and are not rescored: {len(runs) - len(patched):,}"
        )
    given = [await open_task(name) for name in tasks]
    requests = [rescore_request(folder, given, out and out / folder.relative_to(top)) for folder in patched]
    rescores = []
    with working() as progress:
        for number, (folder, request) in enumerate(zip(patched, requests, strict=True), 1):
            progress(f"Rescoring {number:,} of {len(patched):,}")
            rescores.append(compare_rescore(folder, request, await run_attempt(request)))
    return rescores


def _show(rescore: "Rescore") -> None:
    from runner.cli.views.output import print_result

    if rescore.agrees:
        print_result(f"Rescored {rescore.run_id}: the gates agree.", "green")
    for each in rescore.differences:
        same = ", with other failures" if each.stored == each.now else ""
        print_result(
            f"Rescored {rescore.run_id}: {each.gate} was {each.stored}, and is now {each.now}{same}.", "red"
        )
        for test in each.tests[:_SHOWN]:
            print_result(f"  {test}")
    for note in (*rescore.notes, *([f"Rescoring {rescore.run_id} {rescore.stop}"] if rescore.stop else [])):
        print_result(note, "yellow")
    print_result(f"New run: {rescore.new_run}")
