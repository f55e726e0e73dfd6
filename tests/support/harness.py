"""The library's own calls, made in the test's process: quicker than the command, and as real."""

from functools import partial

import anyio

from runner.attempt.locking import GIVEN_PATCH, lock_contract, stub_contract
from runner.attempt.state import GivenPatch, Request
from runner.attempt.supervisor import run_attempt
from runner.catalogue import bundled
from runner.formats.contract import LockOptions
from runner.formats.task_options import FreezeOptions
from runner.freezing.context import Preset
from runner.freezing.freeze import freeze as freeze_commit
from support.repos import Repo

TINY_FIX = "echo 42 > answer.txt"
TINY_BASE = {
    "answer.txt": "41\n",
    "notes/readme.txt": "A tiny project.\n",
    ".gitignore": "*.log\n",
    "run.sh": 'n=0\nfor t in tests/*.sh; do\n  n=$((n + 1))\n  if (. "./$t"); then echo "ok $n - $t"; '
    'else echo "not ok $n - $t"; fi\ndone\necho "1..$n"\n',
    "tests/number.sh": 'read -r a < answer.txt && [ "$a" -gt 0 ]\n',
}
TINY_CHANGE = {"answer.txt": "42\n", "tests/exact.sh": 'read -r a < answer.txt && [ "$a" = 42 ]\n'}


def open_task(name):
    return anyio.run(bundled.open_task, name)


def freeze(repo, out, commit="HEAD", name=None, **options):
    checked = FreezeOptions.of({"jobs": 1, **options})
    return anyio.run(lambda: freeze_commit(repo.path, commit, out, checked, preset=Preset(name)))


def tiny_task(folder, files=None, **options):
    """The task is `folder/task`, and its repository `folder/repo`. `files` are added to its base."""
    repo = Repo(folder / "repo")
    repo.commit(TINY_BASE | (files or {}))
    repo.commit(TINY_CHANGE, "Make the answer right")
    return freeze(repo, folder / "task", **{"setup": "", "test": "sh run.sh", "repeat": 1, **options})


def lock(task, agent="command", **options):
    return anyio.run(lock_contract, task, LockOptions(agent=agent, **options))


def run(contract, out=None, observer=None, **request):
    """A `Run`, with `result` and `path`."""
    return anyio.run(partial(run_attempt, Request(contract, out, **request), observer=observer))


def attempt(task, command, **options):
    """Run a shell command as the agent."""
    return run(lock(task, command=command, **options))


def score(task, patch, claim=None):
    return run(anyio.run(stub_contract, task, GIVEN_PATCH), candidate=GivenPatch(patch, claim))


def statuses(result):
    return {name: gate.status for name, gate in result.gates.items()}
