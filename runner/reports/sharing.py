"""Keeps the output of hidden tests out of what is shared."""

from runner.formats.result import Gate, RunResult, StopRecord
from runner.scoring.gates import NO_REPORT


def shareable_stop(result: RunResult) -> StopRecord | None:
    """The run's stop, without the test output that `verifier-broken` quotes."""
    if result.stop is None or result.stop.code != "verifier-broken":
        return result.stop
    suite = "visible" if result.gates["visible"].status == "not-run" else "hidden"
    return result.stop.model_copy(update={"message": f"The reference fix fails the {suite} tests here too."})


def shareable_reason(hidden: Gate) -> str:
    """The gate's reason, without the part that can quote an unusable report."""
    return f"{NO_REPORT}." if hidden.reason.startswith(NO_REPORT) else hidden.reason
