"""`doctor` names the first step that fails, and packs a report."""

import contextlib
import dataclasses
import os
import zipfile

import anyio
import pytest

from runner.sandbox.backends import native_backend
from runner.self_checks.steps import Steps
from support.cli import replay


class Altered:
    """The real back end, with one thing taken from each launch."""

    def __init__(self, alter):
        self.alter, self.real = alter, native_backend()

    def __getattr__(self, name):
        return getattr(self.real, name)

    @contextlib.contextmanager
    def confine(self, launch, argv):
        with self.real.confine(self.alter(launch), argv) as confinement:
            yield confinement


def with_profile(**changes):
    return lambda launch: dataclasses.replace(launch, profile=launch.profile.model_copy(update=changes))


def without_python(launch):
    hidden = [os.path.realpath(os.path.dirname(os.__file__))]
    return dataclasses.replace(launch, paths=dataclasses.replace(launch.paths, secrets=hidden))


@pytest.mark.parametrize(
    ("alter", "step"),
    [
        (with_profile(read=[]), "profile"),
        (with_profile(read=["{system}", "{tools}", "{workspace}"], write=[]), "shell"),
        (without_python, "python"),
    ],
)
def test_the_first_step_that_fails_is_named(tmp_path, alter, step):
    stop = anyio.run(Steps(Altered(alter), tmp_path / "work", tmp_path).first_failure)
    assert f"`{step}`, failed" in stop.message and not list(tmp_path.glob("*-git.*"))


@pytest.mark.slow
def test_a_bundle_holds_the_profile_versions_logs_and_denials_and_overwrites_nothing(tmp_path, bundled):
    replay("doctor", "--bundle", out := tmp_path / "report.zip", expect=0)
    with zipfile.ZipFile(out) as bundle:
        assert {"doctor.json", "versions.txt", "denials.txt", "run/probes.json"} < set(bundle.namelist())
        assert b"/usr" in bundle.read(f"{native_backend().name}-profile.txt")
        assert b"read.outside\trefused" in bundle.read("run/probes/0-candidate.stdout")
    assert "already exists" in replay("doctor", "--bundle", out, expect=2).err


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="it breaks bubblewrap")
def test_the_bundle_of_a_failure_names_the_step_and_holds_no_secret(tmp_path):
    secret = "made-up-value-of-a-key"
    (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho 'bwrap: {secret} in {tmp_path}/home' >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": f"{tmp_path}/home", "SOME_API_KEY": secret}
    replay(
        "doctor", "--bundle", tmp_path / "report.zip", env=env | {"REPLAY_SANDBOX": "bubblewrap"}, expect=1
    )
    with zipfile.ZipFile(tmp_path / "report.zip") as bundle:
        text = b"".join(map(bundle.read, bundle.namelist())).decode()
    assert "`start`, failed" in text and "$SOME_API_KEY in ~" in text and secret not in text
