"""One profile's probes, under a back end that a test has altered."""

import contextlib
import os

import anyio

from runner.evidence.journal import scratch_journal
from runner.sandbox.grants import shipped_profile
from runner.self_checks.matrix import probe_profile


def cells_under(backend, task, tmp_path, solo_probes=(), role="verify"):
    async def probe():
        with scratch_journal() as journal:
            return await probe_profile(
                backend, task, shipped_profile(role), journal, tmp_path, solo_probes=solo_probes
            )

    return anyio.run(probe)


def leak_descriptor(confinement):
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if "replay-canary" in os.readlink(f"/proc/self/fd/{number}"):
                confinement.pass_fds += (number,)
