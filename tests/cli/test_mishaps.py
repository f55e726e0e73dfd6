"""A bad path, a damaged ledger or a closed pipe ends in a message or is got over, never in a traceback."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys

import pytest

from runner.errors import BadInput
from runner.evidence.journal import Journal, abandoned
from runner.evidence.ledger import Ledger
from support import harness
from support.cli import REPLAY, replay

ODD = os.fsdecode(b"caf\xe9")
any_name = pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse a name that is not UTF-8")


@any_name
def test_a_run_can_be_written_to_a_path_that_is_not_utf_8(tiny, tmp_path):
    replay("smoke", tiny.path, "--out", tmp_path / ODD, expect=0)
    replay("audit", tmp_path / ODD, expect=0)


@any_name
def test_a_path_that_a_contract_cannot_hold_is_named(tiny, tmp_path):
    task = shutil.copytree(tiny.path, tmp_path / ODD)
    done = replay("lock", task, "--agent", "reference", "--out", tmp_path / "c.toml", "--json", expect=2)
    assert "is not UTF-8" in done.json["error"]["message"]
    assert not (tmp_path / "c.toml").exists()


def test_recovery_knows_a_path_that_is_not_utf_8(fresh_home, tmp_path):
    journal = Journal.begin()
    journal.remove_later([tmp_path / ODD])
    journal.release()
    (found,) = abandoned()
    found.finish()
    assert found.state.litter == [str(tmp_path / ODD)]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_reader_who_has_left_does_not_change_the_exit_code(tiny, flags):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*REPLAY, "smoke", tiny.path, *flags], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 0


@pytest.mark.parametrize(("redirection", "code"), [("<&- >&-", 0), ("2>&-", 0), (">/dev/full", 3)])
def test_closed_or_full_streams(tiny, redirection, code):
    if "full" in redirection and not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full here")
    argv = ["sh", "-c", f'"$@" {redirection}', "sh", *REPLAY, "show", tiny.path, "--json"]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert (done.returncode, "standard output" in done.stderr) == (code, code == 3), done.stderr
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr


def spoil_pages(path):
    data = path.read_bytes()
    path.write_bytes(data[:4096].ljust(len(data), b"\x07"))


def execute(statement):
    def spoil(path):
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute(statement)

    return spoil


@pytest.mark.parametrize(
    "spoil",
    [
        spoil_pages,
        execute("DROP TABLE runs"),
        execute("DELETE FROM ledger"),
        execute("UPDATE runs SET outcome = 7"),
    ],
)
def test_a_damaged_ledger_is_named_and_no_agent_starts(tiny, model, fresh_home, spoil):
    contract = harness.lock(tiny, command="true", model=model.name, model_url=model.url, attempts=2)
    harness.run(contract)
    spoil(Ledger().path)
    with pytest.raises(BadInput, match=r"The ledger .*ledger\.sqlite"):
        Ledger().entries(), Ledger().id
    result = harness.run(contract, attempt=2).result
    assert (result.stop.code, result.agent.started) == ("ledger-unusable", False)
