import json
import os
import subprocess
import sys

import pytest

from runner.attempt.locking import write_contract
from support import harness
from support.cli import REPLAY


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it makes a small disk with bubblewrap")
@pytest.mark.parametrize(("disk_mb", "outcome"), [(100, "stopped"), (1, "rejected")])
def test_a_disk_that_was_full_for_a_moment_stops_the_run_unless_the_agent_passed_its_limit(
    tiny, tmp_path, disk_mb, outcome
):
    (disk := tmp_path / "disk").mkdir()
    command = f'cat /dev/zero > "$TMPDIR/all"; {harness.TINY_FIX}; sleep 1.5; rm "$TMPDIR/all"'
    contract = harness.lock(tiny, command=command, limits={"disk_mb": disk_mb})
    write_contract(contract, tmp_path / "contract.toml")
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(16 << 20), "--tmpfs", disk]
    argv = [*small, *REPLAY, "run", tmp_path / "contract.toml", "--out", tmp_path / "run", "--json"]
    done = subprocess.run(argv, env=os.environ | {"REPLAY_HOME": str(disk)}, capture_output=True, text=True)
    result = json.loads(done.stdout)
    assert (result["outcome"], (result["stop"] or {}).get("code")) == (
        outcome,
        "disk-full" if outcome == "stopped" else None,
    )
