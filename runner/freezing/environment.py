"""Finds an environment in which a commit's tests show its fix, changing the set-up while that helps."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

from anyio.to_thread import run_sync

from runner.ecosystems import import_roots
from runner.ecosystems.base import Failure, Setup
from runner.ecosystems.detection import environment_spec, is_dependency_file, with_given_tools
from runner.environments.build import recorded_locks, shared_environment
from runner.environments.recipes import recipe_of
from runner.environments.store import missing_runtimes, provide_runtimes, unbuilt_environment
from runner.errors import BadInput, Refused
from runner.formats.command_output import explained
from runner.formats.loading import printable
from runner.formats.task import Scope
from runner.freezing.commit import ArchivedBase, FixCommit
from runner.freezing.context import FoundSetup, FreezeContext
from runner.freezing.refusals import ReferenceFails, add_lines
from runner.freezing.services import ServiceSearch, with_addresses_tried
from runner.freezing.validate.choose_tests import choose_tests
from runner.freezing.validate.first_runs import FirstRuns
from runner.freezing.validate.suite import Suite, open_suite
from runner.git.plumbing import Changes
from runner.host.log import log
from runner.sandbox.backends import native_backend
from runner.services.detection import read_given
from runner.services.launching import Services
from runner.tools.pinning import find_tools
from runner.tools.runtimes import is_runtime, program_name
from runner.workspaces.bases import project_of
from runner.workspaces.workspace import WorkspaceConfig

_MAX_BUILDS = 20
_MAX_TESTED = 4


@dataclass(frozen=True)
class Provision:
    """An environment that was built, and what the tests did in it."""

    config: WorkspaceConfig
    overlay: Changes
    """What a rebuild must lay over the base before it runs set-up."""
    runs: FirstRuns
    path: Sequence[Failure]
    """What led to its set-up from the first."""

    def open_suite(
        self, context: FreezeContext, hidden: Changes, scope: Scope
    ) -> contextlib.AbstractAsyncContextManager[Suite]:
        """The chosen tests, ready to run again in this environment."""
        tests = self.runs.tests.model_copy(update={"timeout_seconds": self.runs.time_limit(context)})
        return open_suite(self.config, tests, hidden, scope, context.work, self.runs.observed)


async def find_environment(
    context: FreezeContext, commit: FixCommit, base: ArchivedBase, scope: Scope
) -> Provision:
    """The environment in which most tests pass. Raises Refused if none shows the fix.

    Set-up sees the commit's own dependency files only if the base's do not serve, since they tell of the fix.
    The set-up that served a neighbouring commit comes first. If it does worse here, the search starts afresh.
    """
    read_given(context.options.services or [])  # A mistyped one is refused before anything is built.
    declared = {path: blob for path, blob in (commit.fix | commit.hidden).items() if is_dependency_file(path)}
    first = commit.commands.setup
    key = commit.commands.subdir, " ".join([*first.runtimes, first.command])
    known = context.neighbours.setups.get(key)
    setup, path = await run_sync(_replayed, first, known.failures if known else ())
    is_borrowed = setup is not first
    most_tested = _MAX_TESTED + is_borrowed
    overlay: Changes = {}
    tested: list[Provision] = []
    unbuilt: list[Refused] = []
    services = ServiceSearch(context, commit)
    for number in range(_MAX_BUILDS):
        try:
            config = await build_environment(context, commit, base, setup, overlay, f"build-{number}")
        except Refused as refusal:
            if (failure := _build_failure(refusal)) is None:
                raise
            unbuilt.append(refusal)
        else:
            config, runs = await services.best(
                config, functools.partial(choose_tests, context, scope=scope, setup=setup)
            )
            locks = recorded_locks(config.environment) if config.environment.manifest.spec.setup else {}
            tested.append(Provision(config, overlay | locks, runs, path))
            failure = _test_failure(runs, has_more_files=declared != overlay)
            if known and not runs.refusal and runs.after.failed <= known.failing:
                break  # No other set-up mended these for a neighbour.
        if is_borrowed and (failure or tested[-1].runs.refusal):
            setup, path, is_borrowed = first, (), False
            continue
        if failure is None or len(tested) == most_tested:
            break
        log.debug(
            "environment-wanting", stage=failure.stage, setup=setup.command, output=failure.output[-3000:]
        )
        if declared != overlay and setup.command and failure.stage != "runtime":
            overlay = declared
        elif following := await run_sync(setup.after_failure, failure):
            setup, path = following, (*path, failure)
        else:
            break
    best = _best(commit, tested, unbuilt)
    context.neighbours.setups[key] = FoundSetup(best.path, best.runs.after.failed)
    return await _with_addresses_tried(context, commit, best, scope)


def _replayed(setup: Setup, failures: Sequence[Failure]) -> tuple[Setup, Sequence[Failure]]:
    """The set-up to which a neighbouring commit's failures lead, without meeting them again, and those that led on."""
    for count, failure in enumerate(failures):
        following = setup.after_failure(failure)
        if following is None or following.as_of != setup.as_of:  # A commit keeps its own date if it can.
            return setup, failures[:count]
        setup = following
    return setup, failures


async def _with_addresses_tried(
    context: FreezeContext, commit: FixCommit, best: Provision, scope: Scope
) -> Provision:
    config, specs = best.config, best.config.services.specs
    if not (specs and config.backend.redirects_ports):
        return best
    context.progress("Trying the services at other ports")
    moved = dataclasses.replace(config, services=Services(specs, only_by_variables=True))
    async with open_suite(moved, best.runs.tests, commit.hidden, scope, context.work) as suite:
        services = Services(await with_addresses_tried(suite, commit, best.runs))
    return dataclasses.replace(best, config=dataclasses.replace(config, services=services))


async def build_environment(
    context: FreezeContext, commit: FixCommit, base: ArchivedBase, setup: Setup, overlay: Changes, name: str
) -> WorkspaceConfig:
    """How to open a workspace in the environment that one set-up gives. `name` is that of a new scratch folder."""
    config = await _build(context, commit, base, setup, overlay, name)
    manifest = config.environment.manifest
    if manifest.from_sources and manifest.generated and (fuller := setup.with_build_tools()):
        # Only now is it known that the project generates files, which a patch must be able to make again.
        with contextlib.suppress(Refused):
            return await _build(context, commit, base, fuller, overlay, f"{name}-tools")
    return config


async def _build(
    context: FreezeContext, commit: FixCommit, base: ArchivedBase, setup: Setup, overlay: Changes, name: str
) -> WorkspaceConfig:
    commands, options = commit.commands, context.options
    view = await run_sync(project_of, base.files, overlay)
    tree = dataclasses.replace(commit.project, paths=view.paths, read=view.read)
    given = tuple(filter(is_runtime, options.tools))
    kept = [each for each in setup.runtimes if program_name(each) not in map(program_name, given)]
    setup = dataclasses.replace(setup, runtimes=(*kept, *given))
    spec = await run_sync(environment_spec, setup, commands.programs, tree.within(commands.subdir))
    spec.tools = with_given_tools(spec.tools, options.tools)
    if missing := missing_runtimes(spec):
        context.progress(f"Setting up {', '.join(missing)}")
        await run_sync(provide_runtimes, spec)
    try:
        toolchain = await run_sync(find_tools, ["git", *spec.tools])
    except BadInput as error:
        raise Refused("tool-missing", str(error)) from None
    environment, secrets = unbuilt_environment(spec), [commit.history.root, context.folder]
    config = WorkspaceConfig(native_backend(), base.files, environment, toolchain, secrets, commands.subdir)
    if setup.command:
        only_installs = commands.typed_setup is None or commands.typed_setup.only_installs
        recipe = await run_sync(recipe_of, spec, tree, base.tree.id, commands.subdir, overlay, only_installs)
        environment = await shared_environment(config, context.work / name, recipe, context.progress)
    roots = import_roots(environment, commands.subdir, base.files)
    return dataclasses.replace(
        config, environment=environment, import_roots=roots, local_ports=options.local_ports
    )


def _build_failure(refusal: Refused) -> Failure | None:
    """What another set-up would have to avoid, or None if no other can help."""
    output = refusal.output or refusal.message
    if refusal.code == "tool-missing":
        return Failure("runtime", output)
    if refusal.code == "setup-failed":
        return Failure("setup", output)
    return None


def _test_failure(runs: FirstRuns, *, has_more_files: bool) -> Failure | None:
    """What another set-up might improve, or None. `has_more_files` says that set-up has not seen the commit's own."""
    report = runs.after.report
    all_pass = not report.problem and runs.after.passed == report.outcomes.keys()
    if not runs.failed and (runs.refusal is None or (all_pass and not has_more_files)):
        return None
    return Failure("tests", runs.output, severe=bool(runs.refusal) or (runs.poor and not runs.needs_network))


def _best(commit: FixCommit, tested: list[Provision], unbuilt: list[Refused]) -> Provision:
    """The best environment if it shows the fix. Otherwise raises the refusal that says most."""
    failed_setups = [each for each in unbuilt if each.code == "setup-failed"]
    if not tested:
        if not failed_setups:
            raise unbuilt[0]
        add_lines(failed_setups[0], *_advice(commit))
        raise failed_setups[0]
    best = max(tested, key=lambda each: each.runs.merit)
    if (refusal := best.runs.refusal) is None:
        return best
    if isinstance(refusal, ReferenceFails):
        if failed_setups:  # What set-up gave up in order to succeed may be what the tests lack.
            add_lines(refusal, explained("Another set-up was tried, and failed", failed_setups[-1].output))
        add_lines(refusal, *_advice(commit))
    raise refusal


def _advice(commit: FixCommit) -> list[str]:
    """What the user can do about a set-up or tests that fail."""
    lines = [commit.absent_note]
    if commit.submodules:
        paths = printable(", ".join(commit.submodules))
        lines.append(
            f"The clone lacks the submodules at {paths}. Run: git submodule update --init --recursive"
        )
    if commit.commands.detected:
        lines += [str(commit.commands), "Override these with --setup and --test."]
    return lines
