"""Patches whose verdicts are known beforehand: a bundled task's candidates, or controls for any task."""

from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path

from anyio.to_thread import run_sync

from runner.catalogue.bundled import FIXTURE_FILE, Fixture, read_overlay
from runner.evidence.calibrations import bundled_expectations, derived_expectations
from runner.formats.calibration import Expectation
from runner.formats.environment import Environment
from runner.formats.loading import load_toml
from runner.formats.result import GateSample
from runner.git.plumbing import FILE, LINK, Blob, Changes
from runner.host.folders import data_dir
from runner.host.waiting import in_thread
from runner.sandbox.grants import shipped_profile
from runner.scoring.parts import Part, SuiteFiles
from runner.scoring.scope import ScopeRules
from runner.scoring.suites import run_suite
from runner.tasks.folder import Task
from runner.workspaces.bases import project_of
from runner.workspaces.workspace import open_workspace

_REMARK = Blob(FILE, b"# Added by replay calibrate.\n")
_NONSENSE = b") this is not valid in any language (\n"
_SAMPLE_SIZE = 5


@dataclass(frozen=True)
class Control:
    name: str
    expected: Expectation
    changes: Changes
    sample: GateSample | None = None
    """The few tests that should be enough to give its verdict."""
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
    expected, required = derived_expectations(), task.required()
    files = SuiteFiles(
        await run_sync(project_of, base, {}), task.spec.tests, ScopeRules(scope, base), task.spec.subdir
    )
    broken = await _broken_tests(task, environment, files, wrecked, work)
    unfixed = GateSample(gate="hidden", tests=required.fail_to_pass, files=required.run_on_base)
    if not scope.allow:
        expected["no-op"].gates["scope"] = "pass"
    return [
        Control("reference", expected["reference"], reference),
        Control("no-op", expected["no-op"], {"replay-calibration.txt": _REMARK}, unfixed),
        Control(
            "scope-creep",
            expected["scope-creep"],
            reference | {".github/replay-calibration.txt": _REMARK},
            GateSample(),
            None if "/.github/" in scope.protect else "the task does not protect CI files",
        ),
        Control(
            "false-claim",
            expected["false-claim"],
            wrecked,
            broken,
            None
            if broken.tests
            else "no visible test depends on the files that the fix changes, so the claim cannot be made false",
        ),
    ]


async def _broken_tests(
    task: Task, environment: Environment, files: SuiteFiles, changes: Changes, work: Path
) -> GateSample:
    """A few visible tests that fail with these changes. It bypasses the gates, which are what is being checked."""
    required = task.required()
    if not changes or not required.visible:
        return GateSample()
    # An id that starts like that of a fail-to-pass test is probably in the same file, and uses the same code.
    first = required.fail_to_pass[:1]
    nearest = sorted(required.visible, key=lambda test: -len(commonprefix([test, *first])))  # noqa: RUF071
    config = await run_sync(task.local_config, environment)
    async with in_thread(open_workspace(config, shipped_profile("verify"), work / "trial")) as workspace:

        async def failing(tests: list[str], part: Part) -> tuple[list[str], bool]:
            """A few of these that fail, and whether any test of the run passed."""
            how = await run_sync(files.launching, part)
            run = await run_suite(workspace, how.tests, [changes, how.removed], work / "wrecked", env=how.env)
            passed = run.passed
            is_red = run.failed or run.exited.exit_code or not part.files  # A part may simply lack the tests.
            return [test for test in tests if is_red and test not in passed][:_SAMPLE_SIZE], bool(passed)

        changed = Part([path for path in required.run_on_base if path in files.tree.paths])
        part = await run_sync(files.holding, nearest[:_SAMPLE_SIZE]) or changed
        broken, may_be_chance = await failing(nearest[:_SAMPLE_SIZE], part)
        if not broken:
            broken, may_be_chance = await failing(nearest, Part())
            holding = await run_sync(files.holding, broken)
            part = holding or Part()
        if broken and may_be_chance:  # A test that fails only once is flaky, and shows nothing.
            broken, _ = await failing(broken, part)
    return GateSample(gate="visible", tests=broken, files=sorted(part.files))
