import subprocess
import sys

import pytest

from support.cli import replay
from support.sweeps import Planned, asking


@pytest.mark.parametrize("words", [("--verbose", "smoke"), ("smoke", "--verbose")])
def test_the_log_has_each_command_with_its_time_and_each_cache_look_up(bundled, words):
    done = replay(*words, "--json", expect=0)
    assert done.json["outcome"] == "accepted"
    started, ended = (
        [line for line in done.err.splitlines() if f"'command-{word}'" in line]
        for word in ("started", "ended")
    )
    assert len(started) == len(ended) and all("seconds=" in line for line in ended)
    assert any("run_tests.py" in line and "profile='verify'" in line for line in started)
    assert "event='cache-hit' cache='bundled'" in done.err


def test_a_cold_cache_is_logged_as_a_miss_and_nothing_is_logged_unasked(fresh_home):
    assert "event='cache-miss' cache='bases'" in replay("show", "cache-policy", "--verbose", expect=0).err
    assert replay("show", "cache-policy", expect=0).err == ""


@pytest.mark.slow
def test_a_sweeps_workers_log_too_and_no_key_is_logged(tmp_path, tiny, model):
    planned = Planned(tmp_path, [tiny], {"a": asking(model, api_key_env="SOME_KEY")})
    done = replay(*planned.dispatch, "--verbose", env={"SOME_KEY": "a-made-up-key"}, expect=0)
    assert "profile='candidate'" in done.err and "a-made-up-key" not in done.err


def test_a_command_with_no_model_loads_no_http_client():
    script = "import sys, runner.cli.commands.attempts; print({'httpx', 'genai_prices'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
