"""What goes wrong in the long trial: the provider, a test, and the daemon's processes and cache."""

import contextlib
import itertools
import os
import signal
import threading
import time
from collections import Counter

import psutil

from support.cli import replay, wait_until
from support.scripted_model import fail, say
from support.sweeps import assert_all_end

RETRIES = 2
OUTAGE = [fail(429)] * (RETRIES + 1)
_PASSING = [[fail(429)], [fail(500)], [say(fault="drop")], [fail(529), say(fault="cut")]]
_DRAWS = (b"\n" * 6 + b"x\n") * 1000


class Provider:
    """A script that fails a third of the agents' requests for a try or two, and one in fifteen for good."""

    def __init__(self, chance):
        deck = [OUTAGE, *_PASSING, *[[]] * 10]
        self._draws = itertools.chain.from_iterable(chance.sample(deck, len(deck)) for _ in itertools.count())
        self._lock = threading.Lock()
        self._gate = None
        self.faults = {}
        """By ticket, the failures that it was dealt."""
        self.tries = Counter()

    def __call__(self, request):
        ticket = request.conversation[0]["content"]
        with self._lock:
            if ticket not in self.faults:
                self.faults[ticket] = next(self._draws)
            self.tries[ticket] += 1
            gate, self._gate = self._gate, None
        if gate:
            gate.wait()
        return [*self.faults[ticket], say()][self.tries[ticket] - 1]

    @contextlib.contextmanager
    def holding_an_agent(self, is_running):
        """Keep the next request unanswered during the block."""
        self._gate = gate = threading.Event()
        try:
            wait_until(lambda: self._gate is None or not is_running(), 600)
            assert self._gate is None, "the sweep ended before an agent could be held"
            yield
        finally:
            gate.set()


class FlakyTest:
    """Fails every seventh time, whatever the patch, by the next line of a pipe in `folder`.

    It passes in a sandbox that cannot read that folder, so `freeze` keeps it.
    """

    def __init__(self, folder):
        self.folder, self.failures = folder, None
        self.files = {
            "tests/flaky.sh": f"! [ -r '{folder}/draws' ] || {{ read -r x < '{folder}/draws'; [ -z \"$x\" ]; }}\n"
        }

    def __enter__(self):
        self.folder.mkdir()
        os.mkfifo(self.folder / "draws")
        self._pipe = os.open(self.folder / "draws", os.O_RDWR | os.O_NONBLOCK)
        os.write(self._pipe, _DRAWS)
        return self

    def __exit__(self, *_):
        self.failures = _DRAWS.count(b"x") - os.read(self._pipe, len(_DRAWS)).count(b"x")
        os.close(self._pipe)


def restart(daemon, ending):
    family = daemon.descendants()
    daemon.process.send_signal(ending)
    daemon.process.wait(300)
    assert_all_end(family)
    daemon.start()


def kill_a_worker(daemon, chance):
    worker = chance.choice(wait_until(psutil.Process(daemon.process.pid).children))
    family = [worker, *worker.children(recursive=True)]
    worker.kill()
    assert_all_end(family)


def suspend(daemon, seconds):
    """Stop the daemon and all below it, as closing a laptop does."""
    stopped = {}
    try:
        while new := [
            p for p in (psutil.Process(daemon.process.pid), *daemon.descendants()) if p.pid not in stopped
        ]:
            for process in new:
                stopped[process.pid] = process
                _signal(process, signal.SIGSTOP)
        time.sleep(seconds)
    finally:
        for process in reversed(stopped.values()):
            _signal(process, signal.SIGCONT)


def _signal(process, number):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.send_signal(number)


def evict():
    """The bytes that were freed."""
    return replay("cache", "--clean", "--json", expect=0).json["freed_bytes"]
