"""Chooses a task's test command in one environment: the given or detected one, or another that shows the fix."""

import dataclasses

from anyio.to_thread import run_sync

from runner.ecosystems import inline_tests_of, rebuild_of, regenerate_command, reporting_command
from runner.ecosystems.base import Failure, Setup
from runner.formats.environment import Environment
from runner.formats.task import TEST_SECONDS, Scope, Tests
from runner.freezing.commands import Commands
from runner.freezing.commit import FixCommit
from runner.freezing.context import FreezeContext
from runner.freezing.refusals import FixNotShown, ReferenceFails
from runner.freezing.validate.first_runs import FirstRuns, run_first
from runner.freezing.validate.suite import Observed, Suite, open_suite
from runner.freezing.validate.type_tests import with_type_check
from runner.scoring.selection import TESTS
from runner.workspaces.workspace import WorkspaceConfig


async def choose_tests(
    context: FreezeContext, commit: FixCommit, config: WorkspaceConfig, scope: Scope, setup: Setup
) -> FirstRuns:
    """The first runs of the settings that do best. Each other choice is tried only if those before fall short."""
    environment = config.environment
    tests = await run_sync(_first_choice, context, commit, environment)
    regenerating = await run_sync(_with_install_hooks, tests, commit, environment)
    async with open_suite(config, regenerating or tests, commit.hidden, scope, context.work) as suite:
        runs = await run_first(context, suite, commit.fix)
        if regenerating and (runs.refusal or runs.poor):  # The hooks may need the network.
            runs = await _better_of(runs, tests, context, suite, commit)
        if not runs.refusal:
            return runs
        other = (
            await run_sync(_second_suite, runs, commit.commands, setup)
            or await run_sync(_with_report, runs, context.options.test, environment)
            or _with_rebuild(runs, commit.commands, environment)
        )
        if other:
            runs = await _better_of(runs, other, context, suite, commit)
        if isinstance(runs.refusal, FixNotShown):
            whole = runs.tests.model_copy(update={"selected": {}})
            if other := await with_type_check(context, dataclasses.replace(suite, tests=whole), commit.fix):
                runs = await _better_of(runs, other, context, suite, commit)
    return runs


async def _better_of(
    runs: FirstRuns, other: Tests, context: FreezeContext, suite: Suite, commit: FixCommit
) -> FirstRuns:
    """The runs so far, or those of other settings if they do better."""
    observed = Observed(used_loopback=runs.observed.used_loopback)
    whole = other.model_copy(update={"selected": {}})
    again = await run_first(context, dataclasses.replace(suite, tests=whole, observed=observed), commit.fix)
    return again if again.merit > runs.merit else runs


def _first_choice(context: FreezeContext, commit: FixCommit, environment: Environment) -> Tests:
    commands = commit.commands
    rebuild = rebuild_of(commit.project.within(commands.subdir), environment)
    return Tests(
        command=commands.test,
        selecting_command=commands.selecting,
        runner=commands.runner,
        timeout_seconds=context.options.test_timeout_seconds or TEST_SECONDS,
        doctests=commit.split.doctests,
        inline=any(map(inline_tests_of, commit.project.paths)),
        rebuild=rebuild.command if rebuild else "",
        rebuild_when=list(rebuild.when) if rebuild else [],
    )


def _with_install_hooks(tests: Tests, commit: FixCommit, environment: Environment) -> Tests | None:
    """Settings that first make again what the project's install hooks generated, if they generated anything.

    A hook may read any file, so it runs for every patch.
    """
    if not (command := regenerate_command(commit.project.within(commit.commands.subdir), environment)):
        return None
    if tests.rebuild:
        command = f"({command}) && {tests.rebuild}"
    return tests.model_copy(update={"rebuild": command, "rebuild_when": ["*"]})


def _second_suite(runs: FirstRuns, commands: Commands, setup: Setup) -> Tests | None:
    """Settings for the other tests that were detected, if they may get past this refusal."""
    second = commands.second
    if not (second and isinstance(runs.refusal, ReferenceFails if second.after_failure else FixNotShown)):
        return None
    if not runs.after.passed and setup.after_failure(Failure("tests", runs.output, severe=False)):
        return None  # A plain cause, such as a missing package, is one for the environment.
    return runs.tests.model_copy(
        update={"command": second.test, "selecting_command": second.selecting, "runner": second.runner}
    )


def _with_report(runs: FirstRuns, typed: str | None, environment: Environment) -> Tests | None:
    """Settings that make a typed command write a report, if it gave none."""
    if not (runs.after.report.problem and typed and "{report}" not in runs.tests.command):
        return None
    if not (found := reporting_command(typed, environment.manifest.spec)):
        return None
    command, runner = found
    selecting = command if runs.tests.selecting_command else ""
    return runs.tests.model_copy(
        update={"command": command.replace(TESTS, ""), "selecting_command": selecting, "runner": runner}
    )


def _with_rebuild(runs: FirstRuns, commands: Commands, environment: Environment) -> Tests | None:
    """Settings that run a typed set-up's builds again before the tests, if it built from the sources."""
    builds = commands.typed_setup.builds if commands.typed_setup else ""
    if not (builds and environment.manifest.from_sources) or runs.tests.rebuild:
        return None
    return runs.tests.model_copy(update={"rebuild": builds, "rebuild_when": ["*"]})
