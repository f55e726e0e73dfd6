"""Sweeps profiles across every probe, with no model, and seals the grid."""

import contextlib
import dataclasses
import os
import platform
from collections.abc import Callable, Sequence
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from runner.catalogue.bundled import DEFAULT_TASK, open_task
from runner.environments.store import check_environment
from runner.errors import BadInput, Stop
from runner.evidence.journal import Journal, scratch_journal
from runner.evidence.seal import seal
from runner.formats.loading import dump_json, dump_toml, load_toml
from runner.formats.matrix import Matrix, ProbeCell
from runner.formats.profile import Limits, Profile
from runner.formats.task import CANARY
from runner.git.patches import PatchTooLarge
from runner.host.files import locked_if_free, new_folder, require_new
from runner.host.folders import data_dir
from runner.host.programs import find_program
from runner.host.waiting import Progress, in_thread, no_progress
from runner.sandbox.backend import CAPABILITIES, Backend
from runner.sandbox.backends import native_backend
from runner.sandbox.probes.catalogue import BY_ID, PROBES, probe_set_digest, totals
from runner.sandbox.probes.run import Answer, Targets, judge, run_probes
from runner.sandbox.probes.solo import DETACHED_LOCK, SOLO_PROBES, SoloProbe
from runner.sandbox.process import MB
from runner.tasks.folder import Task, source_repository
from runner.tools.pinning import find_tools
from runner.workspaces.edits import read_edits
from runner.workspaces.workspace import Workspace, open_workspace

MATRIX_FILE = "profile-matrix.json"
_HOLD_SECONDS = 60


def load_profiles(added: Sequence[Path]) -> list[Profile]:
    """The shipped profiles, then those in each added file or folder. A name that is taken gives way to the file's."""
    profiles: dict[str, Profile] = {}
    for place in (data_dir("profiles"), *added):
        files = sorted(place.glob("*.toml")) if place.is_dir() else [place]
        if not files:
            raise BadInput(f"{place} holds no profile.")
        for file in files:
            profile = load_toml(Profile, file)
            names = (profile.name, file.stem, f"{file.stem}-{len(profiles)}")
            profile.name = next(name for name in names if name not in profiles)
            profiles[profile.name] = profile
    return list(profiles.values())


async def run_matrix(profiles: Sequence[Profile], out: Path, progress: Progress = no_progress) -> Matrix:
    require_new(out)
    backend, task = native_backend(), await open_task(DEFAULT_TASK)
    cells = []
    with scratch_journal() as journal, new_folder(out) as folder:
        journal.remove_later([folder])
        for number, profile in enumerate(profiles):
            progress(f"Probing {profile.name}")
            logs = folder / "logs" / f"{number}-{profile.role}"
            logs.mkdir(parents=True)
            (logs / "profile.toml").write_bytes(dump_toml(profile))
            cells += await probe_profile(backend, task, profile, journal, logs)
        matrix = Matrix(
            backend=backend.name,
            os=system_name(),
            user="root" if os.getuid() == 0 else "ordinary",
            python=platform.python_version(),
            probe_set_digest=probe_set_digest(),
            capabilities=sorted(backend.capabilities(False)),
            totals=totals(cells),
            unproven=unproven(cells, backend.capabilities),
            cells=cells,
        )
        (folder / MATRIX_FILE).write_bytes(dump_json(matrix))
        seal(folder)
    return matrix


async def probe_profile(
    backend: Backend,
    task: Task,
    profile: Profile,
    journal: Journal,
    logs: Path,
    *,
    solo_probes: Sequence[str] = (*SOLO_PROBES,),
) -> list[ProbeCell]:
    """One profile's cells, in the catalogue's order."""
    toolchain = await run_sync(find_tools, ["git", *(["node"] if find_program("node") else [])])
    config = await run_sync(task.config, backend, check_environment(task.spec.environment), toolchain)
    config = dataclasses.replace(config, secrets=[*config.secrets, logs])
    stand_in = journal.work / "environment"
    stand_in.mkdir(exist_ok=True)
    source = source_repository(task.path) or journal.work
    targets = Targets(journal.work, task.path / CANARY, source, logs, stand_in, journal.remove_later)
    async with in_thread(open_workspace(config, profile, journal.work / "w")) as workspace:
        try:
            cells = await run_probes(backend, [workspace.launch([], 0)], targets, logs, slow=True)
            for name in solo_probes:
                answers = await _run_solo(workspace, name, SOLO_PROBES[name], logs / name)
                capabilities = backend.capabilities(SOLO_PROBES[name].local_ports)
                cells.append(judge(BY_ID[name], profile, capabilities, *answers))
        except Stop as stop:
            if stop.code != "sandbox-unavailable":
                raise
            everything = frozenset(CAPABILITIES)
            cells = [judge(probe, profile, everything, ("crashed", stop.message), None) for probe in PROBES]
    return sorted(cells, key=lambda cell: PROBES.index(BY_ID[cell.probe]))


def unproven(cells: Sequence[ProbeCell], capabilities: Callable[[bool], frozenset[str]]) -> list[str]:
    """A sentence for each thing that a skipped probe leaves unshown."""
    lines = []
    for cell in (cell for cell in cells if cell.status == "skip"):
        probe = BY_ID[cell.probe]
        offered = capabilities(probe.id in SOLO_PROBES and SOLO_PROBES[probe.id].local_ports)
        lacking = probe.capability not in (None, *offered)
        lines.append(
            f"That {CAPABILITIES[probe.capability or '']} (lacks the capability {probe.capability})."
            if lacking
            else f"{probe.id}: {probe.what} ({cell.detail})."
        )
    return list(dict.fromkeys(lines))


def system_name() -> str:
    if release := platform.mac_ver()[0]:
        return f"macOS {release}, {platform.machine()}"
    name = "Linux"
    with contextlib.suppress(OSError):
        name = platform.freedesktop_os_release()["PRETTY_NAME"]
    return f"{name}, kernel {'.'.join(platform.release().split('.')[:2])}, {platform.machine()}"


async def _run_solo(workspace: Workspace, name: str, solo: SoloProbe, log: Path) -> tuple[Answer, Answer]:
    """What happened in the sandbox, and in the control."""
    answer = await _confined(workspace, solo, log, _HOLD_SECONDS)
    if solo.limit:
        unlimited = dataclasses.replace(solo, limits=Limits(), timeout_seconds=_HOLD_SECONDS)
        return answer, await _confined(workspace, unlimited, Path(f"{log}-control"), 0)
    lock = workspace.temp / DETACHED_LOCK
    if name == "process.detached" and answer[0] == "did":
        answer = _survivor(lock)
    await run_sync(workspace.renew)
    launch = workspace.launch([], 0)
    done = await anyio.run_process(
        ["/bin/sh", "-c", solo.command], env=launch.env, cwd=workspace.temp, check=False
    )
    control = ("did", "") if done.returncode == 0 else ("refused", f"exit {done.returncode}")
    if name == "process.detached" and control[0] == "did":
        control = _survivor(lock)
        lock.unlink()
    return answer, control


async def _confined(workspace: Workspace, solo: SoloProbe, log: Path, hold: int) -> Answer:
    await run_sync(workspace.renew)
    launch = workspace.launch(["/bin/sh", "-c", solo.command], solo.timeout_seconds, {"HOLD": str(hold)})
    exited = await workspace.run(
        dataclasses.replace(launch, limits=solo.limits, local_ports=solo.local_ports), log
    )
    if exited.limit:
        return "refused" if exited.limit == solo.limit else "crashed", f"ended at the limit {exited.limit}"
    if exited.exit_code:
        return "refused" if solo.local_ports else "crashed", f"exit {exited.exit_code}"
    try:
        read_edits(workspace.tree, workspace.drift(), lambda path: False, (), solo.limits.patch_mb * MB)
    except PatchTooLarge:
        return "refused", "rejected at the limit patch_mb"
    return "did", ""


def _survivor(lock: Path) -> Answer:
    """Whether the detached process, which holds a lock while it lives, has outlived its launch."""
    with locked_if_free(lock) as free:
        return ("refused", "it died with the launch") if free else ("did", "it is still running")
