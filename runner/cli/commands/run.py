from typing import Annotated

import typer

from runner.cli.frame import Json, command, run_async
from runner.cli.options import ContractArgument, Explore, MovedTask, RunOut


@command("run")
def run(
    contract: ContractArgument,
    out: RunOut = None,
    attempt: Annotated[int, typer.Option(metavar="N", help="Which of the contract's attempts to spend.")] = 1,
    explore: Explore = False,
    task: MovedTask = None,
    as_json: Json = False,
) -> int:
    """Run a contract's agent once, and seal the verdict."""
    from runner.attempt.locking import read_contract
    from runner.attempt.state import Request
    from runner.cli.views.attempts import conclude, watch
    from runner.evidence.archives import cached
    from runner.formats.loading import user_path

    request = Request(
        read_contract(user_path(contract)),
        user_path(out) if out else None,
        attempt,
        explore,
        cached(user_path(task)) if task else None,
    )
    return conclude(run_async(lambda interrupt: watch(request, interrupt)), as_json)
