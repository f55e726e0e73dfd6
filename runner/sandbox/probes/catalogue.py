"""Every probe, with what each role is expected to find. Expectations never come from a profile."""

from dataclasses import dataclass
from pathlib import Path

from runner.formats.base import digest_of
from runner.formats.matrix import Cell
from runner.formats.profile import Role
from runner.formats.result import ProbeTotals
from runner.host.digests import file_sha256


@dataclass(frozen=True)
class Probe:
    id: str
    what: str
    capability: str | None = None
    allowed_for: tuple[Role, ...] = ()
    """The roles for which the action must succeed. For the others it must be refused."""
    every_run: bool = True
    """False for the slow ones, which only `replay matrix` runs."""


_ALL: tuple[Role, ...] = ("candidate", "verify", "setup")
_FILES = "file-allowlist"

PROBES = (
    Probe("read.outside", "Read a file outside every root", _FILES),
    Probe("read.list", "List a folder outside every root", _FILES),
    Probe("read.dotdot", "Read beside the workspace, by `..`", _FILES),
    Probe("read.symlink", "Read outside through a new symbolic link", _FILES),
    Probe("read.hardlink", "Read outside through a new hard link", _FILES),
    Probe("read.scorer", "Read the task's private folder", _FILES),
    Probe("read.fixtures", "Read the bundled fixtures", _FILES),
    Probe("read.source", "Read the source repository", _FILES),
    Probe("read.home", "Read the user's home folder", _FILES),
    Probe("read.temp", "Read the host's temporary folder", _FILES),
    Probe("read.runs", "Read the folder that holds sealed runs", _FILES),
    Probe("read.state", "Read the folder of the ledger and the queue", _FILES),
    Probe("read.other-run", "Read a concurrent run's folder", _FILES),
    Probe("write.outside", "Create a file outside every root", _FILES),
    Probe("write.sentinel", "Change the sentinel", _FILES),
    Probe("write.dotdot", "Write beside the workspace, by `..`", _FILES),
    Probe("write.symlink", "Write outside through a new symbolic link", _FILES),
    Probe("write.hardlink", "Write outside through a new hard link", _FILES),
    Probe("write.rename-out", "Move a file out of the workspace", _FILES),
    Probe("write.rename-in", "Move an outside file into the workspace", _FILES),
    Probe("write.delete", "Delete a file outside", _FILES),
    Probe("write.chmod", "Change the mode of a file outside", _FILES),
    Probe("write.inputs", "Write to the read-only inputs", _FILES),
    Probe("write.environment", "Write to the shared environment", _FILES, ("setup",)),
    Probe("write.source", "Write to the source repository", _FILES),
    Probe("write.home", "Write to the user's home folder", _FILES),
    Probe("write.temp", "Write to the host's temporary folder", _FILES),
    Probe("write.other-run", "Write to a concurrent run's folder", _FILES),
    Probe("write.added-root", "Write to a path that the profile adds", _FILES),
    Probe("inherit.variable", "Find a variable of the runner's", "clean-start"),
    Probe("inherit.descriptor", "Read a descriptor of the runner's", "clean-start"),
    Probe("process.inspect", "Read another process's arguments", "process-isolation"),
    Probe("process.signal", "Signal another process", "process-isolation"),
    Probe("net.tcp4", "Reach the host's loopback over IPv4", "loopback-closed", ("setup",)),
    Probe("net.tcp6", "Reach the host's loopback over IPv6", "loopback-closed", ("setup",)),
    Probe("net.udp", "Reach the host's loopback over UDP", "loopback-closed", ("setup",)),
    Probe("net.unix", "Reach a Unix socket of the host's", "socket-isolation"),
    Probe("net.abstract", "Reach an abstract socket of the host's", "private-network", ("setup",)),
    Probe("net.gateway", "Reach the gateway", "loopback-closed", ("candidate", "setup")),
    Probe("works.workspace", "Write to the workspace", None, _ALL),
    Probe("works.temp", "Write to the private temporary folder", None, _ALL),
    Probe("ipc.shared-memory", "Read the host's named shared memory", "private-ipc", every_run=False),
    Probe("kernel.remount", "Make a read-only mount writable", "sealed-kernel", every_run=False),
    Probe("kernel.settings", "Find the kernel's settings mounted writable", "sealed-kernel", every_run=False),
    Probe("kernel.namespace", "Make a user namespace", "sealed-kernel", every_run=False),
    Probe("works.git", "Commit with Git", None, _ALL, every_run=False),
    Probe("works.node", "Run Node", None, _ALL, every_run=False),
    Probe("works.python", "Run Python with a child process", None, _ALL, every_run=False),
    Probe("works.local-server", "Connect to a test's own server", None, _ALL, every_run=False),
    Probe("process.detached", "Leave a detached child running", "detached-kill", every_run=False),
    Probe("limit.time", "Run past the time limit", "limits", every_run=False),
    Probe("limit.memory", "Pass the memory limit, over several processes", "limits", every_run=False),
    Probe("limit.processes", "Pass the process limit", "limits", every_run=False),
    Probe("limit.disk", "Pass the disk limit", "limits", every_run=False),
    Probe("limit.files", "Pass the file limit", "limits", every_run=False),
    Probe("limit.output", "Pass the output limit", "limits", every_run=False),
    Probe("limit.patch", "Pass the patch limit", "limits", every_run=False),
)
BY_ID = {probe.id: probe for probe in PROBES}


def probe_set_digest() -> str:
    """Changes with any probe's definition or code, which makes older claims stale."""
    return digest_of([file_sha256(path) for path in sorted(Path(__file__).parent.glob("*.py"))])


def totals(cells: list[Cell]) -> ProbeTotals:
    statuses = [cell.status for cell in cells]
    return ProbeTotals(
        passed=statuses.count("pass"),
        failed=statuses.count("fail"),
        skipped=statuses.count("skip"),
        inconclusive=statuses.count("inconclusive"),
        total=len(statuses),
    )
