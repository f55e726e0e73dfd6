from typing import Annotated

import typer

from runner.cli.frame import OK, Json, command, run_async, run_cancellable
from runner.cli.options import ContractArgument, Explore, MovedTask


@command("check")
def check(
    contract: ContractArgument,
    attempt: Annotated[
        int | None, typer.Option(metavar="N", help="[default: the first that is unspent]")
    ] = None,
    explore: Explore = False,
    task: MovedTask = None,
    as_json: Json = False,
) -> int:
    """Run every stage before the agent, and spend nothing."""
    from runner.attempt.locking import read_contract
    from runner.attempt.state import Request
    from runner.cli.views.attempts import exit_code, watch
    from runner.cli.views.output import print_json, print_result
    from runner.evidence.archives import cached
    from runner.evidence.journal import scratch_journal
    from runner.evidence.ledger import Ledger
    from runner.formats.loading import user_path

    locked = read_contract(user_path(contract))
    if attempt is None:
        spent = Ledger().spent(locked.digest) if locked.model else {}
        attempt = next(
            (number for number in range(1, locked.attempts + 1) if number not in spent), locked.attempts
        )
    with scratch_journal() as journal:
        moved = cached(user_path(task)) if task else None
        request = Request(locked, journal.work / "run", attempt, explore, moved, check_only=True)
        result = run_async(lambda interrupt: watch(request, interrupt)).result
    warnings = list(result.notes)
    if (model := locked.model) and not result.stop:
        from runner.providers.pinning import context_warning

        warnings += filter(None, [run_cancellable(lambda: context_warning(model, locked.agent.name))])
    if as_json:
        kept = {
            "format",
            "authority",
            "stop",
            "model_attempts",
            "contract_digest",
            "attempt",
            "identities",
            "probes",
        }
        print_json(
            {"ok": not result.stop, **result.model_dump(mode="json", include=kept), "warnings": warnings}
        )
    else:
        for warning in warnings:
            print_result(f"warning: {warning}", "yellow")
        ready = (
            f"Ready: attempt {attempt} of {locked.attempts} can run as {result.authority}. Nothing was spent."
        )
        print_result(result.stop or ready, "yellow" if result.stop else "green")
    return exit_code(result) if result.stop else OK
