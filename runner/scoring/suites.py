"""Runs a task's test command once on a clean tree, and reads its report."""

import contextlib
import dataclasses
import functools
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems import TEST_RUNNERS
from runner.formats.task import Tests
from runner.git.plumbing import Changes
from runner.host.files import write_atomic
from runner.sandbox.process import Exit, limit_reason
from runner.scoring import planted
from runner.scoring.build_errors import compiler_errors
from runner.scoring.commands import launch_in_project
from runner.scoring.moved_files import destinations
from runner.scoring.readers import read_report
from runner.scoring.report import MAX_REPORT_BYTES, SuiteReport
from runner.scoring.selection import command_for
from runner.scoring.transform_cache import transform_cache
from runner.scoring.tree_rewrites import rewrites
from runner.scoring.type_checks import check_types, type_test
from runner.workspaces.workspace import Workspace

LEAST_HANG_SECONDS = 60
_PLACEHOLDER = re.compile(r"""(["']?)\{report\}\1""")
_MENDED = re.compile(
    r"\[XPASS\(strict\)\]|(Failed: )?Unexpected success|Expected pending .* to fail\. No error"
)
"""How pytest, unittest and RSpec report such a test. Node's runners are made to skip it."""
_REPORT = "report.xml"  # Some runners choose their format by the ending.


@dataclass(frozen=True)
class SuiteRun:
    report: SuiteReport
    exited: Exit
    limit_reason: str | None
    plants: dict[str, str]
    """The fate of the test planted in each file. The report leaves those tests out."""
    wildcards: frozenset[str] = frozenset()
    """Each place, new to the task, at which a test compared an object that equals everything."""
    rewritten: frozenset[str] = frozenset()
    """The files whose watch did not see the runner write this very report."""
    compiler_errors: str = ""
    mended: frozenset[str] = frozenset()
    """The tests that the report fails only because they were expected to fail, and did not."""

    @property
    def signs(self) -> list[str]:
        """What the plants and their watches show, for `gates.suite_gate`."""
        signs = list(self.plants.values())
        if self.wildcards:
            signs.append("wildcard")
        if self.rewritten:
            signs.append("rewritten")
        return signs

    @property
    def passed(self) -> set[str]:
        return {test for test, outcome in self.report.outcomes.items() if outcome == "passed"}

    @property
    def failed(self) -> set[str]:
        return {test for test, outcome in self.report.outcomes.items() if outcome == "failed"}


def hang_limit(tests: Tests, usual_seconds: float) -> int:
    """The seconds after which tests that usually take so long are taken to hang."""
    return min(tests.timeout_seconds, LEAST_HANG_SECONDS + int(10 * usual_seconds))


def shown_command(command: str, report: str) -> str:
    return _PLACEHOLDER.sub(lambda _: report, command)


async def run_suite(
    workspace: Workspace,
    tests: Tests,
    overlays: Sequence[Changes],
    log: Path,
    *,
    plant: bool = False,
    env: Mapping[str, str] | None = None,
    trusted: bool = False,
) -> SuiteRun:
    """Run on the base with each overlay laid in turn. Writes `log.stdout`, `log.stderr` and `log.report`.

    Runs are `trusted` if their code is no candidate's. Only they share the runner's cache.
    """
    typed = await check_types(workspace, tests, overlays, Path(f"{log}-types")) if tests.type_check else {}
    rewritten = await run_sync(rewrites, workspace.config.base, tests, overlays)
    plants = await run_sync(_plants, workspace, tests, [*overlays, rewritten]) if plant else {}
    rewritten |= {path: each.blob for path, each in plants.items()}
    layers = [*overlays, rewritten] if rewritten else overlays
    await run_sync(workspace.renew, *layers)
    present = [argument for path, argument in tests.selected.items() if (workspace.tree.path / path).exists()]
    if tests.selected and not present:
        return SuiteRun(SuiteReport(problem="none of the chosen test files is there"), Exit(), None, {})
    command = shown_command(command_for(tests, present), shlex.quote(str(workspace.scratch / _REPORT)))
    launch = await workspace.with_services(launch_in_project(workspace, tests, command, overlays, env))
    with transform_cache(workspace, tests, overlays[0]) if trusted else contextlib.nullcontext():
        exited = await workspace.run(launch, log)
    if exited.limit:
        reason = limit_reason(exited.limit, launch, "the tests")
        problem = f"they were ended at the limit {exited.limit}"
        return SuiteRun(SuiteReport(problem=problem), exited, reason, dict.fromkeys(plants, "absent"))
    report = await run_sync(_read, workspace, tests, log)
    mended = frozenset(test for test, message in report.messages.items() if _MENDED.match(message))
    if typed and not report.problem:
        report = SuiteReport(report.outcomes | {type_test(path): outcome for path, outcome in typed.items()})
    run = SuiteRun(report, exited, None, {}, mended=mended)
    if report.problem or report.partial:
        run = dataclasses.replace(run, compiler_errors=await run_sync(_compiler_errors, workspace, log))
    elif exited.exit_code and (runner := TEST_RUNNERS.get(tests.runner or "")) and runner.builds_modules:
        errors = await run_sync(_compiler_errors, workspace, log)
        report = dataclasses.replace(report, partial=report.outcomes if errors else {})
        run = dataclasses.replace(run, report=report, compiler_errors=errors)
    return await run_sync(_with_plants, run, plants, workspace, tests)


def _compiler_errors(workspace: Workspace, log: Path) -> str:
    streams = (Path(f"{log}.{name}").read_text(errors="replace") for name in ("stdout", "stderr"))
    return compiler_errors("\n".join(streams).replace(f"{workspace.tree.path}/", ""))


def _plants(workspace: Workspace, tests: Tests, overlays: Sequence[Changes]) -> dict[str, planted.Plant]:
    # A host may hold the patch's code too, and so may have been changed or moved.
    laid = {path: blob for each in overlays for path, blob in each.items()}
    base = workspace.config.base
    moved = destinations(base, overlays[0])
    paths = (moved.get(path, path) for path in tests.planted_in)
    hosts = {path: laid.get(path) or base.read(path) for path in paths}
    kind, report = tests.planted, workspace.scratch / _REPORT
    return {
        path: planted.plant(TEST_RUNNERS[kind], path, blob, tests.watches, report)
        for path, blob in hosts.items()
        if kind and blob
    }


def _with_plants(
    run: SuiteRun, plants: dict[str, planted.Plant], workspace: Workspace, tests: Tests
) -> SuiteRun:
    """The run with what its plants show, and with their tests taken out of its report."""
    if not plants:
        return run
    read = functools.partial(workspace.read_scratch, limit=MAX_REPORT_BYTES)
    places = {f"{path}#{place}" for path, each in plants.items() for place in each.wildcards(read)}
    written = read(_REPORT)
    return dataclasses.replace(
        run,
        report=planted.without(run.report, list(plants.values())),
        plants={path: each.fate(run.report) for path, each in plants.items()},
        wildcards=frozenset(places.difference(tests.wildcards)),
        rewritten=frozenset(path for path, each in plants.items() if not each.vouches_for(written, read)),
    )


def _read(workspace: Workspace, tests: Tests, log: Path) -> SuiteReport:
    if "{report}" in tests.command:
        data = workspace.read_scratch(_REPORT, MAX_REPORT_BYTES)
        if data is None:
            return SuiteReport(problem="none was written")
        write_atomic(Path(f"{log}.report"), data)
    else:
        data = Path(f"{log}.stdout").read_bytes()
    # An id may hold the path of its tree, which differs from one run to the next.
    for folder in (workspace.tree.path, workspace.scratch):
        data = data.replace(os.fsencode(folder) + b"/", b"").replace(os.fsencode(folder), b".")
    return read_report(data, tests.runner, with_messages=True)
