"""Writes tasks as instances, and runs as predictions and per-instance reports."""

import json
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from anyio.to_thread import run_sync
from pydantic import Field

from runner.attempt.agent_identity import name_all
from runner.ecosystems import TEST_RUNNERS
from runner.ecosystems.base import SwebenchLog
from runner.ecosystems.detection import read_command
from runner.ecosystems.patterns import TEST_PATTERNS
from runner.errors import BadInput
from runner.evidence.runs import PATCH
from runner.evidence.seal import refuse_sealed
from runner.evidence.sources import Sealed, Sources, gather
from runner.formats import task as names
from runner.formats.base import Stored, digest_of
from runner.formats.lenient import Json
from runner.formats.loading import dump_json
from runner.freezing.classify.protection import chosen_patterns
from runner.host.files import new_folder, require_new
from runner.host.waiting import in_thread
from runner.scoring.selection import command_for
from runner.scoring.suites import shown_command
from runner.swebench.id_matching import as_logged, task_node_ids
from runner.swebench.records import TaskRecipe, patch_text
from runner.tasks.folder import Task, find_task, read_task

INSTANCES = "instances.jsonl"

_Lists = dict[str, dict[str, str]]
"""For FAIL_TO_PASS and PASS_TO_PASS, SWE-bench's spelling of each of our ids."""


class Exported(Stored):
    instances: int = 0
    predictions: int = 0
    reports: int = 0
    skipped: list[str] = Field(default_factory=list)


class FileNames:
    """Safe names that stay distinct, even on a disk that ignores case."""

    def __init__(self) -> None:
        self._owners: dict[str, str] = {}

    def of(self, text: str) -> str:
        name = instance_id(text)
        return (
            name if self._owners.setdefault(name.lower(), text) == text else f"{name}-{digest_of(text)[:8]}"
        )


def instance_id(name: str) -> str:
    return re.sub(r"^[.+-]|[^A-Za-z0-9_.+-]", "_", name.replace("/", "__"))[:120] or "_"


async def export_paths(paths: Sequence[Path], out: Path) -> Exported:
    require_new(out)
    refuse_sealed(out)
    async with in_thread(gather(paths)) as sources:
        if not (sources.tasks or sources.runs or sources.left_out):
            raise BadInput("There is no task or run to export.")
        return await run_sync(export, sources, out)


def export(sources: Sources, out: Path) -> Exported:
    """Write the new folder `out`, whole or not at all. Only tasks that were given become instances."""
    given = list({task.spec.digest: task for task in map(read_task, sources.tasks)}.values())
    runs = sorted(sources.runs.values(), key=lambda run: (run.result.attempt, run.result.run_id))
    pins = {task.spec.digest: task.spec.name for task in given}
    pins |= {run.contract.task.digest: run.contract.task.name for run in runs}
    if twice := [
        name for name, count in Counter(instance_id(n).lower() for n in pins.values()).items() if count > 1
    ]:
        raise BadInput(f"Different tasks would share the id {twice[0]}. Export them apart.")
    done = Exported(skipped=[f"{each.path}: {each.problem}" for each in sources.left_out])
    lists = {task.spec.digest: _test_lists(task) for task in given}
    with new_folder(out) as folder:
        if given:
            _write_lines(folder / INSTANCES, (_instance(task, lists[task.spec.digest]) for task in given))
            done.instances = len(given)
        for name, batch in _batches(runs, done).items():
            _write_lines(folder / "predictions" / f"{name}.jsonl", (_prediction(*each) for each in batch))
            done.predictions += len(batch)
            for run, _ in batch:
                pin = run.contract.task
                try:
                    if pin.digest not in lists:
                        lists[pin.digest] = _test_lists(find_task(run.contract, given))
                except BadInput as error:
                    done.skipped.append(f"{run.shown} has no report: {error} Give the task too.")
                    continue
                path = folder / "reports" / name / instance_id(pin.name) / "report.json"
                path.parent.mkdir(parents=True)
                path.write_bytes(dump_json({instance_id(pin.name): _report(run, lists[pin.digest])}))
                done.reports += 1
    return done


def _batches(runs: list[Sealed], done: Exported) -> dict[str, list[tuple[Sealed, str]]]:
    """Group runs into predictions files. One file holds one patch for an instance, so a repeat starts another."""
    agents, files = name_all(run.contract for run in runs), FileNames()
    batches = defaultdict(list)
    tries: Counter[tuple[str, str, str]] = Counter()
    for run in runs:
        result, agent = run.result, agents.agent(run.contract)
        if result.stop and not (run.folder / PATCH).exists():
            done.skipped.append(f"{run.shown}: It stopped at {result.stop.stage}, before there was a patch.")
            continue
        key = (agent, result.authority, run.contract.task.digest)
        tries[key] = max(tries[key] + 1, result.attempt)
        batches[f"{files.of(agent)}.{result.authority}.{tries[key]}"].append((run, agent))
    return batches


def _test_lists(task: Task) -> _Lists:
    task.require_intact()
    nodes, required = task_node_ids(task), task.required()
    lists = {"FAIL_TO_PASS": required.fail_to_pass, "PASS_TO_PASS": required.pass_to_pass}
    return {name: {test: as_logged(nodes[test]) for test in tests} for name, tests in lists.items()}


def _instance(task: Task, lists: _Lists) -> Json:
    spec = task.spec
    runner = TEST_RUNNERS.get(spec.tests.planted or read_command(spec.tests.command).runner or "")
    test_patch = patch_text((task.path / names.HIDDEN_TESTS).read_bytes())
    recipe = TaskRecipe(
        setup=spec.environment.setup,
        test=spec.tests.selecting_command if spec.tests.selected else spec.tests.command,
        test_files=list(spec.tests.selected) or None,
        as_of=spec.environment.as_of or None,
        subdir=spec.subdir,
        tools=spec.environment.tools,
        allow=spec.scope.allow,
        protect=chosen_patterns(spec),
        test_paths=[pattern for pattern in spec.scope.tests if pattern not in TEST_PATTERNS],
        local_ports=spec.tests.local_ports,
        test_timeout_seconds=spec.tests.timeout_seconds,
        bundled=spec.bundled,
        setup_patch=patch_text((task.path / names.SETUP).read_bytes()) if names.SETUP in spec.files else "",
    )
    return {
        "instance_id": instance_id(spec.name),
        "repo": spec.source.repository,
        "base_commit": spec.source.base_commit,
        "environment_setup_commit": spec.source.base_commit,
        "patch": patch_text(task.reference_patch()),
        "test_patch": test_patch,
        "problem_statement": task.prompt(),
        "hints_text": "",
        "created_at": spec.source.created_at or "",
        "version": "",
        **{name: json.dumps(list(dict.fromkeys(ids.values()))) for name, ids in lists.items()},
        **(_grading(task, test_patch, runner.swebench_log) if runner and runner.swebench_log else {}),
        "replay": recipe.model_dump(exclude_none=True),
    }


def _grading(task: Task, test_patch: str, log: SwebenchLog) -> Json:
    """The keys that SWE-bench 5 needs to grade. The image is left for the user to build."""
    marker = f"PATCH_{digest_of(test_patch)[:16]}"
    paths = sorted(set(re.findall(r"(?m)^--- a/([^\t\n]+)", test_patch)))
    added = sorted(set(re.findall(r"(?m)^--- /dev/null\n\+\+\+ b/([^\t\n]+)", test_patch)))
    lines = [
        "#!/bin/bash",
        "set -uxo pipefail",
        *([shlex.join(["git", "checkout", task.spec.source.base_commit, "--", *paths])] if paths else []),
        *([shlex.join(["rm", "-f", "--", *added])] if added else []),
        f"git apply - <<'{marker}'\n{test_patch}{marker}",
        f"cd {shlex.quote(task.spec.subdir or '.')}",
        log.prelude,
        ": '>>>>> Start Test Output'",
        "(",
        shown_command(command_for(task.spec.tests, task.spec.tests.selected.values()), '"$(mktemp)"'),
        f") | {log.filter}",
        ": '>>>>> End Test Output'",
    ]
    script = "\n".join(lines) + "\n"
    return {
        "image": "",
        "eval_script": script,
        "log_parser": log.parser,
        "eval_type": "pass_and_fail",
    }


def _prediction(run: Sealed, agent: str) -> Json:
    return {
        "instance_id": instance_id(run.contract.task.name),
        "model_name_or_path": agent,
        "model_patch": patch_text((run.folder / PATCH).read_bytes()),
    }


def _report(run: Sealed, lists: _Lists) -> Json:
    """A run as SWE-bench's report. `resolved` is the hidden gate alone, and `replay` has all five gates."""
    result = run.result
    hidden = result.gates["hidden"]
    report: Json = {
        "patch_is_None": False,
        "patch_exists": (run.folder / PATCH).stat().st_size > 0,
        "patch_successfully_applied": result.gates["apply"].status == "pass",
        "resolved": hidden.status == "pass",
        "infra_failure": result.stop is not None,
        "replay": {
            **result.model_dump(include={"run_id", "authority", "outcome"}),
            "gates": {name: gate.status for name, gate in result.gates.items()},
        },
    }
    if hidden.status != "not-run":
        report["tests_status"] = {name: _statuses(ids, set(hidden.failing)) for name, ids in lists.items()}
    return report


def _statuses(ids: dict[str, str], failing: set[str]) -> Json:
    failed = dict.fromkeys(spelled for test, spelled in ids.items() if test in failing)
    return {
        "success": [each for each in dict.fromkeys(ids.values()) if each not in failed],
        "failure": list(failed),
    }


def _write_lines(path: Path, records: Iterable[Json]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
