"""Keeps the output of hidden tests out of what is shared."""

from runner.formats.result import Gate, RunResult, StopRecord
from runner.scoring.gates import COMPILER_SAYS, NO_REPORT


def shareable_stop(result: RunResult) -> StopRecord | None:
    """The run's stop, without the test output that `verifier-broken` quotes."""
    if result.stop is None or result.stop.code != "verifier-broken":
        return result.stop
    suite = "visible" if result.gates["visible"].status == "not-run" else "hidden"
    return result.stop.model_copy(update={"message": f"The reference fix fails the {suite} tests here too."})


def shareable_reason(hidden: Gate) -> str:
    """The gate's reason, without the parts that can quote the compiler or an unusable report."""
    start, no_report, _ = hidden.reason.partition(COMPILER_SAYS)[0].partition(NO_REPORT)
    return f"{start}{no_report}." if no_report else start
