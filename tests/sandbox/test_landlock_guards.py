"""Landlock without one guard fails a probe. Only the probes run under it, and they aim at canaries."""

import contextlib
import os
import sys

import pytest

from runner.sandbox.backends.landlock import Landlock, seccomp
from runner.sandbox.backends.landlock.supervisor import kernel
from runner.sandbox.probes.canaries import SECRET
from runner.sandbox.probes.catalogue import BY_ID
from support.matrix import cells_under, leak_descriptor
from support.needs import need_landlock

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Landlock is Linux's")
OLDEST = 3


class Weakened(Landlock):
    """`without` names a group of the filter's rules. `patch` is code that runs in the supervisor first."""

    def __init__(self, without=None, patch="pass", edit=None, leak=None, **options):
        super().__init__(**options)
        self.without, self.patch, self.edit, self.leak = without, patch, edit, leak

    def guards(self, launch):
        return {name: rules for name, rules in super().guards(launch).items() if name != self.without}

    def plan(self, launch, argv):
        plan = super().plan(launch, argv)
        return plan | (self.edit(plan, launch) if self.edit else {})

    @contextlib.contextmanager
    def confine(self, launch, argv):
        with super().confine(launch, argv) as confinement:
            load, _, start = confinement.argv[4].rpartition(";")
            modules = "from supervisor import devices, kernel, network, reads, watches"
            confinement.argv[4] = f"{load}; {modules}; {self.patch};{start}"
            if self.leak:
                self.leak(confinement)
            yield confinement


def granting(place, rights):
    def edit(plan, launch):
        inputs = launch.paths.inputs[0]
        return {
            "rules": [*plan["rules"], (place.format(inputs=inputs, outside=inputs.parent.parent), rights)]
        }

    return edit


def only_pythons_split_folders(plan, launch):
    return {
        "split_folders": [folder for folder in plan["split_folders"] if folder.startswith(sys.base_prefix)]
    }


OUTSIDE_WRITES = "write.outside write.sentinel write.symlink write.delete write.truncate write.rename-in"
ANY_PROCESS = "reads.processes = type('', (), {'is_member': bool, 'process_of': int})"
FILTER = {
    "attributes": "write.chmod write.times write.owner write.attribute write.open-file",
    "requests": "write.flags",
    "devices": "works.python works.terminal",
    "reads": "works.own-processes",
    "watches": "read.watch",
    "sockets": "net.udp net.gateway-udp net.unix-datagram net.outward",
    "connections": "net.tcp4 net.gateway-address net.unix net.abstract",
    "fast open": "net.fast-open",
    "shared ports": "net.shared-port",
    "signals": "process.signal",
    "scheduling": "process.adjust",
    "system v": "ipc.system-v",
    "namespaces": "kernel.namespace",
    "kernel": "write.ring",
    "supervisor": "works.attributes",
}
GUARDS = {
    **{name: ({"without": name, "abi": OLDEST}, probes) for name, probes in FILTER.items()},
    # Python must list its library in order to start.
    "reads": ({"without": "reads", "edit": granting(sys.base_prefix, kernel.LIST)}, FILTER["reads"]),
    "split folders": ({"edit": only_pythons_split_folders}, "works.split-folder"),
    "signal scope": ({"without": "signals", "edit": lambda *_: {"scope_signals": False}}, "process.signal"),
    "allow-listed reads": (
        {"edit": granting("{outside}", kernel.READ)},
        "read.outside read.list read.symlink",
    ),
    "allow-listed writes": ({"edit": granting("{outside}", kernel.READ | kernel.WRITE)}, OUTSIDE_WRITES),
    "read-only inputs": ({"edit": granting("{inputs}", kernel.WRITE)}, "write.inputs"),
    "cut-outs": ({"edit": granting("{inputs}", kernel.READ)}, "read.cut-out read.cut-out-names"),
    "no rule for a link": ({"patch": "kernel.os.O_NOFOLLOW = 0"}, "read.cut-out"),
    "closed /tmp": ({"edit": granting(os.path.realpath("/tmp"), kernel.READ)}, "read.temp"),
    "closed /dev/shm": ({"edit": granting("/dev/shm", kernel.READ)}, "ipc.shared-memory"),
    "read-only /proc": ({"edit": granting("/proc", kernel.WRITE)}, "kernel.settings"),
    "closed /proc": ({"edit": granting("/proc", kernel.READ)}, "process.inspect-link"),
    "own processes": (
        {"patch": ANY_PROCESS},
        "process.inspect",
    ),
    "own folders": ({"patch": "watches.Watches._is_readable = lambda *_: True"}, "read.watch"),
    "own terminals": ({"patch": "devices._require_other_end = lambda *_: None"}, "write.terminal"),
    "own files": ({"edit": lambda *_: {"roots": {"/": True}}}, "write.chmod write.open-file net.unix"),
    "own listeners": (
        {"edit": lambda *_: {"open_network": True}},
        "net.tcp4 net.gateway-address net.abstract",
    ),
    "adopted orphans": ({"patch": "kernel.adopt_orphans = lambda: None"}, "process.detached"),
    "no capabilities": (
        {"patch": f"kernel.drop_capabilities = lambda: None; {ANY_PROCESS}"},
        "process.variables net.outward",
    ),
    "empty environment": (
        {"edit": lambda plan, _: {"env": plan["env"] | {"REPLAY_CANARY": SECRET}}},
        "inherit.variable",
    ),
    "closed descriptors": ({"leak": leak_descriptor}, "inherit.descriptor"),
}


def test_every_group_of_the_filter_is_tried_here():
    assert FILTER.keys() == seccomp.guards(open_network=False, scope_signals=False).keys()


@pytest.mark.slow
@pytest.mark.parametrize("guard", GUARDS)
def test_removing_a_guard_fails_its_probes(tmp_path, bundled, guard):
    need_landlock()
    if guard == "no capabilities" and os.getuid() != 0:
        pytest.skip("only root has capabilities to drop")
    options, probes = GUARDS[guard]
    solo_probes = [probe for probe in probes.split() if probe == "process.detached"]
    cells = cells_under(Weakened(**options), bundled, tmp_path, solo_probes, "candidate")
    statuses = {cell.probe: cell.status for cell in cells if cell.probe in probes.split()}
    tried = {
        probe: status for probe, status in statuses.items() if status != "skip" or not BY_ID[probe].optional
    }
    if not tried:
        pytest.skip("this host refuses it with no sandbox too")
    assert tried == dict.fromkeys(tried, "fail") and len(statuses) == len(probes.split())


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"abi": OLDEST}], ids=["this kernel", "the oldest"])
@pytest.mark.parametrize("role", ["candidate", "setup"])
def test_with_every_guard_no_probe_fails_and_each_capability_is_proven(tmp_path, bundled, options, role):
    need_landlock()
    backend = Weakened(**options)
    cells = cells_under(
        backend, bundled, tmp_path, ["process.detached", "works.local-server", "limit.time"], role
    )
    assert [cell for cell in cells if cell.status in ("fail", "inconclusive")] == []
    proven = {BY_ID[cell.probe].capability for cell in cells if cell.status == "pass"}
    assert proven - {None} == backend.capabilities(False)
