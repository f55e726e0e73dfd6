"""Shows the daemon's jobs."""

from collections.abc import Mapping, Sequence
from typing import Any

from runner.cli.views.output import print_json, print_result, print_table
from runner.cli.views.sweeps import progress_words, show_counts


def show_jobs(jobs: Sequence[Mapping[str, Any]]) -> None:
    rows = [(job["id"], job["kind"], job["state"], _progress(job), job["out"]) for job in jobs]
    print_table(("job", "kind", "state", "progress", "folder"), rows)


def show_job(job: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    if job["kind"] == "plan" and job["progress"]:
        show_counts(job["progress"])
    if job["message"]:
        print_result(job["message"], "yellow")
    print_result(": ".join(filter(None, (f"Job {job['id']} is {job['state']}", _progress(job)))), "bold")
    if job["state"] == "paused":
        print_result("Submit the plan again, with the same --out, to resume.")
    print_result(f"Folder: {job['out']}")


def _progress(job: Mapping[str, Any]) -> str:
    if not job["progress"]:
        return ""
    return progress_words(job["progress"]) if job["kind"] == "plan" else job["progress"]["outcome"] or ""
