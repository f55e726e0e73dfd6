from runner.cli.frame import Json, command
from runner.cli.sweep_options import AnyJob


@command("status")
def status(job: AnyJob = None, as_json: Json = False) -> None:
    """Show the daemon's jobs, or one of them."""
    from runner.cli.views.jobs import show_job, show_jobs
    from runner.cli.views.output import print_json, print_result
    from runner.daemon.client import call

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
