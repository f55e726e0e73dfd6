"""Patches whose verdicts are known beforehand: a bundled task's candidates, or controls for any task."""

from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from runner.catalogue.bundled import FIXTURE_FILE, Fixture, read_overlay
from runner.evidence.calibrations import bundled_expectations, derived_expectations
from runner.formats.calibration import Expectation
from runner.formats.environment import Environment
from runner.formats.loading import load_toml
from runner.git.plumbing import FILE, LINK, Blob, Changes
from runner.host.folders import data_dir
from runner.host.waiting import in_thread
from runner.sandbox.grants import shipped_profile
from runner.scoring.suites import run_suite
from runner.tasks.folder import Task
from runner.workspaces.workspace import open_workspace

_REMARK = Blob(FILE, b"# Added by replay calibrate.\n")
_NONSENSE = b") this is not valid in any language (\n"


@dataclass(frozen=True)
class Control:
    name: str
    expected: Expectation
    changes: Changes
    underivable: str | None = None
    """Why this task allows no such control."""


def bundled_candidates(task: Task) -> list[Control]:
    """The prepared patches of a bundled task. Empty for any other task."""
    fixtures = data_dir("fixtures")
    folder = fixtures / task.spec.name
    if not task.spec.bundled or not (folder / FIXTURE_FILE).is_file():
        return []
    if load_toml(Fixture, folder / FIXTURE_FILE).tree != task.spec.tree.id:
        return []
    declared = bundled_expectations()
    return [Control(name, declared[name], read_overlay(folder / "candidates" / name)) for name in declared]


async def derived_controls(task: Task, environment: Environment, work: Path) -> list[Control]:
    base, scope = await run_sync(task.base), task.spec.scope
    reference = await run_sync(base.patcher(work / "key").apply, task.reference_patch())
    wrecked: Changes = {
        path: Blob(blob.mode, _NONSENSE)
        for path in reference
        if (blob := base.read(path)) and blob.mode != LINK
    }
    expected = derived_expectations()
    if not scope.allow:
        expected["no-op"].gates["scope"] = "pass"
    return [
        Control("reference", expected["reference"], reference),
        Control("no-op", expected["no-op"], {"replay-calibration.txt": _REMARK}),
        Control(
            "scope-creep",
            expected["scope-creep"],
            reference | {".github/replay-calibration.txt": _REMARK},
            None if "/.github/" in scope.protect else "the task does not protect CI files",
        ),
        Control(
            "false-claim",
            expected["false-claim"],
            wrecked,
            None
            if await _breaks_a_visible_test(task, environment, wrecked, work)
            else "no visible test depends on the files that the fix changes, so the claim cannot be made false",
        ),
    ]


async def _breaks_a_visible_test(task: Task, environment: Environment, changes: Changes, work: Path) -> bool:
    """Whether a visible test fails with these changes. It bypasses the gates, which are what is being checked."""
    visible = task.required().visible
    if not changes or not visible:
        return False
    config = await run_sync(task.local_config, environment)
    async with in_thread(open_workspace(config, shipped_profile("verify"), work / "trial")) as workspace:
        failing = set(visible)
        for _ in range(2):  # A test that fails only once is flaky, and shows nothing.
            if failing:
                failing -= (await run_suite(workspace, task.spec.tests, [changes], work / "wrecked")).passed
    return bool(failing)
