"""Which interpreter and which packages a Python commit gets."""

import os
import platform
import socket
import sys
from dataclasses import replace

import pytest

from runner.ecosystems.base import Failure
from runner.ecosystems.detection import project_folder
from runner.ecosystems.project import Project
from runner.ecosystems.python import PYTHON
from runner.ecosystems.python.interpreters import OWN_VERSION, versions_for
from runner.ecosystems.python.locks import locked_versions
from runner.ecosystems.python.missing import missing_packages
from runner.errors import BadInput
from runner.tools.runtimes import conda_prefix
from support import harness
from support.cli import replay
from support.needs import need
from support.repos import Repo
from support.tasks import frozen, judged, refusal, write_index

RUNNER = "import unittest\n\nunittest.main(None, argv=['', 'discover', '-s', 'tests'])\n"
TEST = """import unittest

import {0}
import tray


class Tray(unittest.TestCase):
    def test_{1}(self):
        {2}
"""
BASE = {
    "requirements.txt": "mug\n",
    "runtests.py": RUNNER,
    "tray.py": "SIZE = 1\n",
    "tests/test_old.py": TEST.format("mug", "old", "self.assertTrue(tray.SIZE)"),
}
FIX = {
    "tray.py": "SIZE = 2\n",
    "tests/test_new.py": TEST.format("mug", "new", "self.assertEqual(tray.SIZE, 2)"),
}
LOCK = '[[package]]\nname = "{}"\nversion = "{}"\n'


def project(files, date="", **more):
    return Project(set(files), lambda path: files[path].encode(), date=date, **more)


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    releases = [
        ("mug", "1.0", "2018-01-01", ["handle"]),
        ("mug", "2.0", "2021-01-01", ["handle"]),
        ("handle", "1.0", "2017-01-01", []),
        ("handle", "1.1", "2018-06-01", []),
        ("handle", "2.0", "2021-01-01", []),
        ("saucer", "1.0", "2019-09-01", []),
        ("saucer", "2.0", "2024-01-01", []),
    ]
    monkeypatch.setenv("PIP_INDEX_URL", write_index(tmp_path / "index", releases))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)


def history(folder, date, base=None, fix=None):
    repo = Repo(folder / "repo", date)
    repo.commit(BASE | (base or {}))
    repo.commit(FIX | (fix or {}))
    return repo


@pytest.mark.parametrize(
    ("files", "date", "only"),
    [
        ({}, "2015-01-01", "3.6"),
        ({}, "2018-08-01", "3.6"),
        ({"setup.py": "setup(python_requires='>=3.9')"}, "2021-06-01", "3.9"),
        ({"setup.cfg": "[options]\npython_requires = >=3.7,<3.8"}, "2024-06-01", "3.7"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "~3.10"'}, "2025-06-01", "3.10"),
        ({"pyproject.toml": '[project]\nrequires-python = ">=3.12.4"'}, "2024-09-01", "3.12"),
        ({"setup.py": "'Programming Language :: Python :: 3.6'"}, "2020-06-01", "3.6"),
        ({".python-version": "3.8.2\r\n"}, "2024-06-01", "3.8"),
    ],
)
def test_the_interpreter_follows_what_the_project_declares_and_the_date(files, date, only):
    assert versions_for(project(files, date))[0] == only


@pytest.mark.parametrize("chosen", ["2.7", "3.5", "three", "/bin/sh"])
def test_a_python_that_cannot_serve_is_refused(chosen):
    with pytest.raises(BadInput, match=r"from 3\.6 up"):
        versions_for(project({}, versions={"python": chosen}))


@pytest.mark.parametrize(
    ("name", "text", "pins"),
    [
        ("uv.lock", LOCK.format("a", 1) + LOCK.format("own", 2) + 'source = {editable = "."}', ["a==1"]),
        (
            "uv.lock",
            LOCK.format("a", 1)
            + """resolution-markers = ["os_name == 'nt'"]\n"""
            + LOCK.format("a", 2)
            + """resolution-markers = ["os_name != 'nt'"]""",
            ["a==1; (os_name == 'nt')", "a==2; (os_name != 'nt')"],
        ),
        (
            "poetry.lock",
            LOCK.format("a", 1)
            + 'python-versions = ">=3.7"\n'
            + LOCK.format("a", 2)
            + 'python-versions = ">=3.9"',
            ["a==1"],
        ),
        ("pdm.lock", LOCK.format("a", 1) + LOCK.format("b", 2) + 'git = "elsewhere"', ["a==1"]),
        ("pylock.toml", '[[packages]]\nname = "a"\nversion = "1"', ["a==1"]),
        (
            "Pipfile.lock",
            '{"default": {"a": {"version": "==1"}}, "develop": {"b": {"version": "==2"}}}',
            ["b==2", "a==1"],
        ),
        ("requirements.lock", "-e file:.\na[x]==1 \\\n    --hash=sha256:0\n    # via b\n", ["a==1"]),
    ],
)
def test_every_kind_of_lock_file_is_read(name, text, pins):
    assert locked_versions(project({name: text}), "3.8") == pins
    assert locked_versions(project({name: text, "part/setup.py": ""}).within("part"), "3.8") == pins


@pytest.mark.slow
def test_commits_of_any_month_share_an_environment_only_if_their_packages_are_equal(tmp_path):
    repo, options = history(tmp_path, "2020-03-01"), {"repeat": 1, "review": False, "python": OWN_VERSION}
    march, july, later = (
        harness.freeze(repo, tmp_path / day, "main", as_of=day, **options).spec.environment
        for day in ("2020-03-01", "2020-07-01", "2021-02-01")
    )
    assert july == march
    assert (march.packages, later.packages) == (["handle==1.1", "mug==1.0"], ["handle==2.0", "mug==2.0"])


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() == "arm64", reason="Apple silicon has no Python 3.6")
def test_an_old_commit_gets_the_python_and_packages_of_its_time_here_and_on_another_machine(
    tmp_path, monkeypatch
):
    task = harness.freeze(history(tmp_path, "2018-03-01"), tmp_path / "task", repeat=1)
    assert (task.spec.environment.tools, task.spec.environment.packages) == (
        ["python@3.6"],
        ["handle==1.0", "mug==1.0"],
    )
    result = harness.attempt(task, "python -V && echo 'SIZE = 2' > tray.py").result
    assert (result.outcome, result.identities.tools["python@3.6"].version[:10]) == ("accepted", "Python 3.6")

    monkeypatch.setenv("REPLAY_HOME", str(tmp_path / "another machine"))
    assert "environment-missing" in replay("smoke", task.path, "--json", expect=3).out
    replay("prepare", task.path, "--out", tmp_path / "fixture", expect=0)
    assert judged(task, {"tray.py": "SIZE = 3\n"}).gates["hidden"].failing == [
        "tests.test_new.Tray::test_new"
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "options", "packages"),
    [
        (
            {"poetry.lock": LOCK.format("mug", "1.0") + LOCK.format("handle", "1.0")},
            {},
            ["handle==1.0", "mug==1.0"],
        ),
        ({}, {"as_of": "2021-01-01"}, ["handle==2.0", "mug==2.0"]),
        ({"requirements.txt": "mug\nsaucer\n"}, {}, ["handle==1.1", "mug==1.0", "saucer==1.0"]),
        ({"requirements.txt": "mug\nwithdrawn\n"}, {}, ["handle==1.1", "mug==1.0"]),
        (
            {"requirements.txt": "", "ci/requirements-all.txt": "mug\nsaucer\n"},
            {},
            ["handle==1.1", "mug==1.0"],
        ),
    ],
    ids=[
        "a lock holds whole",
        "a given date",
        "one later release",
        "one that is gone",
        "one declared elsewhere",
    ],
)
def test_packages_depart_from_the_date_only_as_far_as_they_must(tmp_path, base, options, packages):
    task = harness.freeze(
        history(tmp_path, "2019-06-01", base), tmp_path / "task", repeat=1, python=OWN_VERSION, **options
    )
    assert task.spec.environment.packages == packages


@pytest.mark.slow
def test_a_package_that_only_an_import_names_is_not_installed_and_the_refusal_names_it(tmp_path):
    fix = {"tests/test_new.py": TEST.format("saucer", "new", "self.assertEqual(tray.SIZE, 2)")}
    refused = refusal(history(tmp_path, "2020-01-01", fix=fix), tmp_path / "task", python=sys.executable)
    assert refused.code == "reference-fails" and "No module named 'saucer'" in refused.message


@pytest.mark.parametrize(
    ("files", "packages"),
    [
        ({}, []),
        ({"tox.ini": "deps = kettle"}, ["kettle"]),
        ({"tox.ini": "deps = kettle", "src/kettle.py": ""}, []),
        ({"tox.ini": "deps = kettle", "app/__init__.py": "", "app/kettle/__init__.py": ""}, ["kettle"]),
        ({"uv.lock": LOCK.format("PyKettle", 1)}, ["pykettle"]),
    ],
)
def test_a_missing_module_brings_only_a_package_that_the_project_names(files, packages):
    assert missing_packages(project(files), "No module named 'kettle.spout'") == packages


@pytest.mark.slow
def test_a_python_from_conda_forge_reads_its_own_time_zones(tmp_path):
    need("micromamba")
    python = conda_prefix("python", "3.12") / "bin/python3"
    zone = "python -c 'import zoneinfo; zoneinfo.ZoneInfo(\"Asia/Kathmandu\")'\n"
    base = harness.TINY_BASE | {"tests/zone.sh": zone}
    options = {"setup": "", "test": "sh run.sh", "tools": [str(python.with_name("python"))], "review": False}
    assert "tests/zone.sh" in frozen(tmp_path, base, harness.TINY_CHANGE, **options).required().pass_to_pass


@pytest.mark.slow
def test_an_application_that_cannot_be_built_keeps_its_requirements_and_their_versions(tmp_path):
    manifest = (
        '[project]\nname = "tray"\nversion = "1"\n[dependency-groups]\ntest = ["mug"]\n'
        '[build-system]\nrequires = []\nbuild-backend = "no_such_backend"\n'
    )
    base = {"requirements.txt": "", "pyproject.toml": manifest, "uv.lock": LOCK.format("handle", "1.0")}
    check = "self.assertEqual((tray.SIZE, handle.VERSION), (2, '1.0'))"
    fix = {"tests/test_new.py": TEST.format("mug, handle", "new", check)}
    repo = history(tmp_path, "2022-01-01", base, fix)
    task = harness.freeze(repo, tmp_path / "task", python=sys.executable, review=False)
    assert len(task.required().fail_to_pass) == 1


@pytest.mark.slow
def test_a_package_whose_own_address_is_dead_is_left_out_and_not_taken_for_the_index(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "1")
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{dead.getsockname()[1]}/lid-1.0-py3-none-any.whl"
        repo = history(tmp_path, "2022-01-01", {"requirements.txt": f"mug\nlid @ {address}\n"})
        task = harness.freeze(repo, tmp_path / "task", python=sys.executable, review=False)
    assert "--excludes" in task.spec.environment.setup and len(task.required().fail_to_pass) == 1


def test_a_pytest_that_is_pinned_too_early_is_unpinned():
    found = PYTHON.detector.detect(
        project({"requirements.txt": "pytest==2.3.4", "test_tray.py": ""}, "2014-01-01")
    )
    failure = Failure("tests", "error: no such option: --continue-on-collection-errors", severe=True)
    assert (
        "--overrides" in found.setup.after_failure(failure).command
        and "--overrides" not in found.setup.command
    )


@pytest.mark.parametrize(
    ("said", "is_newer"),
    [
        ("AttributeError: module 'uuid' has no attribute '_load'", False),
        ("SyntaxError: invalid syntax", True),
    ],
)
def test_a_python_from_after_the_commit_is_tried_first_only_for_newer_syntax(said, is_newer):
    found = PYTHON.detector.detect(project({"requirements.txt": "pytest", "test_tray.py": ""}, "2024-06-01"))
    setup = replace(found.setup.install, versions=("3.12", "3.13", "3.11")).setup()
    other = setup.after_failure(Failure("tests", said, severe=True))
    assert other.runtimes == ("python@3.13" if is_newer else "python@3.11",)


@pytest.mark.parametrize(("more", "folder"), [({}, "part"), ({"part/__init__.py": ""}, "")])
def test_a_setup_script_inside_a_package_makes_no_project(more, folder):
    tree = project({"setup.py": "", "part/setup.py": "", **more})
    assert project_folder(tree, PYTHON.detector, ["part/tests/test_it.py"]) == folder


def test_a_project_in_a_folder_can_need_the_one_at_the_root():
    files = {
        "setup.py": "setup(name='tray')",
        "part/setup.py": "setup(name='part', install_requires=['tray'])",
    }
    found = PYTHON.detector.detect(project(files | {"part/test_it.py": ""}).within("part"))
    assert "-e ./.." in found.setup.command


def test_a_compiled_project_gets_its_requirements_before_its_setup_script_runs():
    script = "setup(ext_modules=e, install_requires=['mug>={}'.format(V), f'saucer >= {V}', 'handle~=%s' % V, read()])"
    found = PYTHON.detector.detect(project({"setup.py": script, "tray.c": "", "test_it.py": ""}))
    first, second, _ = found.setup.command.split(" && ")
    assert first.endswith("mug saucer handle") and "--no-build-isolation " in second
