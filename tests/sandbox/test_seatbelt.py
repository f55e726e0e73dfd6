"""The macOS back end's own logic. Nothing here shows what macOS enforces: `replay matrix` on a Mac does."""

import contextlib
import dataclasses
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import psutil
import pytest

from runner.errors import Refused, Stop
from runner.freezing import environment
from runner.host import programs
from runner.sandbox import reaper
from runner.sandbox.backend import Launch
from runner.sandbox.backends import macos, seatbelt_lint
from runner.sandbox.backends.seatbelt import Seatbelt, compile_policy, listening_ports
from runner.sandbox.grants import Grants, LaunchPaths, compile_grants, shipped_profile
from runner.sandbox.listener import GatewayListener
from runner.sandbox.process import run_confined
from support import harness

GRANTS = Grants(
    read=("/usr/lib", "/Users/a/tools"),
    write=('/Users/a/w") (allow default',),
    hidden=("/Users/a/tools/task",),
)
OPENING = "(version 1)(deny default)(deny system-fcntl (fcntl-command 80 110))(deny process-info*)"

# It checks its arguments and marks its process, as sandbox-exec would, and confines nothing.
STAND_IN = """#!{python} -IS
import os, sys
split = sys.argv.index("--")
assert sys.argv[1] == "-p" and all(word.startswith("-D") for word in sys.argv[3:split])
os.execve(sys.argv[split + 1], sys.argv[split + 1 :], {{**os.environ, "MARK": sys.argv[3].split("=", 1)[1]}})
"""


def launch(folder=Path("/"), role="candidate", argv=(), **options):
    return Launch(
        argv,
        shipped_profile(role),
        LaunchPaths(folder, folder),
        folder,
        {"PATH": "/usr/bin:/bin"},
        60,
        **options,
    )


def marked_by_stand_in(marker):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("MARK") == marker:
                found.append(process.pid)
    return found


@pytest.fixture
def stand_in(tmp_path):
    if sys.platform == "darwin":
        pytest.skip("the real sandbox-exec is tested here")
    (tmp_path / "sandbox-exec").write_text(STAND_IN.format(python=programs.base_python()))
    (tmp_path / "sandbox-exec").chmod(0o755)
    return Seatbelt(str(tmp_path / "sandbox-exec"), marked_by_stand_in)


def confined(backend, folder, script, **options):
    async def run():
        started = launch(folder, argv=["/bin/sh", "-c", script], **options)
        return await run_confined(started, folder / "out", folder / "err", backend=backend)

    return anyio.run(run)


@pytest.mark.parametrize("role", ["candidate", "verify", "setup"])
@pytest.mark.parametrize("local_ports", [False, True])
def test_every_emitted_profile_passes_the_lint_and_spells_out_no_path(role, local_ports):
    options = {
        "listener": GatewayListener(4242, None),
        "local_ports": local_ports,
        "preference_domain": "com.openai.codex",
    }
    policy = compile_policy(launch(role=role, **options), GRANTS, "marker", [5432])
    assert ('(allow network-outbound (remote tcp "localhost:4242"))' in policy.text) == (role == "candidate")
    assert seatbelt_lint.lint(policy.text, policy.parameters, open_network=role == "setup") == []
    assert "/Users" not in policy.text and {*GRANTS.read, *GRANTS.write, "/Users/a"} <= set(
        policy.parameters.values()
    )


def test_verify_has_no_ip_rule_and_no_preferences():
    text = compile_policy(launch(role="verify"), GRANTS, "marker").text
    assert " ip " not in text and "cfprefs" not in text


def test_a_secret_is_cut_out_of_the_grant_that_contains_it():
    policy = compile_policy(launch(), GRANTS, "marker")
    reads = next(rule for rule in seatbelt_lint.parse(policy.text)[::-1] if "file-map-executable" in rule)
    (cut,) = (item for item in reads if item[0] == "require-all")
    value = lambda match: policy.parameters[match[1][1].strip('"')]  # noqa: E731
    assert (value(cut[1]), cut[2][0], value(cut[2][1])) == (
        "/Users/a/tools",
        "require-not",
        "/Users/a/tools/task",
    )


def test_shared_loopback_shuts_the_model_port_and_current_listeners_after_the_grant():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port, ports = server.getsockname()[1], listening_ports()
    text = compile_policy(
        launch(role="verify", local_ports=True, closed_ports=[4242]), GRANTS, "m", ports
    ).text
    grant = text.index('(allow network-outbound (remote ip "localhost:*"))')
    assert all(
        text.index(f'(deny network-outbound (remote ip "localhost:{each}"))') > grant for each in (port, 4242)
    )


def test_roots_are_resolved_before_they_are_granted(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    grants = compile_grants(
        shipped_profile("verify"), LaunchPaths(tmp_path / "link", tmp_path / "link"), ["/absent"]
    )
    assert grants == Grants((), (str(tmp_path.resolve() / "real"),), ())


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ("(allow default)", "unknown operation"),
        ('(allow file-link* (subpath "/a"))', "unknown operation"),
        ("(allow lsopen)", "unknown operation"),
        ('(import "system.sb")', "only grants"),
        ('(deny file-read* (subpath "/a"))', "only grants"),
        ("(allow file-read*)", "matches everything"),
        ("(allow mach-lookup)", "matches everything"),
        ("(allow sysctl-read)", "matches everything"),
        ("(allow network-outbound)", "matches everything"),
        ("(allow process-exec (with no-sandbox))", "does not take"),
        ("(allow signal (target self))", "same-sandbox"),
        ("(allow process-info* (target others))", "same-sandbox"),
        ('(allow sysctl-read (sysctl-name-prefix "kern."))', "other processes"),
        ('(allow mach-lookup (global-name "com.apple.securityd.xpc"))', "leads out"),
        ('(allow network-outbound (local ip "localhost:*"))', "all egress"),
        ('(allow network-outbound (remote ip "127.0.0.1:80"))', "not localhost"),
        ('(allow network-outbound (remote ip "*:*"))', "not localhost"),
        ('(allow network-outbound (remote ip "localhost:1-9"))', "not localhost"),
        ("(allow network-outbound (remote unix-socket))", "needs an address"),
        ('(allow file-read* (subpath (param "UNSET")))', "parameter that is set"),
        ('(allow file-read* (subpath "/tmp/a"))', "matches nothing"),
        ('(allow file-read* (subpath "/System/Volumes/Data/Users"))', "matches nothing"),
        ('(allow file-read* (subpath "/System"))', "too wide"),
        (f'(allow file-read* (subpath "/{"a" * 1025}"))', "spoils"),
        ('(allow file-read* (require-not (subpath "/a")))', "does not take"),
        ('(allow file-read* (require-all (require-not (subpath "/a"))))', "only exceptions"),
        ('(allow file-ioctl (regex #"^/dev/ttys"))', "second condition"),
        ('(allow file-read* (subpath "/a")', "not closed"),
        ('(allow file-read* (subpath "/a))', "not closed"),
    ],
)
def test_the_lint_knows_each_trap(rule, fault):
    assert seatbelt_lint.lint(OPENING, {}) == []
    assert fault in " ".join(seatbelt_lint.lint(OPENING + rule, {}))


def test_the_lint_demands_the_opening_denials():
    assert "must open" in seatbelt_lint.lint(OPENING.replace("(deny process-info*)", ""), {})[0]


def test_a_profile_that_fails_the_lint_is_never_launched():
    wide = launch()
    wide.profile.read.append("/")
    with pytest.raises(Stop, match="too wide"), Seatbelt().confine(wide, ["true"]):
        pass


@pytest.mark.parametrize(
    ("code", "advice"), [(65, "does not accept"), (71, "does not nest"), (134, "loader")]
)
def test_the_handshake_tells_a_bad_profile_from_a_command_with_the_same_exit_code(
    tmp_path, stand_in, code, advice
):
    assert confined(stand_in, tmp_path, f"exit {code}").exit_code == code
    Path(stand_in.launcher).write_text(f"#!/bin/sh\necho refused >&2; exit {code}\n")
    with pytest.raises(Stop, match=advice) as caught:
        confined(stand_in, tmp_path, "true")
    assert caught.value.code == "sandbox-unavailable"


def test_a_detached_child_is_found_by_its_marker_and_killed(tmp_path, stand_in):
    confined(stand_in, tmp_path, "setsid sleep 300 & echo $MARK; sleep 0.1")
    assert marked_by_stand_in((tmp_path / "out").read_text().strip()) == []


def test_a_search_that_finds_a_stranger_kills_nothing_and_starts_nothing(tmp_path, stand_in):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        wrong = dataclasses.replace(
            stand_in, find_members=lambda marker: [stranger.pid, *marked_by_stand_in(marker)]
        )
        with pytest.raises(Stop, match="not just its one"):
            confined(wrong, tmp_path, "touch started")
        assert stranger.poll() is None and not (tmp_path / "started").exists()


def test_only_a_process_that_is_allowed_the_marker_and_refused_the_control_is_a_member():
    answers = {"member": (0, 1), "unconfined": (0, 0), "another sandbox": (1, 1), "unknown": (-1, -1)}
    assert reaper.marked("m", answers, lambda pid, name: answers[pid][name != "m"]) == ["member"]


def test_a_process_that_enters_another_sandbox_between_two_questions_is_no_member():
    for unconfined_for in (1, 2):
        answers = iter([0] * unconfined_for + [1] * 3)
        assert reaper.marked("m", [7], lambda pid, name, answers=answers: next(answers)) == []


def test_a_writable_root_cannot_be_removed_and_the_folders_above_the_workspace_can_be_opened():
    policy = compile_policy(launch(Path("/Users/a/w")), GRANTS, "marker")

    def named(*head):
        return {
            policy.parameters[item[1][1].strip('"')]
            for rule in seatbelt_lint.parse(policy.text)
            if tuple(rule[:2]) == head
            for item in rule[2:]
        }

    assert named("deny", "file-write-unlink") == set(GRANTS.write)
    assert named("allow", "file-read-data") == {"/Users/a", "/Users", "/"}


def test_a_lasting_root_that_became_a_link_is_not_granted_for_writing(tmp_path):
    (tmp_path / "downloads").symlink_to(tmp_path)
    paths = LaunchPaths(tmp_path / "w", tmp_path / "s", environment=[tmp_path / "downloads"])
    with pytest.raises(Stop, match="is a link"):
        compile_grants(shipped_profile("setup"), paths, [])


@pytest.mark.parametrize(
    ("arguments", "made"),
    [("", "t/tmp."), ("-d", "t/tmp."), ("-dt a", "t/a."), ("-p . -t a", "a."), ("-d own.XXXX", "own.")],
)
def test_the_mktemp_wrapper_keeps_to_the_private_folder(tmp_path, arguments, made):
    (tmp_path / "t").mkdir()
    env = macos.variables({"PATH": "/usr/bin:/bin", "TMPDIR": f"{tmp_path}/t/"})
    script = f"command -v mktemp && mktemp {arguments}"
    program, name = subprocess.check_output(script, shell=True, env=env, cwd=tmp_path, text=True).split()
    assert Path(program).parent == macos.wrappers() and str(tmp_path / name).startswith(f"{tmp_path}/{made}")
    assert (tmp_path / name).is_dir() == arguments.startswith("-d")


def test_the_reaper_kills_what_is_still_listed_when_its_input_ends():
    by_pid, by_marker, released = (subprocess.Popen(["cat"], stdin=subprocess.PIPE) for _ in range(3))
    with by_pid, by_marker, released:
        lines = [f"+ pid {by_pid.pid}", f"+ pid {released.pid}", "+ marker m", f"- pid {released.pid}"]
        reaper.watch(lines, lambda marker: [by_marker.pid] if by_marker.poll() is None else [])
        assert (by_pid.wait(), by_marker.wait(), released.poll()) == (-9, -9, None)


def test_the_watcher_acts_when_the_runner_is_killed():
    code = "import os, sys, runner.sandbox.watcher as w\nwith w.watched(sys.argv[1]): os.kill(os.getpid(), 9)"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as sandbox:
        subprocess.run([sys.executable, "-c", code, f"pid {sandbox.pid}"])
        assert sandbox.wait(60) == -9


def test_launches_that_share_loopback_go_one_at_a_time(tmp_path, stand_in):
    async def both():
        async with anyio.create_task_group() as group:
            for name in "ab":
                script = "echo in >> log; sleep 0.2; echo out >> log"
                one = launch(tmp_path, argv=["/bin/sh", "-c", script], local_ports=True)
                group.start_soon(
                    lambda one=one, name=name: run_confined(
                        one, tmp_path / name, tmp_path / name, backend=stand_in
                    )
                )

    anyio.run(both)
    assert (tmp_path / "log").read_text().split() == ["in", "out", "in", "out"]


def test_a_launcher_that_confines_nothing_is_caught_by_the_probes(tiny, stand_in):
    contract = harness.lock(tiny, "reference").model_copy(update={"capabilities": []})
    result = harness.run(contract, backend=stand_in).result
    assert (result.stop.code, result.agent.started) == ("containment-breach", False)


def test_a_task_with_local_ports_needs_the_contracts_consent(tmp_path, stand_in):
    contract = harness.lock(harness.tiny_task(tmp_path, local_ports=True), "reference")
    contract.capabilities = sorted(stand_in.capabilities(False))
    stop = harness.run(contract, backend=stand_in).result.stop
    assert stop.code == "capability-missing" and "--accept-shared-loopback" in stop.fix


def test_apples_git_launcher_is_resolved_with_xcrun(tmp_path, monkeypatch):
    if sys.platform == "darwin" or not Path("/usr/bin/git").exists():
        pytest.skip("it needs a /usr/bin/git and no real xcrun")
    (tmp_path / "xcrun").write_text(f'#!/bin/sh\n[ "$*" = "--find git" ] && echo {tmp_path}/Developer/git\n')
    (tmp_path / "xcrun").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin")
    assert programs.find_program("git", "darwin") == tmp_path / "Developer/git"
    assert programs.find_program("git", "linux") == Path("/usr/bin/git")


@pytest.mark.parametrize(
    "error",
    [
        "Error: listen EPERM: operation not permitted 127.0.0.1",
        "self.socket.bind(address)\\nPermissionError: [Errno 1] Operation not permitted",
    ],
)
def test_tests_that_are_refused_a_port_are_answered_with_the_flag(tmp_path, stand_in, monkeypatch, error):
    monkeypatch.setattr(environment, "native_backend", lambda: stand_in)
    serving = {"tests/serve.sh": f"printf '# {error}\\n' >&2; false\n"}
    assert "--local-ports" in harness.tiny_task(tmp_path / "some", serving).spec.notes[0]
    assert not harness.tiny_task(tmp_path / "told", serving, local_ports=True).spec.notes
    with pytest.raises(Refused, match="--local-ports"):
        harness.tiny_task(tmp_path / "all", serving, test="sh tests/serve.sh")
