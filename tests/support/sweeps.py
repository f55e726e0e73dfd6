"""Plans, templates and agents for tests of sweeps."""

import contextlib
import json
from collections import Counter

import psutil
import tomli_w

from runner.evidence.runs import audit_run, read_result
from support import harness
from support.cli import wait_until

ASK = """ticket=$(od -An -N8 -tx8 /dev/urandom); ticket=${ticket##* }; echo $ticket
curl -fsS -o /dev/null "$REPLAY_MODEL_URL/v1/chat/completions" -H "Authorization: Bearer $REPLAY_MODEL_TOKEN" \
 -H 'Content-Type: application/json' \
 -d '{"model": "'"$REPLAY_MODEL"'", "messages": [{"role": "user", "content": "'$ticket'"}]}'
"""
"""One request, which holds a random ticket. The agent prints it first, so a request can be traced to its run."""
A_DOLLAR_A_REQUEST = {"input": 10_000, "output": 0}


def write_toml(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(tomli_w.dumps({"format": 1, **data}))
    return path


def command(text=harness.TINY_FIX, **options):
    return {"agent": "command", "command": text, **options}


def asking(model, then=harness.TINY_FIX, **options):
    return command(ASK + then, model=model.name, model_url=model.url, **options)


class Planned:
    """A plan in `folder`, with one template and one agent for each entry of `agents`."""

    def __init__(self, folder, tasks, agents, attempts=1):
        self.templates, self.out = folder / "templates", folder / "sweep"
        for name, options in agents.items():
            write_toml(self.templates / f"{name}.toml", options)
        self.data = {
            "tasks": [str(task.path) for task in tasks],
            "attempts": attempts,
            "agents": [{"id": name, "template": name} for name in agents],
        }
        self.plan = write_toml(folder / "plan.toml", self.data)
        self.arguments = (self.plan, "--templates", self.templates, "--out", self.out)
        self.dispatch = ("sweep", *self.arguments, "--dispatch", "--json")

    def runs(self):
        return sorted(self.out.glob("runs/[!.]*"))

    def results(self):
        """By the name of the run's folder. Every one must pass its audit."""
        assert [finding for run in self.runs() for finding in audit_run(run)] == []
        return {run.name: read_result(run) for run in self.runs()}

    def endings(self):
        return sorted(each.stop.code if each.stop else each.outcome for each in self.results().values())


def tickets(model):
    return [request.conversation[0]["content"] for request in model.inferences]


def assert_each_request_has_its_own_run(model, runs, faults=None):
    """An attempt that ran twice would leave the server a ticket that no run folder holds.

    A ticket may come again once for each of its `faults`.
    """
    printed = [log.read_text().split() for run in runs if (log := run / "agent.stdout").exists()]
    assert all(len(words) <= 1 for words in printed)
    seen = tickets(model)
    assert all(times <= 1 + len((faults or {}).get(each, ())) for each, times in Counter(seen).items())
    assert set(seen) <= {words[0] for words in printed if words}


def assert_all_end(processes):
    def ended(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    assert processes
    wait_until(lambda: all(map(ended, processes)))


def finish(process):
    """The exit code and JSON of a command that `cli.start` began."""
    out, err = process.communicate(timeout=300)
    assert "Traceback" not in err, err
    return process.returncode, json.loads(out)
