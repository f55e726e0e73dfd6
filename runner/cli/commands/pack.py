from typing import Annotated

import typer

from runner.cli.frame import Json, command, run_cancellable
from runner.errors import BadInput


@command("pack")
def pack(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A task, a run or a sweep.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="The new archive, a .tar.gz.")],
    as_json: Json = False,
) -> None:
    """Make one archive of a task, a run or a sweep. Other commands take it in place of the folder."""
    from runner.checks.audit import audit_all
    from runner.cli.views.output import print_json, print_progress, print_result
    from runner.evidence import archives
    from runner.evidence.discovery import hidden_material
    from runner.evidence.reviews import reviews_path
    from runner.formats.loading import user_path
    from runner.freezing.bundled import open_task
    from runner.host.digests import file_sha256
    from runner.host.files import require_new, write_atomic
    from runner.reports.saving import refuse_sealed

    folder, file = user_path(path), user_path(out)
    require_new(file)
    refuse_sealed(file)
    if not folder.exists():
        folder = run_cancellable(lambda: open_task(path)).path
    if findings := audit_all(folder)[0]:
        first = findings[0]
        raise BadInput(f"{folder} fails its audit: {first.path} is {first.problem}. See `replay audit`.")
    reviewed = reviews_path(folder).is_file()
    if reviewed:
        require_new(reviews_path(file))
    archives.pack(folder, file)
    if reviewed:
        write_atomic(reviews_path(file), reviews_path(folder).read_bytes())
        print_progress(f"The run's reviews lie beside the archive, in {reviews_path(file)}")
    held = hidden_material(folder)
    warnings = [
        f"The archive holds {' and '.join(held)}. Keep it from agents and from training data."
    ] * bool(held)
    for warning in warnings:
        print_progress(f"warning: {warning}", "yellow")
    size, digest = file.stat().st_size, file_sha256(file)
    if as_json:
        print_json({"path": str(file), "bytes": size, "sha256": digest, "warnings": warnings})
    else:
        print_result(f"{digest}  {file}")
