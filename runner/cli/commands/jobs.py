"""The commands that talk to the daemon."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from runner.cli.options import AnyJob, Explore, Json, MovedTask, argument, flag, option
from runner.cli.views.output import plain, print_json, print_progress, print_result, print_table
from runner.cli.views.sweeps import event_line, progress_words, show_counts
from runner.daemon.client import call, daemon_gone, events
from runner.formats.job import LIVE
from runner.formats.loading import parse_toml, read_text, user_path
from runner.formats.sweep_options import PlanJobOptions


def submit_command(
    file: Annotated[str, argument("FILE", "A contract or a plan.")],
    out: Annotated[
        str | None, option("DIR", "The sweep's or run's folder. [a run's default: in the state folder]")
    ] = None,
    templates: Annotated[str | None, option("DIR", "A plan's templates. [default: the daemon's]")] = None,
    attempt: Annotated[int, option("N", "Which of a contract's attempts to spend.")] = 1,
    explore: Explore = False,
    task: MovedTask = None,
    *,
    for_plan: PlanJobOptions,
    key: Annotated[
        str | None, option("KEY", "Using it again queues nothing new.", "--idempotency-key")
    ] = None,
    as_json: Json = False,
) -> None:
    source = user_path(file)
    kind = "plan" if parse_toml(read_text(source), source).keys() & {"tasks", "agents"} else "contract"
    places = {kind: file, "out": out, "templates": templates, "task": task}
    paths = {name: str(user_path(path)) for name, path in places.items() if path}
    options = {"attempt": attempt, "explore": explore, **for_plan.given()}
    job = call("POST", "/v1/jobs", {**paths, **options, "idempotency_key": key})
    if not job["created"]:
        print_progress("The key is known, so nothing new was queued.")
    show_job(job, as_json)


def status_command(job: AnyJob = None, as_json: Json = False) -> None:
    if job is not None:
        show_job(call("GET", f"/v1/jobs/{job}"), as_json)
        return
    daemon = call("GET", "/v1/status")
    if as_json:
        print_json(daemon)
        return
    doing = "draining" if daemon["draining"] else "serving"
    print_result(f"The daemon (process {daemon['pid']}) is {doing}, with --jobs {daemon['workers']}.")
    if daemon["jobs"]:
        show_jobs(daemon["jobs"])
    else:
        print_result("It has no jobs.")


def logs_command(
    job: AnyJob = None,
    follow: Annotated[bool, flag("Go on until the job ends.", "--follow", "-f")] = False,
    as_json: Json = False,
) -> None:
    kept, last = [], ""
    for event in events(job, follow=follow):
        last = event["event"]
        if as_json:
            kept.append(event)
        if (line := event_line(event)) and (follow or not as_json):
            (print_progress if as_json else print_result)(plain(f"{event['timestamp'][:19]}Z ") + line)
    if follow and job is not None and (not last.startswith("job-") or last.removeprefix("job-") in LIVE):
        raise daemon_gone()
    if as_json:
        print_json({"format": 1, "events": kept})


def cancel_command(
    job: Annotated[int, argument("JOB", "The number that `submit` printed.")],
    as_json: Json = False,
) -> None:
    show_job(call("POST", f"/v1/jobs/{job}/cancel"), as_json)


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
