from typing import Annotated

import typer

from runner.cli.frame import FAULT, OK, Json, command


@command("audit")
def audit(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A sealed folder.")], as_json: Json = False
) -> int:
    """Find any file of a sealed folder that was changed, removed or added."""
    from runner.cli.output import print_json, print_table, say
    from runner.evidence.runs import audit_run
    from runner.formats.loading import user_path

    findings = audit_run(user_path(run))
    if as_json:
        print_json({"ok": not findings, "findings": [finding.model_dump() for finding in findings]})
    elif findings:
        print_table(("problem", "file", ""), [(each.problem, each.path, each.detail) for each in findings])
    else:
        say(
            "Intact: every file matches the seal. Hashes show that a copy is intact, not who made it.",
            "green",
        )
    return FAULT if findings else OK
