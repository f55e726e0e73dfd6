from runner.cli.frame import Json, command, run_async, run_cancellable
from runner.cli.options import RunOut, SharedLoopback, TaskArgument


@command("smoke")
def smoke(
    task: TaskArgument = "cache-policy",
    out: RunOut = None,
    accept_shared_loopback: SharedLoopback = False,
    as_json: Json = False,
) -> int:
    """Take the reference fix through every stage, with no model."""
    from runner.attempt.locking import stub_contract
    from runner.attempt.state import Request
    from runner.cli.views.attempts import conclude, watch
    from runner.formats.loading import user_path
    from runner.freezing.bundled import open_task

    opened = run_cancellable(lambda: open_task(task))
    contract = stub_contract(opened, "reference", accept_shared_loopback=accept_shared_loopback)
    request = Request(contract, user_path(out) if out else None)
    return conclude(run_async(lambda interrupt: watch(request, interrupt)), as_json)
