"""Which of a report's tasks are copies of one fix, and so count as one task."""

from pathlib import Path

from runner.evidence.sources import Sources
from runner.tasks.fixes import first_copies, read_fixes


def fixes_of(sources: Sources) -> dict[str, str]:
    """For the digest of each task that has a run, the digest of the task that stands for its fix.

    A sweep records the copies among its tasks. Others are found by reading the tasks, where those are still to be had.
    """
    pins = {run.contract.task.digest: run.contract.task for run in sources.runs.values()}
    planned = [task for sweep, *_ in sources.sweeps for task in sweep.tasks]
    places = sources.tasks + [Path(task.path) for task in planned] + [Path(pin.path) for pin in pins.values()]
    found = {digest: fix for digest, fix in read_fixes(dict.fromkeys(places)).items() if digest in pins}
    first = {digest: digest for digest in pins} | first_copies(dict(sorted(found.items())))
    links = [(task.digest, task.same_fix_as) for task in planned if task.same_fix_as]
    # `edit` keeps a task's name and its scorer.
    originals: dict[tuple[str, str], str] = {}
    for digest, pin in sorted(pins.items()):
        links.append((digest, originals.setdefault((pin.name, pin.scorer_digest), digest)))
    for copy, original in links:
        if copy in first and original in first and (old := first[copy]) != (new := first[original]):
            first = {digest: new if each == old else each for digest, each in first.items()}
    return first
