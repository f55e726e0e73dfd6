import os

import pytest
from hypothesis import HealthCheck, settings

from support import harness
from support.indexes import own_settings, private_index  # noqa: F401 (They are fixtures.)
from support.scripted_model import ScriptedModel

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session", autouse=True)
def shared_home(tmp_path_factory):
    """One REPLAY_HOME for each test process, so that tests share its caches and never touch the user's."""
    home = tmp_path_factory.mktemp("home")
    os.environ["REPLAY_HOME"] = str(home)
    return home


@pytest.fixture
def fresh_home(tmp_path, monkeypatch):
    """A REPLAY_HOME for one test: an empty ledger, queue and cache."""
    monkeypatch.setenv("REPLAY_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def bundled(shared_home):
    """The bundled task. Do not change it."""
    return harness.open_task("cache-policy")


@pytest.fixture(scope="session")
def tiny(shared_home, tmp_path_factory):
    """A task whose tests take milliseconds; `harness.TINY_FIX` solves it. Do not change it."""
    return harness.tiny_task(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def run(tiny):
    """The folder of an accepted run."""
    return harness.attempt(tiny, harness.TINY_FIX).path


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server
