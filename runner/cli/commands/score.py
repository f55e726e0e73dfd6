from typing import Annotated

import typer

from runner.cli.frame import Json, command, run_async, run_cancellable
from runner.cli.options import RunOut, SharedLoopback, TaskArgument


@command("score")
def score(
    task: TaskArgument,
    patch: Annotated[str, typer.Option(metavar="FILE", help="From git diff, git format-patch or diff -u.")],
    evidence: Annotated[str | None, typer.Option(metavar="FILE", help="The claim that goes with it.")] = None,
    out: RunOut = None,
    accept_shared_loopback: SharedLoopback = False,
    as_json: Json = False,
) -> int:
    """Judge a patch by the five gates."""
    from runner.attempt.locking import GIVEN_PATCH, stub_contract
    from runner.attempt.state import Request
    from runner.cli.views.attempts import conclude, watch
    from runner.formats.loading import MAX_JSON_BYTES, MAX_TEXT_BYTES, read_bytes, user_path
    from runner.freezing.bundled import open_task

    given = read_bytes(user_path(patch), MAX_JSON_BYTES)
    claim = read_bytes(user_path(evidence), MAX_TEXT_BYTES) if evidence else None
    opened = run_cancellable(lambda: open_task(task))
    contract = stub_contract(opened, GIVEN_PATCH, accept_shared_loopback=accept_shared_loopback)
    request = Request(contract, user_path(out) if out else None, patch=given, claim=claim)
    return conclude(run_async(lambda interrupt: watch(request, interrupt)), as_json)
