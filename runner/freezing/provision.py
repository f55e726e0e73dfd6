"""Gives a commit an environment in which its tests show the fix, mending it while that helps."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from anyio.to_thread import run_sync

from runner.ecosystems import ECOSYSTEMS, inline_tests_of
from runner.ecosystems.base import Failure, Rebuild, Setup
from runner.ecosystems.detection import environment_spec, is_dependency_file, with_given_tools
from runner.ecosystems.project import Project
from runner.environments.build import recorded_locks, shared_environment
from runner.environments.recipes import recipe_of
from runner.environments.store import missing_runtimes, provide_runtimes, unbuilt_environment
from runner.errors import BadInput, Refused
from runner.formats.environment import Environment
from runner.formats.task import TEST_SECONDS, Tests
from runner.formats.task_options import FreezeOptions
from runner.freezing.options import Commands, Preset
from runner.freezing.suite import Suite, errors_in
from runner.freezing.trial import Trial, try_tests
from runner.freezing.type_tests import with_type_check
from runner.git.plumbing import Changes
from runner.host.log import log
from runner.host.waiting import Progress, in_thread
from runner.sandbox.backends import native_backend
from runner.sandbox.grants import shipped_profile
from runner.scoring.scope import ScopeRules
from runner.scoring.selection import TESTS
from runner.tools.pinning import find_tools
from runner.tools.runtimes import is_runtime, program_name
from runner.workspaces.bases import Base, project_of
from runner.workspaces.workspace import WorkspaceConfig, open_workspace

_MAX_BUILDS = 12
_MAX_TRIALS = 4
_STAGES: dict[str, Literal["runtime", "setup"]] = {"tool-missing": "runtime", "setup-failed": "setup"}


@dataclass(frozen=True)
class Provision:
    """An environment that was tried."""

    config: WorkspaceConfig
    overlay: Changes
    """What a rebuild must lay over the base before it runs set-up."""
    tests: Tests
    left_out: list[str]
    trial: Trial


@dataclass(frozen=True)
class Provisioner:
    options: FreezeOptions
    commands: Commands
    project: Project
    """The commit's tree, with its date and the runtimes that the user chose."""
    base: Base
    tree_id: str
    secrets: Sequence[Path]
    work: Path
    progress: Progress
    cores: int
    preset: Preset

    async def best(self, fix: Changes, hidden: Changes, rules: ScopeRules) -> Provision:
        """The environment in which most tests pass. Raises Refused if none shows the fix.

        Set-up sees the commit's own dependency files only if the base's do not serve, since they tell of the fix.
        """
        declared = {path: blob for path, blob in (fix | hidden).items() if is_dependency_file(path)}
        setup: Setup | None = self.commands.setup
        overlay: Changes = {}
        tried: list[Provision] = []
        refusals = []
        for number in range(_MAX_BUILDS):
            if setup is None or len(tried) >= _MAX_TRIALS:
                break
            try:
                config = await self._build(setup, overlay, self.work / f"build-{number}")
            except Refused as refusal:
                if refusal.code not in _STAGES:
                    raise
                refusals.append(refusal)
                failure = Failure(_STAGES[refusal.code], refusal.output or refusal.message)
            else:
                tried.append(await self._try(setup, config, overlay, fix, hidden, rules))
                trial = tried[-1].trial
                flawed = (
                    trial.after.report.problem or trial.after.passed != trial.after.report.outcomes.keys()
                )
                if not (trial.failed or (trial.refusal and (flawed or declared != overlay))):
                    break
                severe = bool(trial.refusal) or (trial.poor and not trial.needs_network)
                failure = Failure("tests", trial.output, severe)
            log.debug(
                "environment-wanting", stage=failure.stage, setup=setup.command, output=failure.output[-3000:]
            )
            if declared != overlay and setup.command and failure.stage != "runtime":
                overlay = declared
            else:
                setup = await run_sync(setup.mended, failure)
        unbuilt = [each for each in refusals if each.code == "setup-failed"]
        if not tried:
            raise (unbuilt or refusals)[0]
        best = max(tried, key=lambda each: each.trial.merit)
        if (unshown := best.trial.refusal) is None:
            return best
        if unbuilt and unshown.code == "reference-fails":
            # What set-up gave up in order to succeed may be what the tests lack.
            earlier = f"Another set-up was tried, and failed:\n{errors_in(unbuilt[-1].output)}"
            raise Refused(unshown.code, f"{unshown.message}\n{earlier}")
        raise unshown

    async def _try(
        self,
        setup: Setup,
        config: WorkspaceConfig,
        overlay: Changes,
        fix: Changes,
        hidden: Changes,
        rules: ScopeRules,
    ) -> Provision:
        commands, environment = self.commands, config.environment
        tests = Tests(
            command=commands.test,
            timeout_seconds=self.options.test_timeout_seconds or TEST_SECONDS,
            local_ports=self.options.local_ports,
            narrow_suite=self.options.narrow_suite,
            doctests=commands.doctests,
            runner=commands.runner,
            selecting_command=commands.selecting,
            inline=any(map(inline_tests_of, self.project.paths)),
        )
        if rebuild := await run_sync(self._rebuild, environment):
            tests.rebuild, tests.rebuild_when = rebuild.command, list(rebuild.when)
        async with in_thread(
            open_workspace(config, shipped_profile("verify"), self.work / "verify")
        ) as workspace:
            suite = Suite(workspace, tests, hidden, self.work)
            trial = await try_tests(suite, fix, rules, self.options, self.preset, self.progress, self.cores)

            async def better(other: Tests) -> tuple[Suite, Trial]:
                second = Suite(workspace, other, hidden, self.work)
                again = await try_tests(
                    second, fix, rules, self.options, self.preset, self.progress, self.cores
                )
                return (second, again) if again.merit > trial.merit else (suite, trial)

            if other := await run_sync(self._other_settings, setup, tests, trial, environment):
                suite, trial = await better(other)
            unshown = trial.refusal and trial.refusal.code == "no-fail-to-pass"
            if unshown and (other := await with_type_check(suite, fix, rules, self.progress)):
                suite, trial = await better(other)
        if self.options.test_timeout_seconds is None:
            suite.shorten_limit_if_hung(trial.after)
        locks = recorded_locks(environment) if environment.manifest.spec.setup else {}
        return Provision(config, overlay | locks, suite.tests, suite.left_out, trial)

    def _rebuild(self, environment: Environment) -> Rebuild | None:
        project = self.project.within(self.commands.subdir)
        return next(filter(None, (each.rebuild(project, environment) for each in ECOSYSTEMS)), None)

    def _other_settings(
        self, setup: Setup, tests: Tests, trial: Trial, environment: Environment
    ) -> Tests | None:
        """What may show the fix after all: other tests, a report from a typed command, or its builds run again."""
        typed, spec = self.commands.typed_setup, environment.manifest.spec
        second, code = self.commands.second, trial.refusal.code if trial.refusal else None
        # Failures with a plain cause, such as a missing package, are mended in the environment.
        mendable = not trial.after.passed and setup.mended(Failure("tests", trial.output, severe=False))
        if second and code == second.mends and not mendable:
            update = {"command": second.test, "selecting_command": second.selecting, "runner": second.runner}
            return tests.model_copy(update=update)
        if trial.after.report.problem and self.options.test and "{report}" not in tests.command:
            for command, runner in filter(
                None, (each.reporting(self.options.test, spec) for each in ECOSYSTEMS)
            ):
                selecting = command if tests.selecting_command else ""
                return tests.model_copy(
                    update={
                        "command": command.replace(TESTS, ""),
                        "selecting_command": selecting,
                        "runner": runner,
                    }
                )
        if (
            trial.refusal
            and typed
            and typed.builds
            and environment.manifest.from_sources
            and not tests.rebuild
        ):
            return tests.model_copy(update={"rebuild": typed.builds, "rebuild_when": ["*"]})
        return None

    async def _build(self, setup: Setup, overlay: Changes, folder: Path) -> WorkspaceConfig:
        subdir, view = self.commands.subdir, await run_sync(project_of, self.base, overlay)
        tree = dataclasses.replace(self.project, paths=view.paths, read=view.read)
        given = tuple(filter(is_runtime, self.options.tools))
        kept = [each for each in setup.runtimes if program_name(each) not in map(program_name, given)]
        setup = dataclasses.replace(setup, runtimes=(*kept, *given))
        spec = await run_sync(environment_spec, setup, self.commands.programs, tree.within(subdir))
        spec.tools = with_given_tools(spec.tools, self.options.tools)
        if missing := missing_runtimes(spec):
            self.progress(f"Setting up {', '.join(missing)}")
            await run_sync(provide_runtimes, spec)
        try:
            toolchain = await run_sync(find_tools, ["git", *spec.tools])
        except BadInput as error:
            raise Refused("tool-missing", str(error)) from None
        environment = unbuilt_environment(spec)
        config = WorkspaceConfig(native_backend(), self.base, environment, toolchain, self.secrets, subdir)
        if setup.command:
            only_installs = self.commands.typed_setup is None or self.commands.typed_setup.only_installs
            recipe = await run_sync(recipe_of, spec, tree, self.tree_id, subdir, overlay, only_installs)
            environment = await shared_environment(config, folder, recipe, self.progress)
        roots = [root for each in ECOSYSTEMS for root in each.import_roots(environment, subdir, self.base)]
        return dataclasses.replace(
            config, environment=environment, import_roots=roots, local_ports=self.options.local_ports
        )
