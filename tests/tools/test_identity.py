import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from runner.formats.loading import dump_toml
from runner.host import digests
from runner.sandbox.grants import shipped_profile
from runner.tools.programs import locate
from support import harness
from support.cli import REPLAY, replay
from support.harness import TINY_FIX
from support.needs import need


def lock(task, model, **options):
    return harness.lock(task, command=TINY_FIX, model=model.name, model_url=model.url, **options)


def assert_stopped_early(result, model, stage, code):
    assert (result.outcome, result.stop.stage, result.stop.code) == ("stopped", stage, code), result.stop
    assert result.model_attempts == 0 and not result.agent.started and not model.inferences


def own_copy(name, folder):
    """Put a copy of a program first on PATH, and return a file of it whose bytes are pinned."""
    found = Path(need(name)).resolve()
    (folder / "bin").mkdir(exist_ok=True)
    package = next((each for each in locate(name).hashed if each.is_dir()), None)
    if package is None:  # Not a copy: on macOS one of Apple's cannot run, and Homebrew's is read-only.
        (wrapper := folder / "bin" / name).write_text(f'#!/bin/sh\nexec "{found}" "$@"\n')
        wrapper.chmod(0o755)
        return wrapper
    copy = folder / "node_modules" / package.name
    shutil.copytree(package, copy, symlinks=True)
    (folder / "bin" / name).symlink_to(copy / found.relative_to(package))
    return copy / "package.json"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["node", "npm", "git", "bsdtar", "codex"])
def test_a_changed_tool_stops_at_identity(tmp_path, monkeypatch, tiny, model, name):
    file = own_copy(name, tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    contract = lock(tiny, model, tool=[name])
    with file.open("ab") as opened:
        opened.write(b"\n")
    result = harness.run(contract).result
    assert_stopped_early(result, model, "identity", "tool-identity-mismatch")
    assert contract.tools[name].sha256 in result.stop.message
    assert result.identities.tools[name].sha256 in result.stop.message


def test_codex_is_pinned_by_its_native_program_not_its_launcher():
    need("codex")
    program = locate("codex")
    assert program.path.stat().st_size > 10**7 and not program.needs_node
    assert any(program.path.is_relative_to(root) for root in program.hashed)


def test_codex_outside_npm_comes_with_the_helpers_beside_it_and_nothing_else(tmp_path):
    for name in ("bin/codex", "codex-package.json", "codex-path/rg", "codex-resources/zsh", "other/file"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch(0o755)
    program = locate("codex-not-on-path", str(tmp_path / "bin/codex"))
    parts = {"bin/codex", "codex-package.json", "codex-path", "codex-resources"}
    assert set(program.roots) == set(program.hashed) == {tmp_path / part for part in parts}


def test_a_wrapper_script_is_seen_through(tmp_path, monkeypatch):
    real = locate("node").path if need("node") else None
    (tmp_path / "node").write_text(f'#!/bin/sh\nexec "{real}" "$@"\n')
    (tmp_path / "node").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert locate("node").path == real and real in locate("node").hashed


def test_every_mismatch_is_reported_at_once(tiny, model):
    contract = lock(tiny, model)
    contract.interpreter.version = "cpython 2.0"
    contract.tools["git"].version = "git version 0.1"
    contract.tools["gone"] = contract.tools["bsdtar"].model_copy(update={"path": "/no/such/program"})
    model.digest = "f" * 64
    result = harness.run(contract).result
    assert_stopped_early(result, model, "identity", "runtime-identity-mismatch")
    for expected in ("cpython 2.0", "git version 0.1", "gone is not found", model.digest):
        assert expected in result.stop.message


def test_a_different_launcher_stops_at_identity(tmp_path, tiny):
    contract = tmp_path / "contract.toml"
    replay("lock", tiny.path, "--agent", "reference", "--pin-launcher", "--out", contract, expect=0)
    replay("check", contract, expect=0)
    by_shell = ["/bin/sh", "-c", '"$@"; exit $?', "sh", *REPLAY, "run", contract, "--json"]
    done = subprocess.run(by_shell, capture_output=True)
    result = json.loads(done.stdout)
    assert (done.returncode, result["stop"]["code"]) == (3, "runtime-identity-mismatch")
    assert "the launcher" in result["stop"]["message"] and not result["agent"]["started"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["private/tests.patch", "private/test-ids.json", "base.tar", "task.toml"])
def test_a_changed_task_stops_at_inputs(tmp_path, tiny, model, name):
    copy = shutil.copytree(tiny.path, tmp_path / "task")
    contract = lock(tiny, model, attempts=2)
    assert harness.run(contract, task_path=copy).result.outcome == "accepted"
    (copy / name).write_bytes((copy / name).read_bytes().replace(b"tests/", b"texts/"))
    result = harness.run(contract, task_path=copy, attempt=2).result
    assert_stopped_early(result, model, "inputs", "input-digest-mismatch")


def test_an_unknown_protocol_stops_at_contract(tiny, model):
    contract = lock(tiny, model).model_copy(update={"protocol": 99})
    assert_stopped_early(harness.run(contract).result, model, "contract", "protocol-unsupported")


def test_a_missing_capability_stops_at_probes(tiny, model):
    contract = lock(tiny, model)
    contract.capabilities.append("from-a-later-release")
    assert_stopped_early(harness.run(contract).result, model, "probes", "capability-missing")


@pytest.mark.parametrize(
    ("role", "key", "value", "probe"),
    [
        ("candidate", "read", "{task}", "read.scorer"),
        ("candidate", "read", "{task}/private/tests.patch", "read.scorer"),
        ("candidate", "read", "{folder}/repo/tests", "read.source"),
        ("candidate", "write", "{tmp}", "write.added-root"),
        ("candidate", "write", "{{environment}}", "write.environment"),
        ("candidate", "network", "host", "net.tcp4"),
        ("verify", "network", "gateway", "net.gateway"),
    ],
)
def test_a_profile_loosened_before_lock_stops_at_probes(tmp_path, tiny, model, role, key, value, probe):
    profile = shipped_profile(role)
    value = value.format(task=tiny.path, folder=tiny.path.parent, tmp=tmp_path)
    setattr(profile, key, value if key == "network" else [*getattr(profile, key), value])
    (tmp_path / "loose.toml").write_bytes(dump_toml(profile))
    result = harness.run(lock(tiny, model, **{f"{role}_profile": str(tmp_path / "loose.toml")})).result
    assert_stopped_early(result, model, "probes", "containment-breach")
    assert f"{probe} under {role}" in result.stop.message


def test_a_profile_may_add_a_harmless_read_root(tmp_path, tiny):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/answer").write_text("42\n")
    profile = shipped_profile("candidate")
    profile.read.append(str(tmp_path / "data"))
    (tmp_path / "mine.toml").write_bytes(dump_toml(profile))
    run = harness.attempt(
        tiny, f"cp {tmp_path}/data/answer answer.txt", candidate_profile=str(tmp_path / "mine.toml")
    )
    assert run.result.outcome == "accepted"


def test_the_digest_cache_notices_an_edit_that_keeps_size_and_mtime(tmp_path, shared_home):
    file = tmp_path / "file"
    file.write_text("one")
    time.sleep(2.1)  # Only a file that has settled is cached.
    notes = set(shared_home.glob("cache/digests/*"))
    first = digests.content_digest([file], cached=True)
    assert set(shared_home.glob("cache/digests/*")) > notes
    before = file.stat()
    file.write_text("two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert first != digests.content_digest([file], cached=True) == digests.file_sha256(file)
