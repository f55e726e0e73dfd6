from typing import Annotated

import typer

from runner.cli.frame import FAULT, OK, Json, command, run_cancellable


@command("doctor")
def doctor(
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Also check this model.")] = None,
    model_url: Annotated[str | None, typer.Option(metavar="URL", help="[default: local Ollama]")] = None,
    as_json: Json = False,
) -> int:
    """Check this machine, and say how to mend what is missing."""
    from runner.checks.doctor import run_doctor
    from runner.cli.views.output import print_json, print_table, status
    from runner.formats.model import ModelOptions

    checks = run_cancellable(lambda: run_doctor(ModelOptions(model=model, model_url=model_url)))
    well = all(check.status != "fail" for check in checks)
    if as_json:
        print_json({"ok": well, "checks": [check.model_dump() for check in checks]})
    else:
        print_table(
            None, [(status(each.status), each.name, f"{each.found}\n{each.fix}".strip()) for each in checks]
        )
    return OK if well else FAULT
